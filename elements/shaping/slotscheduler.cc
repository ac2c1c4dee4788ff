#include <click/config.h>

#include "slotscheduler.hh"

CLICK_DECLS
using namespace surelink;

namespace {

// 0, 1/2, 1/4, 3/4, ... of the span: evenly spread, however many follow.
Duration spread(size_t index, Duration span) {
    Duration offset{};
    for (Duration part = span / 2; index != 0; index /= 2, part /= 2)
        offset += index % 2 * part;
    return offset;
}

constexpr size_t kGroup = 16;

Duration usual_gap(Rate rate) {
    constexpr size_t kUsualCell = 1400;
    return std::min<Duration>(rate.time_for(kUsualCell), 1s);
}

// The first few schedulers each have their own place in the slot. A hub's further ones share four
// places, which saves wake-ups, and start in groups, spread over the gap between their cells.
Duration stagger(size_t index, Duration slot, Rate rate) {
    constexpr size_t kSharedPlaces = 4;
    return spread(index < kGroup ? index : index % kSharedPlaces, slot) +
           spread(index / kGroup, usual_gap(rate)) / slot * slot;
}

} // namespace

int SlotScheduler::configure(Vector<String>& conf, ErrorHandler* errh) {
    String rate;
    Timestamp slot = to_timestamp(1ms), lead;
    unsigned overhead = 0;
    bool active = true;
    if (Args(own_arguments(conf), this, errh)
            .read_mp("RATE", rate)
            .read("SLOT", slot)
            .read("LEAD", lead)
            .read("OVERHEAD", overhead)
            .read("ACTIVE", active)
            .complete() < 0)
        return -1;
    set_active(active);
    return set_pace(rate, to_duration(slot), to_duration(lead), errh, overhead);
}

void SlotScheduler::start(Time earliest) {
    const size_t others = clock().schedulers().size();
    start_ = earliest + stagger(others, slot(), rate());
    schedule_.emplace(rate(), slot(), start_, others < kGroup ? 0s : usual_gap(rate()));
}

void SlotScheduler::take_state(Element* old, ErrorHandler* errh) {
    const auto* before = inherit<SlotScheduler>(old);
    if (!before)
        return;
    if (slot() == before->slot()) {
        start_ = before->start_;
        schedule_ = before->schedule_;
    } else {
        start_ = before->next_departure();
        schedule_.emplace(rate(), slot(), start_);
    }
    PathClock::take_state(old, errh);
    clock().wake(*this);
}

void SlotScheduler::on_departure(Time departure) {
    for (last_departure_ = departure; next_departure() == departure;)
        if (const size_t bytes = take_turn(departure))
            schedule_->spend(bytes);
        else
            schedule_->pass();
}

void SlotScheduler::on_event(PathStack& own, PathEvent event, Time time) {
    if (event == PathEvent::rate)
        schedule_->set_rate(rate());
    else if (event == PathEvent::more_room && active()) // or a slow path would wait out its gap
        schedule_->hasten(time, own.goal());
    else if (event == PathEvent::urgent && active())
        schedule_->bring_forward(std::max(time + kArrivalGuard + lead(), last_departure_) + 1ns);
    PathClock::on_event(own, event, time);
}

CLICK_ENDDECLS
ELEMENT_REQUIRES(userlevel)
EXPORT_ELEMENT(SlotScheduler)
