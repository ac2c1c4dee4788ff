// SlotScheduler, as a ModeGovernor, a RateTimetable and a DataCap see it.
#include <click/config.h>

#include "slotscheduler.hh"

CLICK_DECLS
using namespace surelink;

Rate SlotScheduler::min_rate() const {
    return control_ && control_->min_rate() ? control_->min_rate() : kDefaultMinRate;
}

int SlotScheduler::attach_limit(const RateLimit& limit, ErrorHandler* errh) {
    if (limit.follows_demand && limit_.follows_demand)
        return errh->error("%s already has a ModeGovernor", name().c_str());
    if (limit.resizes && (sources_.empty() || sources_[0]->fixed_size()))
        return errh->error("for sizes in MODES, %s needs a TFCPad with no SIZE, and a SurelinkESP",
                           name().c_str());
    limits_.push_back(&limit);
    limit_.follows_demand |= limit.follows_demand;
    return 0;
}

void SlotScheduler::govern() {
    governed_ = true;
    if (control_)
        control_->governed = true;
    if (planner_)
        planner_->governed = true;
    for (CellSource* source : find_upstream<CellSource>(this))
        source->governed = true;
}

void SlotScheduler::review_limits(Time instant) {
    const Rate before = goal();
    const auto lower = [](Rate& rate, Rate other) { rate = rate ? capped(rate, other) : other; };
    bool can_rise = false;
    limit_ = {};
    for (const RateLimit* limit : limits_) {
        lower(limit_.rate, limit->rate);
        lower(limit_.floor, limit->floor);
        lower(limit_.receive_rate, limit->receive_rate);
        lower(limit_.receive_floor, limit->receive_floor);
        limit_.packet_size = std::max(limit_.packet_size, limit->packet_size); // only one sets it
        limit_.until = std::min(limit_.until, limit->until);
        limit_.follows_demand |= limit->follows_demand;
        can_rise |= limit->can_rise && !(schedule_->rate() < limit->rate);
    }
    announce_rate();
    if (planner_)
        planner_->set_limit(limit_);
    for (RateListener* listener : listeners_)
        listener->expect_more(can_rise);
    // Or a slow path would wait out its long gap first.
    if (before < goal() && schedule_->rate() == before)
        schedule_->hasten(instant, goal());
    clock().wake(*this);
    promise_cutoff();
}

Rate SlotScheduler::inner_rate(Rate rate, size_t packet_size) const {
    if (packet_size <= cell_overhead_)
        return rate; // no cell has left yet
    return Rate(rate.bps() * (packet_size - cell_overhead_) / packet_size);
}

Rate SlotScheduler::capacity() const {
    return inner_rate(schedule_->rate(), last_size_);
}

Rate SlotScheduler::capacity(Rate rate, size_t packet_size) const {
    for (const RateLimit* limit : limits_)
        rate = limit->follows_demand ? rate : capped(rate, limit->rate);
    return inner_rate(capped(rate, peer_cap_),
                      packet_size ? std::min(packet_size, fitting_size_) : fitting_size_);
}

// Without a TFCQueue, what was offered is unknown, and what was taken has to do.
Load SlotScheduler::load() const {
    Load sum;
    const auto add = [&sum](const Load& load) {
        sum = {sum.bytes + load.bytes, sum.packets + load.packets, sum.queued + load.queued};
    };
    for (const RateListener* queue : listeners_)
        add(queue->load());
    if (listeners_.empty())
        for (const CellSource* pad : find_upstream<CellSource>(const_cast<SlotScheduler*>(this)))
            add(pad->load());
    return sum;
}

CLICK_ENDDECLS
