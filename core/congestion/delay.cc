// The default controller. docs/congestion.md explains the design, and gives the measurements.
//
// It aims to keep a few of its own cells in the bottleneck's queue, as Vegas and Copa do, and sets
// the rate from what was delivered, as BBR does. It decides once a round: when enough cells that
// left at the current rate have been reported on. Times are in seconds.
#include "core/congestion/controller.hh"
#include "core/congestion/estimators.hh"

namespace surelink {
namespace {

// Five cells hold a third of a 20-packet queue against TCP, and three tunnels fit in it.
constexpr double kBacklog = 5;
constexpr double kJitter = 0.002;     // delay that is not yet a queue
constexpr double kLongestQueue = 0.1; // to aim for, unless two cells take longer
constexpr double kLeastWatch = 0.02;  // for each rate
constexpr double kSettleRounds = 2.5; // to bring the queue to its target; fewer overshoot
constexpr double kMostGrowth = 0.15;  // in a round, after the start
constexpr double kProbeEvery = 4;     // twice within the base delay's memory
constexpr double kDeepQueue = 0.028;  // from here on, the backlog is too small a share against TCP
constexpr double kLongPath = 0.1;     // from this round trip on, TCP needs us to yield to each loss

double target_queue(double rate, const Sending& sending) {
    const double cell = sending.cell_bits / rate;
    return kJitter + std::min(kBacklog * cell, std::max(kLongestQueue, 2 * cell));
}

class DelayController : public Controller {
  public:
    double on_sample(const Sample& sample, const Sending& sending) override {
        now_ = sample.now;
        observe(sample, sending);
        if (decided_at_ == Time()) {
            probed_at_ = now_ - from_seconds(kProbeEvery - 1); // we may have started behind a queue
            start_round();
            return std::max(10 * sending.cell_bits / std::max(rtt_, 0.1),
                            sending.rate); // as TCP starts
        }
        if (probe_)
            return continue_probe(sample, sending);
        if (sample.sent_at < std::max(sending.rate_since, decided_at_) ||
            !watch_.add(sample, std::max(kLeastWatch, rtt_ / 4), starting_ ? 2 : 4))
            return sending.rate;

        round_length_ = to_seconds(now_ - decided_at_);
        const double queue = to_seconds(watch_.least_delay() - base_.least());
        const double rate = decide(queue, sending);
        start_round();
        return probe_due(queue, rate, sending) ? start_probe(queue, rate, sending) : rate;
    }

    void on_more_room() override {
        starting_ = true;
        probe_.reset();
        rival_.reset();
        ceiling_ = {};
        round_ = watch_ = {};
    }

  private:
    void observe(const Sample& sample, const Sending& sending) {
        base_.add(sample.delay, now_);
        rtt_ += (to_seconds(sample.rtt) - rtt_) / (rtt_ == 0 ? 1 : 8);
        round_.add(sample);
        // Cells from before the last cut have been answered for.
        const bool fresh = sample.sent_at > cut_at_;
        if (fresh) {
            loss_.add(sample, sending.rate * round_length_ / sending.cell_bits, floor_.share(now_));
            floor_.add(sample);
        }
        const double queue = to_seconds(sample.delay - base_.least());
        const bool behind_queue = std::max(queue, std::exchange(last_queue_, queue)) > 2 * kJitter;
        overflow_ |= fresh && sample.lost > 0 && behind_queue;
        marked_ |= fresh && sample.marked > 0;
    }

    void start_round() {
        decided_at_ = now_;
        round_ = watch_ = {};
    }

    double decide(double queue, const Sending& sending) {
        const bool overflow = std::exchange(overflow_, false);
        overflowed_at_ = overflow ? now_ : overflowed_at_;
        const bool lost = loss_.take_alarm(), told = std::exchange(marked_, false) || lost;
        const double target = target_queue(sending.rate, sending);
        const bool queued = queue > std::max(kJitter, target / 4);
        if (starting_ && !queued && !told && sending.rate < sending.goal_rate)
            return 2 * sending.rate;

        // The round's older cells mislead after a doubling, and after a fall in the link's rate.
        double delivered = round_.delivered(sending.cell_bits);
        swamped_ = told && queued && watch_.share_delivered() < 0.75;
        if (std::exchange(starting_, false))
            delivered = std::max(delivered, watch_.delivered(sending.cell_bits));
        else if (swamped_)
            delivered = std::min(delivered, watch_.delivered(sending.cell_bits));
        if (swamped_)
            rival_.reset();
        double rate =
            steer(queued, target - queue, std::min(delivered, 2 * sending.rate), sending.rate);

        const bool unexplained = queue > 1.2 * target && round_.share_delivered() == 1 && !rival_;
        if (const std::optional<double> before =
                plateau_.add(unexplained, queue, sending.rate, rate)) {
            base_.restart(watch_.least_delay(), now_); // if that is wrong, the next probe shows it
            rate = *before;
        }

        const double path = rtt_ - queue;
        if (told || (overflow && path > kLongPath)) {
            // Without a queue, at least half: a brief outage must not pass for a slow link.
            const double level = std::max(
                delivered, sending.rate * std::max(queued ? 0 : 0.5, watch_.share_delivered()));
            const double depth = overflow && path > kLongPath ? 0.25 : 0.1;
            ceiling_ = {std::min(sending.rate, level), depth, now_,
                        std::max(1.0, 10 * std::min(path, 0.2))};
            floor_.on_cut(ceiling_.level, queued, now_);
            growth_ = 0;
            cut_at_ = now_;
        }
        rate = std::min(rate, ceiling_.at(now_));
        return rival_ ? std::max(rate, compete(queue, told || overflow, sending)) : rate;
    }

