// Active queue management: when a queue tells its senders to slow down.
#pragma once

#include "core/base/units.hh"

#include <cstddef>
#include <random>

namespace surelink {

// The control law of RFC 8289, for one flow.
class Codel {
  public:
    struct Parameters {
        Duration target = 5ms;
        Duration interval = 100ms;
    };

    // Whether the packet that leaves now should be dropped or marked. `standing` says that there is
    // more behind it than one packet, without which a delay is no queue.
    bool signal(Duration sojourn, bool standing, Time now, const Parameters& parameters);

  private:
    Time above_since_ = kNever;
    Time next_signal_;
    uint32_t count_ = 0;
    uint32_t first_count_ = 0;
    bool signalling_ = false;
};

// Random early detection, in its gentle form, with thresholds at 1/8 and 3/8 of the queue's limit.
class Red {
  public:
    explicit Red(uint64_t seed) : random_(seed) {}

    // Whether the packet that arrives now should be dropped or marked.
    bool signal(size_t backlog, size_t limit, Time now, Duration limit_as_time);

  private:
    std::minstd_rand random_;
    double average_ = 0;
    double owed_ = 0; // summed probabilities since the last signal
    double threshold_ = 1;
    Time last_;
};

} // namespace surelink
