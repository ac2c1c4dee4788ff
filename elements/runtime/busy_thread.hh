// A thread of the lowest priority that takes whatever time is left on the graph's CPU.
//
// That CPU then does as much work for cover as for data, and neither the hardware nor a hypervisor
// can pass the difference on to the sender thread. It spins while slots are dense. Between sparse
// ones, or where it may not spin, it only keeps the CPU from sleeping deeply near a departure.
#pragma once

#include "core/base/units.hh"

#include <atomic>
#include <thread>

namespace surelink {

class BusyThread {
  public:
    // Throws std::system_error if the thread cannot be started.
    explicit BusyThread(bool may_spin);
    ~BusyThread();
    BusyThread(const BusyThread&) = delete;
    BusyThread& operator=(const BusyThread&) = delete;

    // For the graph's thread, when it has filled a slot. Times are monotonic.
    void expect(Duration next_departure);

  private:
    void run();
    void follow_graph();

    const bool may_spin_;
    std::atomic<int64_t> filled_{0}, next_{0}; // departures, in nanoseconds
    std::atomic<int> graph_cpu_{-1};
    std::atomic<bool> stop_{false};
    int own_cpu_ = -1;
    std::thread thread_;
};

} // namespace surelink
