// Keeps a thread's use of its CPU under 85% of any second.
//
// Before Linux 6.12, the kernel stops real-time threads for the rest of each second once they have
// used 95% of it. A short rest now and then does far less harm than those 50 ms.
#pragma once

#include "core/base/units.hh"

#include <algorithm>
#include <utility>

namespace surelink {

class DutyLimit {
  public:
    static constexpr Duration kBetweenReviews = 2ms, kRest = 3ms;

    bool is_due(Duration now) const { return now - reviewed_ >= kBetweenReviews; }

    // `used` is the thread's CPU time so far. Returns whether it must rest now.
    bool review(Duration now, Duration used) {
        const Duration earned = (now - std::exchange(reviewed_, now)) * kPercent / 100;
        debt_ = std::max<Duration>(debt_ + (used - std::exchange(used_, used)) - earned, 0s);
        return debt_ > kMostDebt;
    }

  private:
    static constexpr int kPercent = 83;
    static constexpr Duration kMostDebt = 15ms;

    Duration reviewed_{}, used_{}, debt_{};
};

} // namespace surelink
