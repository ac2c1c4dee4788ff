// Lets cells go a fixed time after they left the far end, whenever they arrived.
//
// That time is the median transit plus `delay`. It follows the WAN only in whole steps of half the
// delay, and only once a period; a cell that misses it is dropped. So what the WAN does to a cell's
// time or order shows as a loss, or as one of those steps, or not at all.
//
// The work of receiving would still show, as microseconds, in the times of cells that go meanwhile.
// So those times get a secret offset, of up to an eighth of the delay.
#pragma once

#include "core/wire/shim.hh"
#include "core/shaping/jitter.hh"
#include "core/shaping/reorder.hh"

namespace surelink {

template <class Cell>
class Playout {
  public:
    static constexpr Duration kPeriod = 5s;
    static constexpr Duration kLongestHold =
        2s;                                   // beyond the delay; then the peer's clock has moved
    static constexpr size_t kMaxHeld = 65536; // 250 ms at 3 Gbit/s

    explicit Playout(Random random) : noise_(std::move(random)) {}

    void set_delay(Duration delay) {
        if (std::exchange(delay_, delay) != delay)
            next_review_ = {};
    }

    // `departure` is the shim's time, on the sender's clock.
    Rejection handle_cell(Position position, uint32_t departure, Cell cell, Time arrival) {
        if (!origin_) {
            origin_ = wrapped_microseconds(arrival) - departure;
            offset_ = delay_;
            next_review_ = arrival + kPeriod;
        }
        const Duration transit = transit_of(departure, arrival);
        review(arrival, transit);
        const Time sent = std::chrono::floor<std::chrono::microseconds>(arrival) - transit;
        if (transit > offset_ || transit < offset_ - delay_ - kLongestHold)
            return Drop::late;
        if (held_.size() == kMaxHeld)
            return Drop::overflow;
        newest_ = cell_order::index_of(position, newest_);
        held_.emplace(std::pair(sent, newest_), std::move(cell));
        return {};
    }

    template <class Deliver>
    void handle_time(Time now, const Deliver& deliver) {
        while (deadline() <= now) {
            auto node = held_.extract(held_.begin());
            if (held_.empty() || held_.begin()->first.first != node.key().first)
                dither_ = Jitter().offset(delay_ / 64, noise_.draw());
            deliver(std::move(node.mapped()));
        }
    }

    Time deadline() const {
        return held_.empty() ? kNever : held_.begin()->first.first + offset_ + dither_;
    }
    size_t held() const { return held_.size(); }
    uint64_t steps() const { return steps_; }

  private:
    // Beyond the first cell's. Only the difference from the offset must fit in 32 bits.
    Duration transit_of(uint32_t departure, Time arrival) const {
        const int64_t near = offset_ / 1us;
        const uint32_t transit = wrapped_microseconds(arrival) - departure - *origin_;
        return (near + Wrapping<32>::difference(transit, near)) * 1us;
    }

    void review(Time now, Duration transit) {
        if (now >= next_review_) {
            // After a pause, only this cell is any guide.
            if (samples_.empty() || now - next_review_ >= kPeriod)
                samples_ = {transit};
            const auto median = samples_.begin() + static_cast<ptrdiff_t>(samples_.size() / 2);
            std::nth_element(samples_.begin(), median, samples_.end());
            const Duration step = delay_ / 2, change = (*median + delay_ - offset_) / step * step;
            offset_ += change;
            steps_ += change != 0s;
            next_review_ += round_up(now - next_review_ + 1ns, kPeriod);
            samples_.clear();
        }
        if (now >= next_sample_) {
            samples_.push_back(transit);
            next_sample_ = now + kPeriod / 250;
        }
    }

    SecretNoise noise_;
    Duration delay_{}, offset_{}, dither_{};
    std::optional<uint32_t> origin_;
    Time next_review_, next_sample_;
    std::vector<Duration> samples_; // of the transit, in this period
    uint64_t newest_ = 0, steps_ = 0;
    std::multimap<std::pair<Time, uint64_t>, Cell> held_;
};

} // namespace surelink
