#include <click/config.h>

#include "elements/common/clock.hh"

#include <map>
#include <sys/timerfd.h>

namespace surelink {
namespace {

constexpr Duration kStartDelay = 10ms; // for the rest of the graph to initialize

Duration steady_now() {
    return Duration(Timestamp::now_steady().nsecval());
}

// Whole microseconds, since Click's simulated clocks tick by a nanosecond at each reading.
Duration wall_offset() {
    static const Duration offset = std::chrono::round<std::chrono::microseconds>(
        Duration(Timestamp::now().nsecval()) - steady_now());
    return offset;
}

} // namespace

Time Clock::now() {
    return Time(steady_now() + wall_offset());
}

Duration Clock::to_monotonic(Time time) {
    return time.time_since_epoch() - wall_offset();
}

Time Clock::from_monotonic(Duration time) {
    return Time(time + wall_offset());
}

bool Clock::simulated() {
#ifdef TIMESTAMP_WARPABLE // FastClick leaves simulated time out by default
    return Timestamp::warp_class() == Timestamp::warp_simulation;
#else
    return false;
#endif
}

std::shared_ptr<Clock> Clock::of(Element* element) {
    static std::map<const Router*, std::weak_ptr<Clock>> clocks; // two during a hot swap
    for (auto entry = clocks.begin(); entry != clocks.end();)
        entry = entry->second.expired() ? clocks.erase(entry) : std::next(entry);

    std::shared_ptr<Clock> clock = clocks[element->router()].lock();
    if (!clock)
        clocks[element->router()] = clock = std::make_shared<Clock>(element);
    return simulated() || clock->timerfd_ ? clock : nullptr;
}

Clock::Clock(Element* host)
    : timer_(host), origin_(std::chrono::floor<std::chrono::microseconds>(now() + kStartDelay)) {
    if (simulated()) {
        timer_.initialize(host);
        return;
    }
    timerfd_ = Descriptor(timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC));
    if (timerfd_)
        host->add_select(timerfd_.get(), Element::SELECT_READ);
}

void Clock::wake_by(Time deadline) {
    if (running_ || deadline >= armed_)
        return;
    armed_ = deadline;
    const int64_t at = to_monotonic(deadline).count();
    if (simulated())
        return timer_.schedule_at_steady(Timestamp::make_nsec(at));
    const itimerspec setting{{}, {at / 1'000'000'000, at % 1'000'000'000}};
    timerfd_settime(timerfd_.get(), TFD_TIMER_ABSTIME, &setting, nullptr);
}

void Clock::run() {
    running_ = true;
    fill_slots();
    Time next = kNever;
    for (Alarm* alarm : alarms_)
        if (const Time now = Clock::now(); alarm->deadline() <= now)
            alarm->on_deadline(now);
    for (const Alarm* alarm : alarms_)
        next = std::min(next, alarm->deadline());
    if (const Scheduler* scheduler = next_scheduler())
        next = std::min(next, scheduler->next_departure() - scheduler->lead());
    running_ = false;

    // Setting the timer also clears its expiry, so it is never read.
    armed_ = kNever;
    if (next != kNever)
        return wake_by(next);
    const itimerspec off{};
    if (timerfd_)
        timerfd_settime(timerfd_.get(), 0, &off, nullptr);
}

Clock::Scheduler* Clock::next_scheduler() const {
    Scheduler* first = nullptr;
    for (Scheduler* s : schedulers_)
        if (!first || s->next_departure() - s->lead() < first->next_departure() - first->lead())
            first = s;
    return first;
}

void Clock::drain() {
    for (Wan* wan : wans_)
        wan->drain();
}

void Clock::fill_slots() {
    const Time start = now();
    const auto next_due = [&] {
        Scheduler* s = next_scheduler();
        return s && s->next_departure() - s->lead() <= start ? s : nullptr;
    };
    if (!next_due())
        return;
    drain();

    // A late sender thread keeps its cells and their spacing; as many new slots go instead.
    if (const Duration slip = wans_.empty() ? 0s : wans_.front()->slip(); slip > 0s)
        give_up(filled_until_, filled_until_ + slip);

    while (Scheduler* scheduler = next_due()) {
        const Time departure = scheduler->next_departure();
        const Duration late = now() - departure;
        if (late > tolerance(scheduler->slot()) && !simulated()) {
            give_up(departure, departure + round_up(late, scheduler->slot()));
            continue;
        }
        filling_ = scheduler;
        filling_at_ = departure;
        scheduler->fill_slot();
        filling_ = nullptr;
        filled_until_ = std::max(filled_until_, departure + scheduler->slot());
        for (Wan* wan : wans_)
            wan->flush(next_scheduler()->next_departure());
    }
}

void Clock::give_up(Time from, Time until) {
    for (Scheduler* scheduler : schedulers_)
        scheduler->skip_until(until);
    filled_until_ = std::max(filled_until_, until);
    if (!wans_.empty())
        wans_.front()->note_given_up(until - from); // all sockets share the one sender thread
}

} // namespace surelink
