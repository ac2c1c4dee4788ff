#include <click/config.h>

#include "slotscheduler.hh"

#include "core/congestion/shim.hh"
#include "elements/common/neighbours.hh"

CLICK_DECLS
using namespace surelink;

namespace {

constexpr Duration kRequestGrid = 1s;
constexpr uint64_t kCellsPerRttUpdate = 256;
constexpr char kResized[] =
    "%s changes the size of cells, so they would not add up to PACKET_SIZE; "
    "move it before the TFCPad or after the SurelinkESP";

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

void* SlotScheduler::cast(const char* name) {
    return strcmp(name, Limited::kName) == 0 ? static_cast<Limited*>(this) : Element::cast(name);
}

int SlotScheduler::configure(Vector<String>& conf, ErrorHandler* errh) {
    String rate;
    Timestamp slot = to_timestamp(1ms), lead;
    if (Args(conf, this, errh)
                .read_mp("RATE", rate)
                .read("SLOT", slot)
                .read("LEAD", lead)
                .read("OVERHEAD", overhead_)
                .complete() < 0 ||
        !read_rate("RATE", rate, rate_, errh))
        return -1;
    configured_rate_ = requested_rate_ = rate_;
    slot_ = to_duration(slot);
    lead_ = to_duration(lead);
    if (!rate_)
        return errh->error("give a RATE, such as 10Mbps");
    if (slot_ < 50us || slot_ > 1s)
        return errh->error("SLOT must be from 50us to 1s");
    if (lead_ < 0s || lead_ > 500ms)
        return errh->error("LEAD must be from 0 to 500ms");
    if (overhead_ > UINT16_MAX)
        return errh->error("OVERHEAD must be at most 65535 bytes");
    return 0;
}

int SlotScheduler::initialize(ErrorHandler* errh) {
    if (join_clock(errh) < 0 || find_neighbours(errh) < 0)
        return -1;
    // The sender thread takes cells in the order in which they were made.
    const auto& others = clock().schedulers();
    const auto leading = std::find_if(others.begin(), others.end(),
                                      [](const Clock::Scheduler* s) { return s->lead() > 0s; });
    if (lead_ > 0s && leading != others.end() && (*leading)->lead() != lead_)
        return errh->error("give all SlotSchedulers that have a LEAD the same one");

    start_ = clock().origin() + lead_ + stagger(others.size(), slot_, rate_);
    schedule_.emplace(rate_, slot_, start_, others.size() < kGroup ? 0s : usual_gap(rate_));
    use_rate(rate_);
    clock().add(this);
    return 0;
}

int SlotScheduler::find_neighbours(ErrorHandler* errh) {
    listeners_ = find_listeners(this);
    const Downstream<RateControl> control = find_downstream<RateControl>(this, 0);
    if (control.element && control.input == 0 &&
        (control_ = control.element)->attach_scheduler(errh) < 0)
        return -1;
    const Downstream<CellPlanner> planner = find_downstream<CellPlanner>(this, 0);
    if (!planner.element || planner.input != 0)
        return 0;
    planner_ = planner.element;
    planner_->attach_turns(this);
    sources_ = find_upstream<CellSource>(this);
    if (control_ && control.hops > planner.hops)
        return errh->error(
            "put the CongestionFeedback before the SurelinkESP, or its shim is not encrypted");
    const Downstream<CellSampler> sampler = find_downstream<CellSampler>(this, 0);
    if (sampler.element && sampler.input == 0 && sampler.hops < planner.hops) {
        if (!control_ || control.hops > sampler.hops)
            return errh->error("put a CongestionFeedback, which may be off, before the "
                               "StealthSampler: acks travel in its shim");
        if ((sampler_ = sampler.element)->attach_scheduler(this, rate_, errh) < 0)
            return -1;
    }
    if (overhead_ != 0)
        return errh->error("remove OVERHEAD: the SurelinkESP downstream accounts for its headers");
    if (sources_.size() > 1)
        return errh->error("one SurelinkESP can carry the cells of only one TFCPad");
    for (CellSource* source : sources_)
        source->expect_plans();
    announce_rate();
    const auto size = sources_.empty() ? std::nullopt : std::optional(sources_[0]->fixed_size());
    if (check_way_out(planner.hops, errh) < 0 || (size && check_way_in(errh) < 0))
        return -1;
    return planner_->attach_scheduler(size, control_, sampler_ != nullptr, errh);
}

// From here to the SurelinkESP, past `hops` elements, there must be just our cells, as they are.
int SlotScheduler::check_way_out(int hops, ErrorHandler* errh) {
    Element* from = this;
    for (int hop = 0; hop <= hops; ++hop) {
        const PortOf next = successor(from, 0);
        for (const PortOf& other : feeders(next.element, next.port))
            if (other.element != from)
                return errh->error(
                    "the packets that %s pushes to %s would leave outside the slots; "
                    "send them to the queue before this element",
                    other.element->name().c_str(), next.element->name().c_str());
        if (!sources_.empty() && resizes(next.element))
            return errh->error(kResized, next.element->name().c_str());
        from = next.element;
    }
    return 0;
}

int SlotScheduler::check_way_in(ErrorHandler* errh) {
    for (Element* from = input(0).element(); !cast_to<CellSource>(from);
         from = from->input(0).element()) {
        if (from->ninputs() != 1)
            return errh->error(
                "%s could mix other packets with the cells; move it before the TFCPad",
                from->name().c_str());
        if (resizes(from))
            return errh->error(kResized, from->name().c_str());
    }
    return 0;
}

void SlotScheduler::announce_rate() {
    const Rate goal = capped(capped(rate_, coming_rate_), limit_.floor);
    const Rate lowest = control_ ? control_->lowest_rate(goal) : goal;
    if (planner_ && std::exchange(announced_rate_, lowest) != lowest)
        planner_->set_lowest_rate(lowest);
}

void SlotScheduler::take_state(Element* old, ErrorHandler*) {
    SlotScheduler* before = inherit<SlotScheduler>(old);
    if (!before)
        return;
    slots_ = before->slots_;
    missed_slots_ = before->missed_slots_;
    last_missed_ = before->last_missed_;
    if (slot_ == before->slot_) {
        start_ = before->start_;
        schedule_ = before->schedule_;
    } else {
        start_ = before->next_departure();
        schedule_.emplace(rate_, slot_, start_);
    }
    use_rate(capped(schedule_->rate(), rate_));
    last_size_ = before->last_size_;
    clock().wake(*this);
}

void SlotScheduler::fill_slot() {
    const Time departure = last_departure_ = next_departure();
    if (departure >= request_due_) {
        // The peer's sampler would take longer gaps for silence, so a handshake tells it first.
        const bool unannounced = sampler_ && requested_rate_ < announced_rate_;
        coming_rate_ = unannounced ? requested_rate_ : Rate();
        request_due_ = unannounced ? request_due_ + kRequestGrid : kNever;
        rate_ = unannounced ? rate_ : requested_rate_;
    }
    announce_rate();
    ++slots_;
    while (next_departure() == departure)
        take_turn(departure);
    promise_cutoff();
}

// A limit that rises can bring the next turn forward.
void SlotScheduler::promise_cutoff() {
    if (control_)
        control_->expect_cutoff(std::min(next_departure(), limit_.until) - lead_ - kArrivalGuard);
}

void SlotScheduler::bring_forward(Time event) {
    schedule_->bring_forward(std::max(event + kArrivalGuard + lead_, last_departure_) + 1ns);
    if (control_)
        control_->retract_cutoff(next_departure() - lead_ - kArrivalGuard);
    clock().wake(*this);
}

void SlotScheduler::take_turn(Time departure) {
    const Time cutoff = departure - lead_ - kArrivalGuard;
    CellPlan plan;
    plan.packet_size = last_size_;
    if (planner_)
        plan = planner_->plan(departure, cutoff);
    peer_cap_ = plan.rate_cap;
    const Rate goal = this->goal();
    const Rate rate = control_ ? control_->rate_for(plan, departure, cutoff, goal) : goal;
    if (rate != schedule_->rate() || (control_ && count_ % kCellsPerRttUpdate == 0))
        use_rate(rate);
    if (!plan.carries_data)
        return schedule_->spend(plan.packet_size);
    for (CellSource* source : sources_)
        source->prepare(plan);
    if (sampler_)
        sampler_->prepare(cutoff, rate, goal);
    Packet* packet = input(0).pull();
    if (!packet)
        return schedule_->pass();

    anno::set_time(*packet, departure);
    const size_t size = packet->length() + (control_ && plan.has_shim ? Shim::kSize : 0);
    if (planner_) {
        packet->set_anno_u32(anno::kSpi, plan.spi);
        packet->set_anno_u32(anno::kSequence, planner_->reserve_sequence());
    }
    last_size_ = planner_ ? sealed_size(size) + plan.outer_headers : size + overhead_;
    fitting_size_ = plan.fitting_size ? plan.fitting_size : last_size_;
    cell_overhead_ = last_size_ - packet->length() + kAggfragHeader;
    schedule_->spend(last_size_);
    ++count_;
    output(0).push(packet);
}

void SlotScheduler::skip_until(Time time) {
    if (const uint64_t missed = schedule_->skip_until(time)) {
        missed_slots_ += missed;
        last_missed_ = Clock::now();
    }
}

void SlotScheduler::note_stall(Time since) {
    if (control_)
        control_->note_stall(since);
}

void SlotScheduler::use_rate(Rate rate) {
    schedule_->set_rate(rate);
    for (RateListener* listener : listeners_)
        listener->on_rate(rate, slot_, control_ ? control_->round_trip() : 0s);
}

int SlotScheduler::request_rate(const String& text, ErrorHandler* errh) {
    if (governed_)
        return errh->error(Governed::kRefusal);
    const std::vector<std::string> words = words_of(text);
    const std::optional<Time> not_before = words.size() == 2 ? parse_instant(words[1]) : Time();
    if (!not_before || words.size() > 2)
        return errh->error("expected a rate, and perhaps a time that is at most a minute ahead");
    if (!read_rate("rate", words.empty() ? "?" : words[0].c_str(), requested_rate_, errh))
        return -1;
    const Duration elapsed = std::max({Clock::now() + lead_, *not_before, start_}) - start_;
    request_due_ = start_ + round_up(elapsed, kRequestGrid);
    return 0;
}

void SlotScheduler::add_handlers() {
    expose_counters([this] { slots_ = missed_slots_ = 0; });
    expose("rate", [this] { return requested_rate_; });
    accept("rate",
           [this](const String& text, ErrorHandler* errh) { return request_rate(text, errh); });
    expose("configured_rate", [this] { return configured_rate_; });
    expose("goal_rate", [this] { return goal(); });
    expose("current_rate", [this] { return schedule_ ? schedule_->rate() : rate_; });
    expose("slot", [this] { return slot_; });
    expose("lead", [this] { return lead_; });
    expose("slots", [this] { return slots_; });
    expose("missed_slots", [this] { return missed_slots_; });
    expose("missed_age", [this] { return age_of(last_missed_); });
}

CLICK_ENDDECLS
ELEMENT_REQUIRES(userlevel)
EXPORT_ELEMENT(SlotScheduler)
