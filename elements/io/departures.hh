// Packets that wait for their departure times. One thread adds them, another may take them, and
// neither ever waits for the other.
//
// A taker that is late by more than the tolerance neither bursts nor drops. As the sender thread of
// a socket does, it postpones all that waits by whole slots, and the schedulers give up as many.
#pragma once

#include "elements/api/packets.hh"
#include "elements/runtime/clock.hh"

#include <algorithm>
#include <array>
#include <atomic>
#include <vector>

namespace surelink {

class Departures {
  public:
    static constexpr size_t kMostTimed = 8192; // a lead of 8 ms, at 10 Gbit/s
    static constexpr size_t kMostUntimed = 256;
    // The upper ends of the classes in which lateness is counted; a last one has none.
    static constexpr std::array<Duration, 4> kLateness{1us, 10us, 100us, 1ms};

    // For the thread that adds. False, with the packet dropped, if too many wait.
    bool add(PacketPtr packet, Time due, Duration slot) {
        last_due_ = std::max(last_due_, due - given_up_);
        return timed_.add({std::move(packet), last_due_, slot, given_up_});
    }
    bool add_untimed(PacketPtr packet) { return untimed_.add({std::move(packet)}); }
    Duration slip() const { return Duration(postponed_.load()) - given_up_; }
    void note_given_up(Duration time) { given_up_ += time; }

    // For the thread that takes. When `take` next gives a packet: `now`, later, or never.
    Time next(Time now) const {
        const Time due = first_due();
        return has_room_for_untimed(due, now) ? now : due;
    }
    PacketPtr take(Time now) {
        const Time due = first_due();
        if (has_room_for_untimed(due, now)) {
            untimed_next_ = false;
            return untimed_.take();
        }
        if (now < due)
            return nullptr;
        const Waiting& first = *timed_.first();
        const Duration late = now - due;
        if (late > tolerance(first.slot)) {
            postponed_ = (due - first.due + round_up(late, first.slot)).count();
            ++stalls_;
            ++lateness_.back();
            return nullptr;
        }
        ++lateness_[std::lower_bound(kLateness.begin(), kLateness.end(), late) - kLateness.begin()];
        const Time planned = first.due;
        PacketPtr packet = timed_.take();
        const Waiting* second = timed_.first();
        untimed_next_ = untimed_.first() && (!second || second->due != planned);
        return packet;
    }

    // For any thread.
    size_t length() const { return timed_.size() + untimed_.size(); }
    uint64_t stalls() const { return stalls_; }
    uint64_t lateness(size_t index) const { return lateness_[index]; }
    void reset_counts() {
        stalls_ = 0;
        for (auto& count : lateness_)
            count = 0;
    }

  private:
    static constexpr Duration kClearance = 200us; // before a departure, in which nothing else goes

    struct Waiting {
        PacketPtr packet;
        Time due{}; // less the time that had been given up when it came
        Duration slot{}, given_up{};
    };

    class Ring {
      public:
        explicit Ring(size_t capacity) : places_(capacity) {}

        size_t size() const {
            const uint64_t taken = taken_;
            return added_ - taken;
        }
        bool add(Waiting waiting) {
            if (size() == places_.size())
                return false;
            places_[added_ % places_.size()] = std::move(waiting);
            ++added_;
            return true;
        }
        const Waiting* first() const {
            return size() ? &places_[taken_ % places_.size()] : nullptr;
        }
        PacketPtr take() {
            PacketPtr packet = std::move(places_[taken_ % places_.size()].packet);
            ++taken_;
            return packet;
        }

      private:
        std::vector<Waiting> places_;
        alignas(64) std::atomic<uint64_t> added_{0};
        alignas(64) std::atomic<uint64_t> taken_{0};
    };

    Time first_due() const {
        const Waiting* first = timed_.first();
        return first ? first->due + std::max(Duration(postponed_.load()), first->given_up) : kNever;
    }
    // One may also follow each train, or close departures would shut them out for good.
    bool has_room_for_untimed(Time due, Time now) const {
        return untimed_.first() && (due - now > kClearance || untimed_next_);
    }

    Ring timed_{kMostTimed}, untimed_{kMostUntimed};
    std::atomic<int64_t> postponed_{0}; // nanoseconds, in all
    std::atomic<uint64_t> stalls_{0};
    std::array<std::atomic<uint64_t>, kLateness.size() + 1> lateness_{};
    bool untimed_next_ = false; // the taker's own: one was waiting when the last train ended

    // The adder's own.
    Time last_due_;
    Duration given_up_{};
};

} // namespace surelink
