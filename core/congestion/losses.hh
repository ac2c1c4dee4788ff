// Which of a path's losses are of our making: the delay controller's view.
#pragma once

#include "core/congestion/controller.hh"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

namespace surelink {

// A report counts cells as lost that have only been overtaken. Once some have turned up after all,
// as many as left within that time are taken to be on their way.
class Stragglers {
  public:
    // The cells that are newly known to be lost.
    int32_t confirm(const Sample& sample, double cells_a_second) {
        missing_ += sample.lost;
        if (missing_ >= peak_ || sample.now - peaked_ > 200ms) {
            peak_ = missing_;
            peaked_ = sample.now;
        }
        if (sample.lost < 0) {
            wait_ = std::min(std::max(wait_, 2 * (peak_ - missing_) / cells_a_second), kLongest);
            seen_ = sample.now;
        } else if (sample.now - seen_ > 10s) {
            wait_ = 0;
        }
        const double passed = to_seconds(sample.sent_at - std::exchange(sent_at_, sample.sent_at));
        recent_ = wait_ > 0 ? recent_ * std::exp(-passed / wait_) + sample.sent : 0;
        // Slowly, or holding back for a moment would seem to cause loss.
        allowed_ = std::max(recent_, allowed_ * std::exp(-passed / 4));
        const double lost = std::max(0.0, std::floor(missing_ - allowed_ - confirmed_));
        confirmed_ += lost;
        return static_cast<int32_t>(lost);
    }
    double doubt() const { return 3 * std::sqrt(allowed_); } // by how many cells that may be off
    Duration wait() const { return from_seconds(wait_); }

  private:
    static constexpr double kLongest = 0.1;

    double missing_ = 0, peak_ = 0, confirmed_ = 0, wait_ = 0, recent_ = 0, allowed_ = 0;
    Time peaked_, seen_, sent_at_;
};

// The share of cells that a path loses at any rate, as trials at a low rate have found it.
class OwnLoss {
  public:
    // More is taken for congestion: senders that crowd a link must not excuse each other's loss.
    static constexpr double kMost = 0.125;

    double share() const { return sent_ > 0 ? std::min(lost_ / sent_, kMost) : 0; }
    // With room for the error of that estimate, and for chance.
    double excused() const { return 1.15 * share(); }

    void learn(double sent, double lost) {
        const double kept = std::min(1.0, kMemory / std::max(lost_, 1.0));
        const bool changed = lost > 2 * share() * sent + 2 || lost < share() * sent / 2 - 2;
        sent_ = sent + (changed ? 0 : kept * sent_);
        lost_ = lost + (changed ? 0 : kept * lost_);
        block_sent_ = block_lost_ = 0;
    }

    void doubt() { lost_ = 0.7 * share() * sent_; }

    // At the full rate, only less loss says anything.
    void add(const Sample& sample) {
        block_sent_ += sample.sent;
        block_lost_ += sample.lost;
        if (const double expected = share() * block_sent_; expected >= kMemory || lost_ == 0) {
            if (block_lost_ < expected / 2)
                learn(block_sent_, block_lost_);
            block_sent_ = block_lost_ = 0;
        }
    }

  private:
    static constexpr double kMemory = 40; // lost cells

    double sent_ = 0, lost_ = 0, block_sent_ = 0, block_lost_ = 0;
};

// Adds up the loss beyond a tolerated share, and forgets it again while there is less (a CUSUM test).
class ExcessLoss {
  public:
    static constexpr double kTolerated = 0.025;

    void add(const Sample& sample, double slack, double excused) {
        // One burst is little more of a sign than one loss.
        const double lost = std::min<double>(sample.lost, 1 + sample.sent / 5.0);
        excess_ = std::max(0.0, excess_ + lost - (kTolerated + excused) * sample.sent);
        alarm_ = alarm_ || excess_ > kCells + 150 * excused + slack;
    }

    bool take_alarm() {
        excess_ = alarm_ ? 0 : excess_;
        return std::exchange(alarm_, false);
    }

  private:
    static constexpr double kCells = 5;

    double excess_ = 0;
    bool alarm_ = false;
};

// A time at a low rate. A policer or a full queue then loses nothing.
struct LossTrial {
    static constexpr double kEnoughLost = 20, kEnoughCells = 250, kLeastCells = 40;

    bool alarmed;          // or else it is routine
    double rate, low_rate; // before, and meanwhile
    double level;          // the rate that got through
    Time from, until;      // the departures that count, roughly
    bool begun = false;
    double sent = 0, lost = 0;

    // Returns whether it is over.
    bool add(const Sample& sample, Time rate_since) {
        if (sample.sent_at <= std::max(rate_since, from) || !std::exchange(begun, true))
            return false;
        sent += sample.sent;
        lost += sample.lost;
        if (!alarmed)
            return lost >= kEnoughLost || sample.sent_at > until;
        return sent >= kEnoughCells ||
               (sent >= kLeastCells && (lost >= kEnoughLost || sample.sent_at > until));
    }
};

// A queue loses cells only when it is at its longest. Where the delay is jitter, loss has no such liking.
class Scatter {
  public:
    // `margin` is the least difference in delay that counts.
    void add(const Sample& sample, double queue, double margin) {
        top_ = std::max(queue, top_ * (1 - std::min(1.0, to_seconds(sample.arrival_span) / 8)));
        const bool low = queue < 0.95 * top_ - margin;
        const double kept = lost_ > kMemory || sent_ > 50'000 ? 0.75 : 1;
        sent_ = kept * sent_ + sample.sent;
        lost_ = kept * lost_ + sample.lost;
        low_sent_ = kept * low_sent_ + low * sample.sent;
        low_lost_ = kept * low_lost_ + low * sample.lost;
    }

    bool points_to_queue() const {
        const double low_share = low_sent_ / std::max(sent_, 1.0), expected = low_share * lost_;
        return (sent_ >= 100 && low_share < 0.03) || (expected >= 5 && low_lost_ < 0.2 * expected);
    }

  private:
    static constexpr double kMemory = 100; // lost cells

    double top_ = 0, sent_ = 0, lost_ = 0, low_sent_ = 0, low_lost_ = 0;
};

} // namespace surelink
