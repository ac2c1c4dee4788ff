// Whether a path carries packets both ways, decided within a few of the peer's gaps.
#pragma once

#include "core/units.hh"

#include <algorithm>

namespace surelink {

// From best to worst. A path is `recovering` while it works again but is not yet trusted to.
enum class Health { up, recovering, silent };

class Liveness {
  public:
    // The longest time between the peer's packets, as it has announced; zero if it has not.
    void set_longest_gap(Duration gap) { announced_ = gap; }

    // `peer_hears` is what the packet says about the other direction.
    void handle_arrival(Time time, bool peer_hears) {
        const Duration guess = last_heard_ == Time() ? kFirstGap : kLongestGap;
        const Duration longest = announced_ > 0s ? announced_ : guess;
        const Duration gap = std::clamp<Duration>(time - last_heard_, 0s, longest);
        gap_ = std::max(gap, std::min(gap_, longest) - gap / 4);
        last_heard_ = std::max(last_heard_, time);
        hearing_ = true;
        set_working(peer_hears, time);
    }

    void handle_time(Time now) {
        if (hearing_ && now >= deaf_at()) {
            hearing_ = false;
            set_working(false, deaf_at());
        }
        if (health_ == Health::recovering && now >= changed_ + hold_)
            health_ = Health::up;
    }

    Time deadline() const {
        return std::min(hearing_ ? deaf_at() : kNever,
                        health_ == Health::recovering ? changed_ + hold_ : kNever);
    }

    Health health() const { return health_; }
    bool hearing() const { return hearing_; }
    Time changed() const { return changed_; } // when it last stopped or started to work
    uint64_t silences() const { return silences_; }

  private:
    static constexpr Duration kLeastSilence = 200ms, kFirstGap = 250ms, kLongestGap = 2s;
    static constexpr int kGapsPerSilence = 6;     // at 25% loss, one run in 4000 is that long
    static constexpr Duration kFirstHold = 500ms; // for congestion control to find its rate again
    static constexpr Duration kLongestHold = 30s, kForgiveAfter = 60s;

    Time deaf_at() const { return last_heard_ + std::max(kLeastSilence, kGapsPerSilence * gap_); }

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
    Time last_heard_, changed_;
    Duration announced_{}, gap_{}, hold_{};
    uint64_t silences_ = 0;
};

} // namespace surelink
