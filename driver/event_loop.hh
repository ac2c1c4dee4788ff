// Runs one router's timers, tasks and descriptors. Each router has its own loop, so a graph that
// is being swapped in or out gets no calls.
#pragma once

#include <click/task.hh>
#include <click/timer.hh>

#include <map>
#include <poll.h>
#include <vector>

namespace driver {

class EventLoop {
  public:
    /// Runs the timers that are due, and each scheduled task once.
    void run_ready();
    /// Serves descriptors. With nothing else to do, first waits for one of them, for `wake_fd`
    /// or for the next timer.
    void poll(int wake_fd);

    /// False if another element already waits for the same thing on `fd`.
    bool watch(int fd, int mask, Element* element);
    void unwatch(int fd, int mask, const Element* element);

  private:
    friend class ::Task;
    friend class ::Timer;

    struct Watchers {
        Element* reader = nullptr;
        Element* writer = nullptr;
    };

    void run_timers();
    void run_tasks();
    Watchers watchers(int fd) const;
    void dispatch(const pollfd& result);

    std::vector<Task*> _tasks;
    std::vector<Timer*> _timers; // the scheduled ones, latest first
    std::map<int, Watchers> _watched;
    std::vector<pollfd> _poll_set;
    Timestamp _last_poll;
};

} // namespace driver
