// Shuffled windows of cells, whose losses are rounded up to a power of two.
//
// The WAN can then choose only roughly how many of a window's cells the LAN misses, and not which.
// A window is `size` cells in a row by ESP sequence number, from the SA's first. The reserved byte
// of each AGGFRAG header holds `size` plus the cell's place in the window before the shuffle.
#pragma once

#include "core/crypto/primitives.hh"
#include "core/shaping/reorder.hh"

#include <numeric>
#include <vector>

namespace surelink {

constexpr unsigned kSmallestShuffle = 4, kLargestShuffle = 128;
constexpr size_t kShuffleTag = 1; // its offset in the cell

constexpr unsigned power_of_two_from(unsigned n) {
    unsigned power = 1;
    while (power < n)
        power *= 2;
    return power;
}

template <class Item>
void shuffle_secretly(std::vector<Item>& items, const Random& random) {
    std::vector<uint32_t> draws(items.size());
    random({reinterpret_cast<uint8_t*>(draws.data()), draws.size() * sizeof draws[0]});
    for (size_t i = 1; i < items.size(); ++i)
        std::swap(items[i], items[draws[i] % (i + 1)]);
}

// `deliver(cell, after_gap)` receives the cells in their first order, a window at a time.
//
// A window is due a margin after its last cell should have come, judging by the others, and a
// random part of a margin more. So its time says next to nothing of which cells were lost.
template <class Cell>
class LossRounder {
  public:
    explicit LossRounder(Random random) : random_(std::move(random)) {}

    void set_margin(Duration margin) { margin_ = margin; }

    // `tag` is at least kSmallestShuffle.
    template <class Deliver>
    Rejection handle_cell(Position position, uint8_t tag, Cell cell, Time now,
                          const Deliver& deliver) {
        const unsigned size = power_of_two_from(tag + 1) / 2, turn = (position.sequence - 1) % size;
        const uint64_t first =
            cell_order::index_of({position.epoch, position.sequence - turn}, next_);
        if (first < next_)
            return Drop::late;
        Window& window = windows_.try_emplace(first, size, random_).first->second;
        if (window.cells.size() != size || window.cells[tag - size])
            return Drop::duplicate;
        window.cells[tag - size] = std::move(cell);
        note_pause(first + turn, turn == 0, now);
        window.note(turn, now, std::max(margin_, 2 * pause_));
        for (++held_; held_ > kMaxHeld || windows_.size() > kMaxWindows;)
            release_first(deliver);
        return {};
    }

    template <class Deliver>
    void handle_time(Time now, const Deliver& deliver) {
        while (deadline() <= now)
            release_first(deliver);
    }

    // A window with under half of its cells has no time of its own: it goes when a later one does.
    Time deadline() const {
        size_t waiting = 0;
        for (const auto& entry : windows_)
            if (entry.second.due != kNever || ++waiting == kMaxSparse)
                return waiting == kMaxSparse ? Time() : entry.second.due;
        return kNever;
    }

    size_t held() const { return held_; }
    uint64_t lost() const { return lost_; } // on the WAN
    uint64_t take_rounded() {
        return std::exchange(rounded_, 0);
    } // dropped here since the last call

  private:
    static constexpr size_t kMaxHeld = 16384, kMaxWindows = 4096; // 50 ms at 3 Gbit/s
    static constexpr size_t kMaxSparse = 16;

    struct Window {
        Window(unsigned size, const Random& random)
            : cells(size), dither(static_cast<uint8_t>(random_number(random))) {}

        void note(unsigned turn, Time now, Duration least_margin) {
            if (count++ == 0) {
                first_turn = turn;
                first_arrival = now;
            }
            last_turn = std::max(last_turn, turn);
            if (2 * count < cells.size())
                return;
            const Duration gap = (now - first_arrival) / std::max(last_turn - first_turn, 1U);
            const Duration margin = std::max(least_margin, 4 * gap);
            due = now + gap * (cells.size() - 1 - last_turn) + margin + margin * dither / 256;
        }

        std::vector<std::optional<Cell>> cells; // by place
        uint8_t dither;
        unsigned count = 0, first_turn = 0, last_turn = 0;
        Time first_arrival, due = kNever;
    };

    // A slot's cells come together, so the window may pause for a slot. Only cells in a row count,
    // or the pattern of losses would show in the margin.
    void note_pause(uint64_t index, bool starts_window, Time now) {
        const Duration pause = std::min<Duration>(now - std::exchange(last_arrival_, now), 2s);
        if (index == std::exchange(last_index_, index) + 1 && !starts_window)
            pause_ = std::max(pause, pause_ - pause / 4);
    }

    template <class Deliver>
    void release_first(const Deliver& deliver) {
        auto node = windows_.extract(windows_.begin());
        std::vector<std::optional<Cell>>& cells = node.mapped().cells;
        const unsigned missing = cells.size() - node.mapped().count;
        held_ -= node.mapped().count;
        lost_ += missing + cell_order::skipped(next_, node.key());
        if (missing)
            drop_at_random(cells, power_of_two_from(missing) - missing);
        after_gap_ |= node.key() != next_;
        next_ = node.key() + cells.size();
        for (std::optional<Cell>& cell : cells)
            if (const bool after_gap = std::exchange(after_gap_, !cell); cell)
                deliver(std::move(*cell), after_gap);
    }

    void drop_at_random(std::vector<std::optional<Cell>>& cells, unsigned count) {
        std::vector<size_t> places(cells.size());
        std::iota(places.begin(), places.end(), 0);
        shuffle_secretly(places, random_);
        rounded_ += count;
        for (const size_t place : places)
            if (count != 0 && cells[place]) {
                cells[place].reset();
                --count;
            }
    }

    Random random_;
    Duration margin_{}, pause_{};
    Time last_arrival_;
    uint64_t last_index_ = 0;
    uint64_t next_ = 0;
    std::map<uint64_t, Window> windows_; // by their first cell
    bool after_gap_ = false;
    size_t held_ = 0;
    uint64_t lost_ = 0, rounded_ = 0;
};

} // namespace surelink
