// The largest cell that a path carries, found with authenticated probes. ICMP plays no part.
//
// A search runs in rounds: a probe of each size in question, and then a small one that asks which
// was the largest to arrive. A round that gets no report says nothing, so an outage cannot pass for
// a narrow link. Sizes are those of outer IP packets.
#pragma once

#include "core/wire/messages.hh"

#include <vector>

namespace surelink {

// `largest`, the usual MTUs below it, and `smallest`.
std::vector<size_t> plateaus(const MtuLimits& limits);

class MtuSearch {
  public:
    enum class State { fits, searching, too_narrow };

    explicit MtuSearch(const MtuLimits& limits) : limits_(limits), size_(limits.largest) {}

    void set_limits(const MtuLimits& limits);

    // The MTU of the device that cells leave by. Nothing larger is sent, or probed for.
    void set_ceiling(size_t mtu, Time now);

    // After a silence, a handshake message of this size has got through.
    void handle_contact(size_t size);

    // Returns whether the report is one that was awaited, and so no replay.
    bool handle_report(const SizeMessage& report, Time arrival);

    // A probe to send in this turn. `patience` is how long a report may take.
    std::optional<SizeMessage> poll_probe(Time now, Duration patience);

    size_t size() const { return size_; }
    State state() const;

  private:
    enum class Aim { none, check, shrink, grow };

    void begin(Aim aim);
    void conclude(Time now);

    MtuLimits limits_;
    size_t size_, ceiling_ = SIZE_MAX;
    bool too_narrow_ = false;
    Time next_growth_ = kNever;

    Aim aim_ = Aim::none;
    std::vector<size_t> sizes_; // in question, the largest first
    uint32_t search_ = 0;
    uint16_t asked_ = 0, answered_ = 0; // the last rounds
    unsigned reports_ = 0;
    size_t next_ = 0, best_ = 0; // an index into sizes_, and the largest that arrived
    Time next_round_;
};

} // namespace surelink
