// A path's turns and limits.
#include <click/config.h>

#include "elements/api/path_stack.hh"

#include "elements/api/packets.hh"
#include "elements/runtime/clock.hh"

namespace surelink {

Element* PathStack::element(Role role) const {
    for (const Member& member : members_)
        if (member.layer->role() == role)
            return member.element;
    return nullptr;
}

Carrier* PathStack::carrier() const {
    return dynamic_cast<Carrier*>(members_.back().layer);
}

size_t PathStack::index_of(const Layer& layer) const {
    const auto is_it = [&](const Member& member) { return member.layer == &layer; };
    return std::find_if(members_.begin(), members_.end(), is_it) - members_.begin();
}

size_t PathStack::bytes_above(const Layer& layer, const CellPlan& plan) const {
    size_t bytes = 0;
    for (size_t i = index_of(layer); i-- > 0 && members_[i].layer->role() != Role::cells;)
        bytes += members_[i].layer->overhead(plan);
    return bytes;
}

size_t PathStack::usual_size() const {
    if (seal_ || fixed_cell_size == 0)
        return has(Role::cells) ? seal.packet_size : 0;
    const Layer& lowest = *members_.back().layer;
    return fixed_cell_size + bytes_above(lowest, {}) + lowest.overhead({}) + pace.overhead;
}

Time PathStack::cutoff_for(Time departure) const {
    return departure - pace.lead - kArrivalGuard;
}

CellPlan PathStack::plan(Time departure) {
    constexpr uint64_t kTurnsPerRoundTripUpdate = 256;
    CellPlan plan;
    plan.departure = departure;
    plan.cutoff = cutoff_for(departure);
    plan.allowed = capped(pace.asked, limit.rate);
    plan.packet_size = last_size_;
    for (auto member = members_.rbegin(); member != members_.rend(); ++member) {
        member->layer->prepare(plan);
        plan.payload_size -= std::min(member->layer->overhead(plan), plan.payload_size);
    }
    peer_cap_ = plan.rate_cap;
    const Rate rate = plan.rate ? plan.rate : plan.goal();
    if (std::exchange(pace.current, rate) != rate || turns_++ % kTurnsPerRoundTripUpdate == 0)
        tell(PathEvent::rate);
    return plan;
}

size_t PathStack::dispatch(Packet& packet, const CellPlan& plan) {
    anno::set_departure(packet, {plan.departure, pace.slot});
    size_t size = packet.length();
    for (size_t i = head_; i < members_.size() && members_[i].layer != seal_; ++i)
        size += members_[i].layer->overhead(plan);
    if (seal_)
        number(packet);
    last_size_ = seal_ ? sealed_size(size) + plan.outer_headers : size + pace.overhead;
    fitting_size_ = plan.fitting_size ? plan.fitting_size : last_size_;
    cell_overhead_ =
        last_size_ - packet.length() + kAggfragHeader + bytes_above(*members_[head_].layer, plan);
    return last_size_;
}

void PathStack::tell(PathEvent event, Time time) {
    for (const Member& member : members_)
        member.layer->on_event(*this, event, time);
}

void PathStack::resume(const PathStack& before) {
    last_size_ = before.last_size_;
    pace.current = capped(before.pace.current, pace.asked);
    tell(PathEvent::rate);
}

void PathStack::add_pace_of(const PathStack& path) {
    pace.current = Rate(pace.current.bps() + path.pace.current.bps());
    pace.slot = std::max(slot(), path.slot());
    feedback.round_trip = std::max(feedback.round_trip, path.feedback.round_trip);
    limit.can_rise |= path.limit.can_rise;
}

Rate PathStack::lowest_rate() const {
    const Rate goal = capped(capped(pace.asked, pace.coming), limit.floor);
    return feedback.controls ? capped(goal, feedback.min_rate) : goal;
}

int PathStack::attach_limit(const RateLimit& added, ErrorHandler* errh) {
    const std::string clock = name(Role::clock);
    if (pace.counts_packets)
        return errh->error("give %s its RATE in bits, or a TFCPad", clock.c_str());
    if (added.follows_demand && limit.follows_demand)
        return errh->error("%s already has a ModeGovernor", clock.c_str());
    if (added.resizes && (!seal_ || !has(Role::cells) || fixed_cell_size))
        return errh->error("for sizes in MODES, %s needs a TFCPad with no SIZE, and a SurelinkESP",
                           clock.c_str());
    limits_.push_back(&added);
    limit.follows_demand |= added.follows_demand;
    return 0;
}

void PathStack::review_limits(Time instant) {
    const Rate before = goal();
    const auto lower = [](Rate& rate, Rate other) { rate = rate ? capped(rate, other) : other; };
    limit = {};
    for (const RateLimit* one : limits_) {
        lower(limit.rate, one->rate);
        lower(limit.floor, one->floor);
        lower(limit.receive_rate, one->receive_rate);
        lower(limit.receive_floor, one->receive_floor);
        limit.packet_size = std::max(limit.packet_size, one->packet_size); // only one sets it
        limit.until = std::min(limit.until, one->until);
        limit.follows_demand |= one->follows_demand;
        limit.can_rise |= one->can_rise && !(pace.current < one->rate);
    }
    if (before < goal() && pace.current == before)
        tell(PathEvent::more_room, instant);
    tell(PathEvent::limit, instant);
}

Rate PathStack::inner_rate(Rate rate, size_t packet_size) const {
    if (packet_size <= cell_overhead_)
        return rate; // no cell has left yet
    return Rate(rate.bps() * (packet_size - cell_overhead_) / packet_size);
}

Rate PathStack::capacity(Rate rate, size_t packet_size) const {
    for (const RateLimit* one : limits_)
        rate = one->follows_demand ? rate : capped(rate, one->rate);
    return inner_rate(capped(rate, peer_cap_),
                      packet_size ? std::min(packet_size, fitting_size_) : fitting_size_);
}

// Without a queue of ours, what was offered is unknown, and what was taken has to do.
Load PathStack::load() const {
    const Role counted = has(Role::queue) ? Role::queue : Role::cells;
    Load sum;
    for (const Member& member : members_)
        if (const Load load = member.layer->load(); member.layer->role() == counted)
            sum = {sum.bytes + load.bytes, sum.packets + load.packets, sum.queued + load.queued};
    return sum;
}

} // namespace surelink
