#include <click/config.h>

#include "congestionfeedback.hh"

#include "elements/api/randomness.hh"

CLICK_DECLS
using namespace surelink;

int CongestionFeedback::configure(Vector<String>& conf, ErrorHandler* errh) {
    String controller = "delay", min_rate;
    if (Args(own_arguments(conf), this, errh)
                .read_p("CONTROLLER", WordArg(), controller)
                .read("MIN_RATE", min_rate)
                .complete() < 0 ||
        !read_rate("MIN_RATE", min_rate, min_rate_, errh))
        return -1;
    feedback_.emplace(random_number(random_of(this)));
    return set_controller(to_std(controller), errh);
}

int CongestionFeedback::set_controller(const std::string& name, ErrorHandler* errh) {
    if (!controllers().count(name) && name != "off") {
        std::string names;
        for (const auto& entry : controllers())
            names += entry.first + ", ";
        return errh->error("CONTROLLER must be one of %soff", names.c_str());
    }
    if (scheduled_ && (name == "off") == bool(factory_))
        return errh->error("changing to or from off takes a hot swap, since the peer must be told");
    controller_ = name;
    feedback_->set_controller(factory_ = name == "off" ? nullptr : controllers().at(name));
    return 0;
}

int CongestionFeedback::join(PathStack& own, ErrorHandler*) {
    own.feedback = {bool(factory_), min_rate_, {}};
    scheduled_ = own.has(Role::clock);
    sealed_ = own.seals(*this);
    framed_ = own.bytes_above(*this, {}) != 0;
    return 0;
}

int CongestionFeedback::initialize(ErrorHandler* errh) {
    if (PathElement::initialize(errh) < 0)
        return -1;
    if (factory_ && ninputs() < 2)
        return errh->error("a controller needs the peer's reports on input 1; or say off");
    return scheduled_ ? 0
                      : errh->error("connect a SlotScheduler to input 0, with no queue between");
}

void CongestionFeedback::take_state(Element* old, ErrorHandler*) {
    CongestionFeedback* before = inherit<CongestionFeedback>(old);
    if (!before)
        return;
    std::swap(feedback_, before->feedback_);
    numbering_ = before->numbering_;
    if (controller_ != before->controller_)
        feedback_->set_controller(factory_);
}

void CongestionFeedback::prepare(CellPlan& plan) {
    has_shim_ = plan.has_shim;
    if (plan.moved) {
        feedback_->advance_to(plan.cutoff);
        feedback_->restart(plan.departure);
    }
    const RateLimits limits{min_rate_, plan.goal(), plan.packet_size, plan.peer_gap, plan.ecn};
    const Rate rate = feedback_->poll_rate(plan.departure, plan.cutoff, limits);
    plan.rate = has_shim_ ? rate : plan.rate;
    path().feedback.round_trip = feedback_->statistics().rtt.value_or(0s);
}

void CongestionFeedback::on_event(PathStack& own, PathEvent event, Time time) {
    if (event == PathEvent::cutoff)
        feedback_->advance_to(time);
    else if (event == PathEvent::earlier_cutoff)
        feedback_->retract_to(time);
    else if (event == PathEvent::stall)
        feedback_->note_stall(time, own.pace.stall);
}

void CongestionFeedback::on_push(int port, PacketPtr packet) {
    if (port == 0)
        add_shim(std::move(packet));
    else
        remove_shim(std::move(packet));
}

void CongestionFeedback::add_shim(PacketPtr packet) {
    if (has_shim_) {
        // A network header further in would be behind the shim, where the far end cannot find it.
        if (sealed_ && packet->has_network_header() && packet->network_header_offset() > 0)
            packet->pull(packet->network_header_offset());
        WritablePtr cell = grow(std::move(packet), Shim::kSize);
        if (!cell)
            return count_drop(Drop::no_memory);
        feedback_->next_shim(anno::time(*cell)).write(cell->data());
        anno::set_next_header(*cell, kNextHeaderShim);
        packet = std::move(cell);
    }
    ++count_;
    output(0).push(packet.release());
}

void CongestionFeedback::remove_shim(PacketPtr packet) {
    const uint8_t next_header = anno::next_header(*packet);
    if (sealed_ && next_header != kNextHeaderShim)
        return push_if_wanted(1, std::move(packet));
    if (packet->length() < Shim::kSize)
        return count_drop(Drop::truncated);
    const Arrival arrival{Shim::read(packet->data()), anno::arrival(*packet, Clock::recent()),
                          anno::ecn(*packet) == anno::kCe, packet->anno_u8(anno::kOverflows)};
    feedback_->handle_arrival(arrival);
    if (!sealed_) {
        const std::optional<Position> position =
            numbering_.place(arrival.shim.sequence, arrival.time);
        if (!position)
            return count_drop(Drop::late);
        packet->set_anno_u16(anno::kEpoch, position->epoch);
        packet->set_anno_u32(anno::kSequence, position->sequence);
    }
    packet->set_anno_u32(anno::kSent, std::max(arrival.shim.time, 1U));
    packet->pull(Shim::kSize);
    // An AGGFRAG payload starts with its sub-type, 0; an IP packet with its version.
    const unsigned version = packet->length() && !framed_ ? ip::version(bytes_of(*packet)) : 0;
    anno::set_next_header(*packet, version == 4   ? kNextHeaderIpv4
                                   : version == 6 ? kNextHeaderIpv6
                                                  : kNextHeaderAggfrag);
    mark_if_ip(*packet);
    push_if_wanted(1, std::move(packet));
}

void CongestionFeedback::add_handlers() {
    expose_counters([this] { feedback_->reset_counts(); });
    expose("controller", [this] { return controller_; });
    accept_value<String>("controller", [this](const String& name, ErrorHandler* errh) {
        return refuses(errh) ? -1 : set_controller(to_std(name), errh);
    });
    keep_in_swaps();
    make_live("CONTROLLER", "delay", Place::first);
    expose("min_rate", [this] { return min_rate_; });
    accept_value<String>("min_rate", [this](const String& text, ErrorHandler* errh) {
        if (refuses(errh) || !read_rate("min_rate", text, min_rate_, errh))
            return -1;
        path().feedback.min_rate = min_rate_;
        return 0;
    });
    keep_in_swaps();
    make_live("MIN_RATE", "200kbps");
    expose("state", [this] {
        return !has_shim_ ? "unused" : feedback_->has_feedback() ? "following" : "waiting";
    });
    expose("rtt", [this] { return feedback_->statistics().rtt; });
    expose("reported", [this] { return feedback_->statistics().reported; });
    expose("lost", [this] { return std::max<int64_t>(feedback_->statistics().lost, 0); });
    expose("marked", [this] { return feedback_->statistics().marked; });
    expose("carried", [this] { return feedback_->statistics().carried; });
    expose("outages", [this] { return feedback_->statistics().outages; });
}

CLICK_ENDDECLS
ELEMENT_REQUIRES(userlevel)
EXPORT_ELEMENT(CongestionFeedback)
