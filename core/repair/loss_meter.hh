// The share of one path's cells that has lately been lost, from the gaps in their count.
#pragma once

#include "core/wire/shim.hh"

#include <algorithm>
#include <cmath>

namespace surelink {

class LossMeter {
  public:
    // `overflows` changes when our own socket has dropped datagrams. Codes would only add to that.
    void handle_cell(uint16_t turn, uint8_t overflows, Time now) {
        const bool paused = now - std::exchange(heard_, now) > kPause;
        const bool overflowed = std::exchange(overflows_, overflows) != overflows;
        int32_t ahead = Wrapping<16>::difference(turn, newest_);
        if (!std::exchange(started_, true) || std::abs(ahead) > kFarthest ||
            (paused && ahead < -kLongestBurst))
            ahead = 1; // the peer has restarted
        if (ahead > 0)
            newest_ = turn;
        missing_ += std::max(ahead, 0) - 1;
        ahead = std::clamp(ahead, 0, overflowed ? 1 : paused ? kLongestBurst : kFarthest);
        sent_ += ahead;
        lost_ += ahead - 1;
        if (++cells_ < kLeastCells || now - reviewed_ < kPeriod)
            return;
        code_ = lost_ < 0.25 ? 0 : std::lround(255 * std::sqrt(lost_ / sent_));
        sent_ *= 0.75;
        lost_ *= 0.75;
        cells_ = 0;
        reviewed_ = now;
    }

    void restart() { started_ = false; } // the peer counts afresh

    uint8_t code() const { return code_; } // for RepairHeader::loss
    static double share_of(uint8_t code) { return code * code / (255.0 * 255); }

    uint64_t lost() const { return std::max<int64_t>(missing_, 0); } // in all
    void reset_counts() { missing_ = 0; }

  private:
    static constexpr Duration kPeriod = 250ms, kPause = 30ms;
    static constexpr int32_t kLeastCells = 32, kFarthest = 8192;
    static constexpr int32_t kLongestBurst = 16; // more than that is an outage, which no code mends

    bool started_ = false;
    uint16_t newest_ = 0;
    uint8_t overflows_ = 0, code_ = 0;
    int64_t missing_ = 0;
    int cells_ = 0;
    double sent_ = 0, lost_ = 0;
    Time heard_, reviewed_;
};

} // namespace surelink
