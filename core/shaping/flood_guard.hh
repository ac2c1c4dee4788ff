// Keeps a flood of many flows from taking the turns of those that were there before it.
//
// Fair queueing gives each of a thousand flows as much as an established transfer. So while new
// flows offer more than the path carries, and do not back off, they share a few buckets.
#pragma once

#include "core/base/units.hh"

#include <utility>
#include <vector>

namespace surelink {

class FloodGuard {
  public:
    void set_rate(Rate rate) { rate_ = rate; }

    // Whether this packet must go to a shared bucket.
    bool is_pooled(uint32_t flow_hash, uint32_t size, Time now) {
        if (now - since_ >= kPeriod)
            review(now);
        entries_.resize(kEntries);
        Entry& entry = entries_[flow_hash % kEntries];
        const uint16_t tag = flow_hash / kEntries;
        const uint16_t unseen = period_ - std::exchange(entry.touched, period_);
        if (entry.tag == tag) {
            entry.seen = period_;
            entry.established |= calm_for_ >= kCalm && uint16_t(period_ - entry.first) >= kProof;
            if (entry.established)
                return false;
        } else if (!entry.established || uint16_t(period_ - entry.seen) > kIdle) {
            entry = {tag, period_, period_, period_, false};
        }
        offered_ += size;
        newcomers_ += unseen != 0;
        return flooded();
    }

    void note_pooled_drop(uint32_t size) { dropped_ += size; }
    bool flooded() const { return calm_for_ == 0; }

  private:
    static constexpr Duration kPeriod = 100ms;
    static constexpr uint16_t kProof = 3, kCalm = 20, kIdle = 100; // periods
    static constexpr unsigned kMany = 16;                          // flows in a period

    static constexpr uint32_t kEntries = 1024;

    struct Entry {
        uint16_t tag = 0, first = 0, seen = 0, touched = 0;
        bool established = false;
    };

    void review(Time now) {
        const Duration length = std::min<Duration>(now - std::exchange(since_, now), 1s);
        const bool flood =
            newcomers_ >= kMany &&
            (flooded() ? dropped_ * 8 > offered_ : offered_ > rate_.bytes_in(length) * 9 / 10);
        calm_for_ = flood ? 0 : std::min<int64_t>(calm_for_ + length / kPeriod, kCalm);
        period_ += length / kPeriod;
        offered_ = dropped_ = newcomers_ = 0;
    }

    Rate rate_;
    std::vector<Entry> entries_; // none before the first packet
    Time since_;
    uint16_t period_ = 0, calm_for_ = kCalm;
    uint64_t offered_ = 0, dropped_ = 0; // bytes of flows that are not established, in this period
    unsigned newcomers_ = 0;
};

} // namespace surelink
