// The rate in the last whole second.
#pragma once

#include "core/base/units.hh"

namespace surelink {

class RateMeter {
  public:
    void add(uint64_t bytes, Time now) {
        if (const int64_t second = now.time_since_epoch() / 1s; second > second_) {
            before_ = second == second_ + 1 ? bytes_ : 0;
            bytes_ = 0;
            second_ = second;
        }
        bytes_ += bytes;
    }

    Rate rate(Time now) const {
        const int64_t idle = now.time_since_epoch() / 1s - second_;
        return Rate(8 * (idle <= 0 ? before_ : idle == 1 ? bytes_ : 0));
    }

  private:
    int64_t second_ = 0;
    uint64_t bytes_ = 0, before_ = 0;
};

} // namespace surelink
