// The measuring parts of the delay controller.
#pragma once

#include "core/congestion/controller.hh"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

namespace surelink {

// The one-way delay of the empty path: the least of the last ten seconds. Forgetting is what
// follows clock drift and longer routes.
class BaseDelay {
  public:
    BaseDelay() { seconds_.fill(Duration::max()); }

    void add(Duration delay, Time now) {
        const int64_t second = now.time_since_epoch() / 1s;
        for (int64_t s = std::max(second_, second - kSeconds) + 1; s <= second; ++s)
            seconds_[s % kSeconds] = Duration::max();
        second_ = std::max(second_, second);
        seconds_[second_ % kSeconds] = std::min(seconds_[second_ % kSeconds], delay);
    }

    void restart(Duration delay, Time now) {
        seconds_.fill(Duration::max());
        add(delay, now);
    }

    Duration least() const { return *std::min_element(seconds_.begin(), seconds_.end()); }

    // Whether every second has come within `margin` of the least.
    bool steady(Duration margin) const {
        return std::all_of(seconds_.begin(), seconds_.end(), [&, base = least()](Duration d) {
            return d == Duration::max() || d - base <= margin;
        });
    }

  private:
    static constexpr int64_t kSeconds = 10;

    std::array<Duration, kSeconds> seconds_{};
    int64_t second_ = 0;
};

// This and LossFloor are simpler than what losses.hh has, and are for users' controllers.
//
// Tells loss that means something from the 1% or so that a radio link may always have. It adds up
// the loss beyond a tolerated share, and forgets it again while there is less (a CUSUM test).
class LossAlarm {
  public:
    void add(const Sample& sample, double cells_a_round, double floor) {
        excess_ = std::max(0.0, excess_ + sample.lost - (kTolerated + floor) * sample.sent);
        alarm_ = alarm_ || excess_ > kCells + cells_a_round / 100;
    }

    bool take_alarm() {
        excess_ = alarm_ ? 0 : excess_;
        return std::exchange(alarm_, false);
    }

  private:
    static constexpr double kTolerated = 0.025;
    static constexpr double kCells = 5;

    double excess_ = 0;
    bool alarm_ = false;
};

// The share of cells that a path loses at any rate. One cut ends the loss at a policer or a full
// queue; loss that goes on through cut after cut, with no queue, is not of our making.
class LossFloor {
  public:
    void add(const Sample& sample) {
        sent_ += sample.sent;
        lost_ += sample.lost;
    }

    // `level` is the rate that got through.
    void on_cut(double level, bool queued, Time now) {
        const bool narrower =
            level < 0.7 * std::exchange(last_level_, level); // the link, at a stroke
        const bool sliding = !queued && !narrower && level < top_;
        if (sliding && (++cuts_ < kCuts || level > 0.7 * top_))
            return;
        if (sliding && lost_ <= kMost * sent_) {
            share_ = lost_ / sent_;
            learned_ = now;
        }
        top_ = level;
        sent_ = lost_ = cuts_ = 0;
    }

    double share(Time now) const { return now - learned_ < kMemory ? share_ : 0; }

  private:
    static constexpr int kCuts = 4;
    static constexpr double kMost = 0.1;
    static constexpr Duration kMemory = 20s; // it may have been a policer that others crowded

    double sent_ = 0, lost_ = 0, top_ = 0, last_level_ = 0, share_ = 0;
    int cuts_ = 0;
    Time learned_;
};

// The sum of some consecutive samples.
class Round {
  public:
    // `excused` is the share of cells whose loss does not count.
    void add(const Sample& sample, double excused = 0) {
        sent_ += sample.sent;
        lost_ += sample.lost - excused * sample.sent;
        span_ += to_seconds(sample.arrival_span);
        least_delay_ = std::min(least_delay_, sample.delay);
    }

    // Returns whether it now covers that many seconds and cells.
    bool add(const Sample& sample, double seconds, int cells) {
        add(sample);
        return covers(seconds, cells);
    }
    bool covers(double seconds, int cells) const { return span_ >= seconds && sent_ >= cells; }

    double share_delivered() const { return std::min(1.0, 1 - lost_ / std::max(sent_, 1.0)); }
    double delivered(double cell_bits) const {
        return (sent_ - std::max(lost_, 0.0)) * cell_bits / std::max(span_, 1e-4);
    }
    bool heavy_loss() const { return lost_ > 10 && share_delivered() < 0.75; }
    Duration least_delay() const { return least_delay_; }

