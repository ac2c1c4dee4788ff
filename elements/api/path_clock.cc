#include <click/config.h>

#include "elements/api/path_clock.hh"

namespace surelink {
namespace {

constexpr Duration kRequestGrid = 1s;

} // namespace

int PathClock::set_pace(const String& rate, Duration slot, Duration lead, ErrorHandler* errh,
                        size_t overhead) {
    if (!read_rate("RATE", rate, requested_, errh))
        return -1;
    configured_ = {requested_, requested_, Rate(), slot, lead, overhead, requested_};
    if (!requested_)
        return errh->error("give a RATE, such as 10Mbps");
    if (slot < 50us || slot > 1s)
        return errh->error("SLOT must be from 50us to 1s");
    if (lead < 0s || lead > 500ms)
        return errh->error("LEAD must be from 0 to 500ms");
    return overhead > UINT16_MAX ? errh->error("OVERHEAD must be at most 65535 bytes") : 0;
}

int PathClock::join(PathStack& own, ErrorHandler* errh) {
    own.pace = configured_;
    if (configured_.overhead != 0 && own.has(Role::seal))
        return errh->error("remove OVERHEAD: the SurelinkESP downstream accounts for its headers");
    return 0;
}

int PathClock::initialize(ErrorHandler* errh) {
    if (join_clock(errh) < 0 || PathElement::initialize(errh) < 0)
        return -1;
    // The sender thread takes cells in the order in which they were made.
    const auto& others = clock().schedulers();
    const auto leading = std::find_if(others.begin(), others.end(),
                                      [](const Clock::Scheduler* s) { return s->lead() > 0s; });
    if (lead() > 0s && leading != others.end() && (*leading)->lead() != lead())
        return errh->error("give all SlotSchedulers that have a LEAD the same one");
    start(start_ = clock().origin() + lead());
    path().tell(PathEvent::rate);
    clock().add(this);
    return 0;
}

void PathClock::take_state(Element* old, ErrorHandler*) {
    if (PathClock* before = inherit<PathClock>(old)) {
        slots_ = before->slots_;
        missed_slots_ = before->missed_slots_;
        last_missed_ = before->last_missed_;
        if (configured_.top == before->configured_.top && !path().governed) { // what was written
            requested_ = before->requested_;
            request_due_ = before->request_due_;
            path().pace.asked = before->path().pace.asked;
            path().pace.coming = before->path().pace.coming;
        }
        path().resume(before->path());
    }
}

void PathClock::fill_slot() {
    const Time departure = next_departure();
    if (PathStack::Pace& pace = path().pace; departure >= request_due_) {
        // The peer's sampler would take longer gaps for silence, so a handshake tells it first.
        const bool unannounced = path().has(Role::sampler) && path().has(Role::seal) &&
                                 requested_ < path().lowest_rate();
        pace.coming = unannounced ? requested_ : Rate();
        pace.asked = unannounced ? pace.asked : requested_;
        request_due_ = unannounced ? request_due_ + kRequestGrid : kNever;
    }
    ++slots_;
    on_departure(departure);
    promise_cutoff();
}

size_t PathClock::take_turn(Time departure) {
    const CellPlan plan = path().plan(departure);
    if (!plan.carries_data) {
        path().use_turn(plan);
        return plan.packet_size;
    }
    Packet* packet = input(0).pull();
    if (!packet)
        return 0;
    const size_t size = path().dispatch(*packet, plan);
    ++count_;
    output(0).push(packet);
    return std::max<size_t>(size, 1);
}

// A limit that rises can bring the next turn forward.
void PathClock::promise_cutoff() {
    path().tell(PathEvent::cutoff,
                path().cutoff_for(std::min(next_departure(), path().limit.until)));
}

void PathClock::on_event(PathStack& own, PathEvent event, Time) {
    if (event == PathEvent::urgent)
        own.tell(PathEvent::earlier_cutoff, own.cutoff_for(next_departure()));
    else if (event == PathEvent::limit)
        promise_cutoff();
    else
        return;
    clock().wake(*this);
}

void PathClock::note_stall(Time since) {
    path().pace.stall = clock().last_stall();
    path().tell(PathEvent::stall, since);
}

void PathClock::skip_until(Time time) {
    if (const uint64_t missed = give_up_until(time)) {
        missed_slots_ += missed;
        last_missed_ = Clock::now();
    }
}

int PathClock::request_rate(const String& text, ErrorHandler* errh) {
    if (refuses(errh))
        return -1;
    const std::vector<std::string> words = words_of(text);
    const std::optional<Time> not_before = words.size() == 2 ? parse_instant(words[1]) : Time();
    if (!not_before || words.size() > 2)
        return errh->error("expected a rate, and perhaps a time that is at most a minute ahead");
    if (!read_rate("rate", words.empty() ? "?" : words[0].c_str(), requested_, errh))
        return -1;
    const Duration elapsed = std::max({Clock::now() + lead(), *not_before, start_}) - start_;
    request_due_ = start_ + round_up(elapsed, kRequestGrid);
    return 0;
}

void PathClock::add_handlers() {
    expose_counters([this] { slots_ = missed_slots_ = 0; });
    expose("rate", [this] { return requested_; });
    accept("rate",
           [this](const String& text, ErrorHandler* errh) { return request_rate(text, errh); });
    expose("configured_rate", [this] { return configured_.top; });
    expose("goal_rate", [this] { return path().goal(); });
    expose("current_rate", [this] { return rate(); });
    expose("slot", [this] { return slot(); });
    expose("lead", [this] { return lead(); });
    expose("slots", [this] { return slots_; });
    expose("missed_slots", [this] { return missed_slots_; });
    expose("missed_age", [this] { return age_of(last_missed_); });
}

} // namespace surelink
