// The bytes that a path has put on, and taken off, the WAN.
#pragma once

#include "core/base/units.hh"

#include <utility>

namespace surelink {

class WireMeter {
  public:
    void add_sent(uint64_t bytes) { sent_ += bytes; }

    void add_received(uint64_t bytes, Time arrival) {
        if (const int64_t second = arrival.time_since_epoch() / 1s; second > second_) {
            previous_ = std::exchange(latest_, 0) * (second == second_ + 1);
            second_ = second;
        }
        latest_ += bytes;
        received_ += bytes;
    }

    uint64_t received() const { return received_; }
    uint64_t total() const { return sent_ + received(); }

    // Without the arrivals from this time's second on, of which a busy gateway has read fewer.
    uint64_t total_before(Time time) const {
        const int64_t second = time.time_since_epoch() / 1s;
        return total() - (second_ >= second ? latest_ : 0) - (second_ > second ? previous_ : 0);
    }

  private:
    uint64_t sent_ = 0, received_ = 0;
    uint64_t latest_ = 0, previous_ = 0; // received in `second_`, and in the one before
    int64_t second_ = 0;
};

} // namespace surelink
