// The segments of one connection that a gateway holds, without gaps.
//
// One packet can make a whole buffer needless, and freeing that would hold up a slot. So giving
// segments up only marks them, and the pool frees them later, a few at a time. It does so for each
// packet too, so the memory in use stays within the buffer.
#pragma once

#include "core/base/units.hh"
#include "core/mobility/persist/segment.hh"

#include <algorithm>
#include <deque>
#include <memory>

namespace surelink::tcp {

struct Held {
    static constexpr size_t kBookkeeping =
        100; // bytes for each held segment, so that tiny ones count

    uint32_t sequence;
    Bytes data;
    bool fin, promisable;
    uint32_t timestamp;
    Time arrival;
    uint64_t cost_before = 0; // of all that its connection has held earlier

    uint32_t end() const { return sequence + data.size() + fin; }
    size_t cost() const { return data.size() + kBookkeeping; }
};

// What all connections of a gateway share.
struct Pool {
    static constexpr size_t kForRestarts = 8 << 20; // beyond the buffer, for one segment each
    static constexpr size_t kFreedAtOnce = 256;     // segments

    struct Store {
        std::deque<Held> segments;
        size_t needless = 0; // of the first ones
    };

    void free_some() {
        for (size_t freed = 0; freed < kFreedAtOnce && !to_free.empty(); ++freed) {
            Store& store = *to_free.front();
            --unfreed;
            store.segments.pop_front();
            if (--store.needless == 0)
                to_free.pop_front();
        }
    }

    size_t capacity = 0;    // of the buffer, in bytes
    bool buffering = false; // for now
    size_t used = 0, holders = 0;
    uint64_t answers = 0, promised_bytes = 0, resent = 0, restarts = 0, resets = 0;
    std::deque<std::shared_ptr<Store>> to_free;
    size_t unfreed = 0; // segments, which no longer count as used
};

class HeldSegments {
  public:
    using Iterator = std::deque<Held>::const_iterator;

    explicit HeldSegments(Pool& pool) : pool_(pool) {}
    ~HeldSegments() { clear(); }
    HeldSegments(const HeldSegments&) = delete;
    HeldSegments& operator=(const HeldSegments&) = delete;

    Iterator begin() const { return store_->segments.begin() + ptrdiff_t(store_->needless); }
    Iterator end() const { return store_->segments.end(); }
    bool empty() const { return store_->needless == store_->segments.size(); }
    const Held& front() const { return *begin(); }
    const Held& back() const { return store_->segments.back(); }
    size_t cost() const { return empty() ? 0 : total_cost_ - front().cost_before; }

    Iterator first_beyond(uint32_t sequence) const {
        return std::partition_point(
            begin(), end(), [=](const Held& held) { return !before(sequence, held.end()); });
    }

    void push_back(Held held) {
        pool_.holders += empty();
        pool_.used += held.cost();
        held.cost_before = std::exchange(total_cost_, total_cost_ + held.cost());
        store_->segments.push_back(std::move(held));
    }

    void give_up_before(const Iterator& kept) {
        const size_t count = kept - begin();
        if (count == 0)
            return;
        if (store_->needless == 0)
            pool_.to_free.push_back(store_);
        const size_t had = cost();
        store_->needless += count;
        pool_.unfreed += count;
        pool_.used -= had - cost();
        pool_.holders -= empty();
    }
    void clear() { give_up_before(end()); }

  private:
    Pool& pool_;
    std::shared_ptr<Pool::Store> store_ = std::make_shared<Pool::Store>();
    uint64_t total_cost_ = 0;
};

} // namespace surelink::tcp
