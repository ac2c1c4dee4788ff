// A cap on how often something is done.
#pragma once

#include "core/base/units.hh"

#include <algorithm>

namespace surelink {

// One token every `interval`, and at most `burst` saved up. It starts full.
class TokenBucket {
  public:
    constexpr TokenBucket(Duration interval, int burst) : interval_(interval), burst_(burst) {}

    bool take(Time now) {
        const Time full_at = std::max(full_at_, now) + interval_;
        if (full_at - now > interval_ * burst_)
            return false;
        full_at_ = full_at;
        return true;
    }

    Duration interval() const { return interval_; }

    // The token that was taken last.
    void give_back() { full_at_ -= interval_; }

  private:
    Duration interval_;
    int burst_;
    Time full_at_ = Time::min();
};

} // namespace surelink
