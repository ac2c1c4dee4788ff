// The bytes that a path has put on, and taken off, the WAN.
#pragma once

#include "core/units.hh"

#include <utility>

namespace surelink {

class WireMeter {
  public:
    void add_sent(uint64_t bytes) { sent_ += bytes; }

    void add_received(uint64_t bytes, Time arrival) {
        if (const int64_t second = arrival.time_since_epoch() / 1s; second > second_) {
            settled_ += std::exchange(latest_, 0);
            second_ = second;
        }
        latest_ += bytes;
    }

    uint64_t received() const { return settled_ + latest_; }
    uint64_t total() const { return sent_ + received(); }

    // Without the arrivals of this time's second, of which a busy gateway has read fewer.
    uint64_t total_before(Time time) const {
        return second_ < time.time_since_epoch() / 1s ? total() : sent_ + settled_;
    }

  private:
    uint64_t sent_ = 0, settled_ = 0, latest_ = 0;
    int64_t second_ = 0;
};

} // namespace surelink