    // `room` is how far the queue is below its target.
    double steer(bool queued, double room, double delivered, double rate) {
        const double change = room / (kSettleRounds * round_length_);
        if (!queued) {
            // Nothing says how much is free, so look for it faster and faster.
            growth_ = std::min(kMostGrowth, std::max(1.5 * growth_, change / 2));
            return rate * (1 + growth_);
        }
        // Behind a queue, what all senders get through adds up to the link's rate.
        growth_ = 0;
        return std::min(delivered, rate * 1.3) * (1 + std::clamp(change, -0.5, kMostGrowth));
    }

    // The rate of a TCP flow in our place.
    double compete(double queue, bool loss, const Sending& sending) {
        const double now = to_seconds(now_.time_since_epoch());
        if (loss) {
            rival_->on_loss(now);
            cut_at_ = now_;
        }
        const double cells = rival_->size(now, rtt_, 2 * sending.rate * rtt_ / sending.cell_bits);
        const double rate = cells * sending.cell_bits / rtt_;
        rival_rate_ = rate;
        rival_seen_ = now_;
        if (queue < std::min(target_queue(rate, sending), kDeepQueue / 2))
            rival_.reset();
        return rate;
    }

    // A probe cuts the rate to a quarter for a moment. That empties a queue of our own, so that the
    // base delay is seen again; and how fast the delay falls shows whose queue it is.
    bool probe_due(double queue, double rate, const Sending& sending) {
        const double since = to_seconds(now_ - probed_at_);
        const bool too_deep =
            !rival_ && queue > kDeepQueue && queue > 1.1 * target_queue(rate, sending);
        deep_rounds_ = too_deep ? deep_rounds_ + 1 : 0;
        const bool unhindered =
            rate >= sending.goal_rate && base_.steady(from_seconds(kJitter / 2));
        return !starting_ && !swamped_ &&
               ((since > kProbeEvery && !unhindered) || (deep_rounds_ >= 5 && since > 1));
    }

    double start_probe(double queue, double rate, const Sending& sending) {
        rate = std::clamp(rate, sending.min_rate, sending.goal_rate);
        const double length =
            std::max(std::clamp(3 * queue, kLeastWatch, 0.2), 4 * sending.cell_bits / rate);
        probed_at_ = now_;
        probe_ = {rate,        last_queue_, last_queue_,
                  last_queue_, length,      std::max(rate / 4, sending.min_rate)};
        return probe_->low_rate;
    }

    double continue_probe(const Sample& sample, const Sending& sending) {
        Probe& probe = *probe_;
        const Time end = probed_at_ + from_seconds(probe.length);
        if (sample.sent_at <= probed_at_)
            probe.queue_before = probe.queue_after = probe.queue_most = last_queue_;
        probe.queue_most = std::max(probe.queue_most, last_queue_);
        probe.queue_after = std::min(probe.queue_after, last_queue_);
        if (round_.heavy_loss()) { // the link has changed, and the probe would show nothing
            return std::exchange(probe_, std::nullopt)->rate * round_.share_delivered();
        }
        if (now_ < end)
            return probe.low_rate;
        if (sample.sent_at < end + from_seconds(2 * sending.cell_bits / probe.rate))
            return probe.rate;

        const double share = probe.own_share();
        const bool overflowing = now_ - overflowed_at_ < from_seconds(kProbeEvery);
        const bool crowded_out = (share < 0.3 && probe.queue_before > kDeepQueue) ||
                                 (share < 0.1 && probe.queue_before > 3 * kJitter && overflowing);
        if (share > 0.7) {
            rival_.reset();
        } else if (crowded_out && !overflowing &&
                   probe.queue_most - probe.queue_after < kJitter / 2) {
            base_.restart(sample.delay, now_); // no queue stands that still
        } else if (crowded_out && !rival_) {
            const double rate =
                std::max(probe.rate, now_ - rival_seen_ < 10s ? 0.8 * rival_rate_ : 0);
            rival_.emplace(rate * rtt_ / sending.cell_bits, to_seconds(now_.time_since_epoch()));
        }
        start_round();
        return std::exchange(probe_, std::nullopt)->rate;
    }

    Time now_, decided_at_, cut_at_, probed_at_, overflowed_at_;
    BaseDelay base_;
    LossAlarm loss_;
    LossFloor floor_;
    Round round_, watch_; // all since the last decision; and of that, what left after it
    double rtt_ = 0, last_queue_ = 0, round_length_ = 0.1;
    bool starting_ = true, overflow_ = false, marked_ = false, swamped_ = false;
    Plateau plateau_;
    double growth_ = 0;
    Ceiling ceiling_;
    std::optional<Probe> probe_;
    int deep_rounds_ = 0;
    std::optional<CubicWindow> rival_; // while a deep queue is someone else's
    double rival_rate_ = 0;
    Time rival_seen_;
};

const RegisterController<DelayController> registration("delay");

} // namespace
} // namespace surelink
