// Puts cells back in the order in which they were sent, within a window and a time.
#pragma once

#include "core/base/drops.hh"
#include "core/shaping/lateness.hh"

#include <algorithm>
#include <map>
#include <set>

namespace surelink {

// Where a cell belongs: SAs are numbered, modulo 2^16, in the order in which they came into use.
struct Position {
    uint16_t epoch;
    uint32_t sequence;
};

// Positions as numbers that only rise. Zero is before the first cell.
namespace cell_order {

constexpr uint64_t kFirstEpoch = 1 << 16; // leaves room for cells from earlier epochs

// One bit more than a sequence number, so that an SA's last cell is not next to the next SA's.
constexpr uint64_t index(uint64_t epoch, uint32_t sequence) {
    return epoch << 33 | sequence;
}
constexpr uint64_t epoch_of(uint64_t index) {
    return index >> 33;
}

constexpr uint64_t index_of(Position position, uint64_t near) {
    const uint64_t epoch = near ? epoch_of(near) : kFirstEpoch + position.epoch;
    return index(epoch + static_cast<int16_t>(position.epoch - epoch), position.sequence);
}

// The cells that are known to lie from `from` to before `to`.
constexpr uint64_t skipped(uint64_t from, uint64_t to) {
    return to - std::max(from, std::min(to, index(epoch_of(to), 1)));
}

} // namespace cell_order

// `deliver(cell, after_gap)` receives the cells, each at most once and never out of order.
//
// Nothing says how many cells an SA had, so the first cells of the next one wait as if for a gap:
// the old SA's last cells may still be on their way.
template <class Cell>
class Reorderer {
  public:
    Reorderer(size_t window, Duration timeout) : window_(window), timeout_(timeout) {}

    void set_limits(size_t window, Duration timeout) {
        window_ = window;
        timeout_ = timeout;
    }

    // The time-out is then the least, and the wait grows with the reordering that is seen.
    void follow_path(bool follows) { follows_ = follows; }

    template <class Deliver>
    Rejection handle_cell(Position position, Cell cell, Time now, const Deliver& deliver) {
        const bool paused = next_ != 0 && now - last_arrival_ >= hold_time();
        note_arrival(now);
        if (next_ == 0)
            next_ = cell_order::index_of({position.epoch, 1}, 0);
        const uint64_t at = cell_order::index_of(position, next_);
        if (follows_)
            note_order(at, now);
        if (at < next_)
            return Drop::late;
        if (at == next_) {
            ++next_;
            deliver(std::move(cell), false);
            release_ready(deliver);
            return {};
        }
        const Time deadline = now + hold_time();
        if (!held_.emplace(at, Held{std::move(cell), deadline}).second)
            return Drop::duplicate;
        deadlines_.insert(deadline);
        // After an outage or a move, the cells before this one have had their time.
        const bool outage = paused && timeout_ > 0s && at - next_ >= kOutageCells;
        while (held_.size() > window_ || (outage && held_.count(at)))
            skip_gap(deliver);
        return {};
    }

    template <class Deliver>
    void handle_time(Time now, const Deliver& deliver) {
        while (deadline() <= now)
            skip_gap(deliver);
    }

    Time deadline() const { return deadlines_.empty() ? kNever : *deadlines_.begin(); }
    // On a slow path, a cell that changes places with its neighbour is a whole gap late.
    Duration hold_time() const {
        return std::max({timeout_, 2 * mean_gap_, follows_ ? lateness_.wait(last_arrival_) : 0s});
    }
    size_t held() const { return held_.size(); }
    uint64_t lost() const { return lost_; }

  private:
    struct Held {
        Cell cell;
        Time deadline;
    };

    static constexpr uint64_t kOutageCells = 8;
    static constexpr Duration kLongestGap = 1s; // longer pauses are outages, not the rate

    void note_order(uint64_t at, Time now) {
        if (at < end_)
            return lateness_.note_arrival(at, now);
        if (at > end_ && end_ != 0)
            lateness_.note_gap(end_, at, now);
        end_ = at + 1;
    }

    void note_arrival(Time now) {
        if (next_ != 0)
            mean_gap_ += (std::min(now - last_arrival_, kLongestGap) - mean_gap_) / 8;
        last_arrival_ = now;
    }

    template <class Deliver>
    void skip_gap(const Deliver& deliver) {
        const uint64_t first = held_.begin()->first;
        lost_ += cell_order::skipped(next_, first);
        next_ = first;
        release_first(deliver, true);
        release_ready(deliver);
    }

    template <class Deliver>
    void release_ready(const Deliver& deliver) {
        while (!held_.empty() && held_.begin()->first == next_)
            release_first(deliver, false);
    }

    template <class Deliver>
    void release_first(const Deliver& deliver, bool after_gap) {
        auto node = held_.extract(held_.begin());
        deadlines_.erase(deadlines_.find(node.mapped().deadline));
        ++next_;
        deliver(std::move(node.mapped().cell), after_gap);
    }

    size_t window_;
    Duration timeout_;
    uint64_t next_ = 0; // zero before the first cell
    std::map<uint64_t, Held> held_;
    std::multiset<Time> deadlines_;
    Time last_arrival_;
    Duration mean_gap_{};
    uint64_t lost_ = 0;
    bool follows_ = false;
    Lateness lateness_;
    uint64_t end_ = 0; // after the newest
};

} // namespace surelink