  private:
    double sent_ = 0, lost_ = 0, span_ = 0;
    Duration least_delay_ = Duration::max();
};

// The most to send after loss: a little less than got through, back at that level after `period`,
// and then ever faster beyond it. So a policer is tried gently, and a freed link is soon found.
struct Ceiling {
    double level = HUGE_VAL, depth = 0;
    Time since;
    double period = 1;

    double at(Time now) const {
        const double beyond = to_seconds(now - since) / period - 1;
        return level * (1 + depth * std::pow(beyond, 3)) *
               std::pow(4, std::clamp(beyond - 1.5, 0.0, 20.0));
    }
};

// Delay that stays the same while we halve our rate is no queue of ours: the route has grown
// longer, or a clock has slipped.
class Plateau {
  public:
    // Takes each round's queue, the rate that met it, and the next. When it has seen a plateau,
    // returns the rate from before it.
    std::optional<double> add(bool suspect, double queue, double rate, double next_rate) {
        if (!suspect || rate_ == 0 || std::abs(queue - queue_) > 0.001 + queue_ / 20) {
            rate_ = suspect ? std::max(rate, last_rate_) : 0;
            queue_ = queue;
            rounds_ = 0;
        }
        last_rate_ = rate;
        if (rate_ == 0 || ++rounds_ < 3 || std::max(rate, next_rate) > rate_ / 2)
            return std::nullopt;
        return std::exchange(rate_, 0);
    }

  private:
    double rate_ = 0, last_rate_ = 0, queue_ = 0;
    int rounds_ = 0;
};

// A short time at a low rate.
struct Probe {
    double rate;                                  // before and after
    double queue_before, queue_after, queue_most; // the last two: the least and the most meanwhile
    double length, low_rate;
    double rise = 0; // the most by which the delay grew while we held back, or just after

    // Our share of the link: a queue that is all ours shrinks by all that we hold back.
    double own_share() const {
        const double held_back = length * (1 - low_rate / rate);
        if (queue_after < queue_before / 4)
            return 1;
        return held_back > length / 4 ? (queue_before - queue_after) / held_back : kUnknown;
    }

    static constexpr double kUnknown = 0.5; // at the minimum rate, there is nothing to hold back
};

// A link that has become far slower: each cell comes later than the one before. That shows in the
// first few reports, long before a cell that was sent at a new rate could get through the queue.
class Collapse {
  public:
    // Returns whether the delay has just grown by over `much`, at over half a second a second.
    bool add(const Sample& sample, double queue, double much) {
        const double grown = queue - std::exchange(queue_, queue);
        if (grown < 0.4 * to_seconds(sample.arrival_span)) {
            reports_ = 0;
        } else if (reports_++ == 0) { // the first may be a pause, or a longer route
            from_ = queue;
            arrivals = {};
        } else {
            arrivals.add(sample);
        }
        return reports_ > 3 && queue - from_ > much;
    }

    Round arrivals; // meanwhile

  private:
    double queue_ = 0, from_ = 0;
    int reports_ = 0;
};

// The window that a CUBIC flow would have (RFC 9438), in cells. Times are in seconds.
class CubicWindow {
  public:
    CubicWindow(double cells, double now)
        : size_(cells), peak_(cells), reno_(cells), peak_at_(now), last_(now) {}

    void on_loss(double now) {
        // Below the last peak, a newcomer is taking its share: make room ("fast convergence").
        peak_ = size_ < peak_ ? size_ * (1 + kBeta) / 2 : size_;
        reno_ = size_ = std::max(2.0, kBeta * size_);
        peak_at_ = now + std::cbrt((peak_ - size_) / kC);
    }

    double size(double now, double rtt, double most) {
        reno_ += 3 * (1 - kBeta) / (1 + kBeta) * (now - std::exchange(last_, now)) / rtt;
        return size_ = std::min(most, std::max(reno_, peak_ + kC * std::pow(now - peak_at_, 3)));
    }

  private:
    static constexpr double kBeta = 0.7, kC = 0.4;

    double size_, peak_, reno_, peak_at_, last_;
};

} // namespace surelink
