// Tells when cells take so much of a thread that it has no time left to fill them with data.
//
// Moving a cell's data to and from the LAN takes about half as long as sealing and opening it. So
// beyond two thirds of the time, more cells carry less. Only sealing can be given up, and it keeps a
// share whatever the peer sends.
#pragma once

#include "core/base/units.hh"

#include <algorithm>
#include <utility>

namespace surelink {

class Overwork {
  public:
    void note_opening(Duration time) { all_ += std::min(time, kLongest); }
    void note_sealing(Duration time) {
        all_ += std::min(time, kLongest);
        sealing_ += std::min(time, kLongest);
    }

    bool must_skip(Time now) {
        const Duration passed = std::min<Duration>(now - std::exchange(asked_, now), 1s);
        all_ = std::clamp<Duration>(all_ - passed * kAllPercent / 100, 0s, 2 * kMostDebt);
        sealing_ =
            std::clamp<Duration>(sealing_ - passed * kSealingPercent / 100, 0s, 2 * kMostDebt);
        return all_ > kMostDebt && sealing_ > kMostDebt;
    }

  private:
    static constexpr int kAllPercent = 68, kSealingPercent = 25;
    static constexpr Duration kMostDebt = 20ms;
    static constexpr Duration kLongest = 2ms; // the rest was a stall

    Duration all_{}, sealing_{}; // beyond their shares
    Time asked_;
};

} // namespace surelink
