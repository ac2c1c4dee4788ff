// Under `click -j`, our elements form lanes, and one thread at a time is inside a lane.
//
// The elements of a path, and the socket and the keys that paths share, call each other directly
// and share a clock, so they are always in one lane. Between lanes there are only messages, and no
// thread that is inside one waits for another. With a single thread, all this costs one comparison.
//
// A thread that runs a timer holds Click's lock on its timers, which the holder of a lane may need
// in a stock neighbour. So whatever a timer can call must not wait for ever.
#pragma once

#include <click/element.hh>
#include <click/glue.hh>

#include "core/base/units.hh"
#include "elements/runtime/descriptor.hh"
#include "elements/runtime/lane_plan.hh"

#include <atomic>
#include <functional>
#include <mutex>
#include <pthread.h>
#include <vector>

namespace surelink {

class Lane {
  public:
    static bool needed() { return click_max_cpu_ids() > 1; }

    static Lane& of(Element* element);

    explicit Lane(int thread);
    ~Lane();
    Lane(const Lane&) = delete;
    Lane& operator=(const Lane&) = delete;

    int thread() const { return thread_; }

    // Held for its lifetime, if it is true. It may be nested. With no lane, it is true.
    class Lock {
      public:
        explicit Lock(Lane* lane, Duration patience = Duration::max())
            : lane_(lane), held_(lane && lane->enter(patience, outer_)) {}
        ~Lock() {
            if (held_)
                lane_->leave(outer_);
        }
        Lock(const Lock&) = delete;
        Lock& operator=(const Lock&) = delete;

        explicit operator bool() const { return held_ || !lane_; }

      private:
        Lane* lane_;
        Lane* outer_ = nullptr;
        bool held_;
    };

    // Whether this thread is inside another lane, and so must send messages to this one.
    bool foreign() const;

    // These return at once. The push or the call is made later, inside the lane. False, with the
    // packet left to the caller, if 8192 wait beside those that are being
    // made. Calls may overtake pushes.
    bool push_later(Element* element, int port, Packet* packet);
    void call_later(std::function<void()> call);

    // Counts a packet for which there was no room, against the element that it was for.
    void note_overflow(LaneMember* element);

    // From now on, `host` is told by selected() that messages wait, on the lane's own thread.
    void wake_through(Element* host);
    bool is_alarm(int descriptor);
    int descriptor() const { return alarm_.get(); }

    // From now on, pushes that have waited are made only while no deadline is due.
    void yield_when(std::function<bool()> is_due) { is_due_ = std::move(is_due); }

  private:
    struct Push {
        Element* element;
        int port;
        Packet* packet;
    };
    struct Messages {
        std::vector<Push> pushes;
        std::vector<std::function<void()>> calls;
        std::vector<std::pair<LaneMember*, uint64_t>> overflows;
    };

    bool enter(Duration patience, Lane*& outer);
    void leave(Lane* outer);
    void announce();
    void catch_up();

    int thread_;
    pthread_mutex_t mutex_{};
    unsigned depth_ = 0; // of the holder's nesting
    Messages taken_;     // the holder's
    size_t pushed_ = 0;  // of those
    std::function<bool()> is_due_;

    std::mutex inbox_mutex_;
    Messages inbox_;
    std::atomic<bool> waiting_{false};
    Descriptor alarm_;
};

} // namespace surelink
