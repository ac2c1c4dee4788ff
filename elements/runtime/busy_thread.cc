#include "elements/runtime/busy_thread.hh"

#include "elements/runtime/short_sleeps.hh"

#include <pthread.h>
#include <sched.h>

namespace surelink {
namespace {

constexpr Duration kLongestSleep = 20ms; // between looks at the stop flag

} // namespace

BusyThread::BusyThread(bool may_spin) : may_spin_(may_spin), thread_([this] { run(); }) {}

BusyThread::~BusyThread() {
    stop_ = true;
    const sched_param ordinary{}; // or on a busy CPU it would be slow to end
    pthread_setschedparam(thread_.native_handle(), SCHED_OTHER, &ordinary);
    thread_.join();
}

void BusyThread::expect(Duration next_departure) {
    filled_ = next_.exchange(next_departure.count());
    graph_cpu_ = sched_getcpu();
}

void BusyThread::run() {
    begin_thread("surelink-idle");
    const sched_param lowest{};
    pthread_setschedparam(pthread_self(), SCHED_IDLE, &lowest);
    while (!stop_) {
        follow_graph();
        const Duration now = monotonic_now(), filled(filled_.load()), next(next_.load());
        const Duration departure = now < filled ? filled : next;
        if (now > next + kLongestSleep)
            sleep_until(now + kLongestSleep);
        else if (may_spin_ && next - filled <= kDenseGap)
            sched_yield();
        else
            sleep_until(
                std::min(end_of_short_sleep(now, departure, next - filled), now + kLongestSleep));
    }
}

void BusyThread::follow_graph() {
    const int cpu = graph_cpu_;
    if (cpu < 0 || std::exchange(own_cpu_, cpu) == cpu)
        return;
    cpu_set_t own;
    CPU_ZERO(&own);
    CPU_SET(cpu, &own);
    sched_setaffinity(0, sizeof own, &own);
}

} // namespace surelink
