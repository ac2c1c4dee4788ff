// How long a path's cells take to turn up after later ones have shown that they are missing.
#pragma once

#include "core/base/fifo.hh"
#include "core/base/units.hh"

#include <algorithm>

namespace surelink {

class Lateness {
  public:
    static constexpr Duration kLongest = 400ms; // a cell that takes longer is not worth a wait

    // The cells from `from` to before `to` are missing. Gaps come in order.
    void note_gap(uint64_t from, uint64_t to, Time now) {
        while (!gaps_.empty() && (gaps_.size() >= kMaxGaps || now - gaps_.front().seen > kLongest))
            gaps_.pop_front();
        gaps_.push_back({from, to, now});
    }

    void note_arrival(uint64_t index, Time now) {
        const auto gap = std::upper_bound(gaps_.begin(), std::as_const(gaps_).end(), index,
                                          [](uint64_t i, const Gap& g) { return i < g.to; });
        if (gap == gaps_.end() || index < gap->from || now - gap->seen > kLongest)
            return;
        if (now - since_ >= kPeriod) {
            before_ = now - since_ < 2 * kPeriod ? lately_ : 0s;
            lately_ = {};
            since_ = now;
        }
        lately_ = std::max(lately_, now - gap->seen);
    }

    // A quarter more than the longest of the last 10 to 20 s.
    Duration wait(Time now) const {
        const Duration age = now - since_;
        return std::max(age < kPeriod ? before_ : 0s, age < 2 * kPeriod ? lately_ : 0s) * 5 / 4;
    }

  private:
    static constexpr size_t kMaxGaps = 8192;
    static constexpr Duration kPeriod = 10s;

    struct Gap {
        uint64_t from, to;
        Time seen;
    };

    Fifo<Gap> gaps_;
    Time since_;
    Duration lately_{}, before_{};
};

} // namespace surelink
