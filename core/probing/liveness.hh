// Whether a path carries packets both ways, decided within a few of the peer's gaps.
//
// It rests on the packets' arrival times alone, not on when it is told of them or of the time.
#pragma once

#include "core/base/units.hh"

#include <algorithm>
#include <utility>

namespace surelink {

// From best to worst. A path is `recovering` while it works again but is not yet trusted to.
enum class Health { up, recovering, silent };

class Liveness {
  public:
    // The longest time between the peer's packets, as it has announced; zero if it has not.
    // An `abrupt` peer may go to it at any moment.
    void set_longest_gap(Duration gap, bool abrupt = false) {
        least_gap_ = abrupt ? gap : 0s;
        if (gap > std::exchange(announced_, gap))
            gap_ = gap; // it is about to slow down
    }

    // Call handle_time() for its time first. `peer_hears` is what the packet says about the other
    // direction.
    void handle_arrival(Time time, uint32_t sequence, bool peer_hears) {
        const Duration guess = last_heard_ == Time() ? kFirstGap : kLongestGap;
        const Duration longest = announced_ > 0s ? announced_ : guess;
        const Duration gap = std::clamp<Duration>(time - last_heard_, 0s, longest);
        gap_ = std::max({gap, std::min(gap_, longest) - gap / 4, least_gap_});
        const int64_t skipped = int64_t{sequence} - std::exchange(last_sequence_, sequence) - 1;
        if (std::exchange(hearing_, true))
            missing_ += (static_cast<double>(std::clamp<int64_t>(skipped, 0, 8)) - missing_) / 32;
        else
            deaf_until_ = time;
        last_heard_ = std::max(last_heard_, time);
        set_working(peer_hears, time);
    }

    void handle_time(Time now) {
        if (hearing_ && now >= deaf_at()) {
            hearing_ = false;
            set_working(false, deaf_from_ = deaf_at());
        }
        if (health_ == Health::recovering && now >= changed_ + hold_)
            health_ = Health::up;
    }

    Time deadline() const {
        return std::min(hearing_ ? deaf_at() : kNever,
                        health_ == Health::recovering ? changed_ + hold_ : kNever);
    }

    // For a recent time, up to which all arrivals have been handled.
    bool hearing_at(Time time) const {
        return time < deaf_from_ || (hearing_ && time >= deaf_until_ && time < deaf_at());
    }

    Health health() const { return health_; }
    Time changed() const { return changed_; } // when it last stopped or started to work
    uint64_t silences() const { return silences_; }

  private:
    static constexpr Duration kLeastSilence = 200ms, kFirstGap = 250ms, kLongestGap = 2s;
    static constexpr Duration kFirstHold = 500ms; // for congestion control to find its rate again
    static constexpr Duration kLongestHold = 30s, kForgiveAfter = 60s;

    // Loss is no silence. At any share of it, fewer than one run of losses in 100,000 is this long.
    Time deaf_at() const {
        const double gaps = 6 + 20 * missing_;
        return last_heard_ + std::max(kLeastSilence, from_seconds(gaps * to_seconds(gap_)));
    }

    void set_working(bool working, Time time) {
        if (working == (health_ != Health::silent))
            return;
        if (working) {
            health_ = hold_ > 0s ? Health::recovering : Health::up;
        } else {
            const bool relapse = silences_++ > 0 && time - changed_ < kForgiveAfter;
            hold_ = relapse ? std::min(2 * hold_, kLongestHold) : kFirstHold;
            health_ = Health::silent;
        }
        changed_ = time;
    }

    Health health_ = Health::silent;
    bool hearing_ = false;
    Time last_heard_, deaf_from_, deaf_until_, changed_;
    Duration announced_{}, least_gap_{}, gap_{}, hold_{};
    uint32_t last_sequence_ = 0;
    double missing_ = 0; // packets lost for each that arrived, lately
    uint64_t silences_ = 0;
};

} // namespace surelink
