#include <click/config.h>

#include "congestionfeedback.hh"

#include "elements/common/neighbours.hh"

CLICK_DECLS
using namespace surelink;

void* CongestionFeedback::cast(const char* name) {
    return strcmp(name, RateControl::kName) == 0 ? static_cast<RateControl*>(this)
                                                 : Element::cast(name);
}

int CongestionFeedback::configure(Vector<String>& conf, ErrorHandler* errh) {
    String controller = "delay", min_rate;
    if (Args(conf, this, errh)
                .read_p("CONTROLLER", WordArg(), controller)
                .read("MIN_RATE", min_rate)
                .complete() < 0 ||
        !read_rate("MIN_RATE", min_rate, min_rate_, errh))
        return -1;
    feedback_.emplace(random_number(system_random));
    return set_controller(to_std(controller), errh);
}

int CongestionFeedback::set_controller(const std::string& name, ErrorHandler* errh) {
    if (!controllers().count(name) && name != "off") {
        std::string names;
        for (const auto& entry : controllers())
            names += entry.first + ", ";
        return errh->error("CONTROLLER must be one of %soff", names.c_str());
    }
    if (scheduled_ && (name == "off") == controls())
        return errh->error("changing to or from off takes a hot swap, since the peer must be told");
    controller_ = name;
    feedback_->set_controller(factory_ = name == "off" ? nullptr : controllers().at(name));
    return 0;
}

int CongestionFeedback::attach_scheduler(ErrorHandler* errh) {
    if (std::exchange(scheduled_, true))
        return errh->error("%s already has a SlotScheduler; give each its own", name().c_str());
    return 0;
}

int CongestionFeedback::initialize(ErrorHandler* errh) {
    const Downstream<SaHolder> esp = find_downstream<SaHolder>(this, 0);
    const Downstream<PathSensor> sampler = find_downstream<PathSensor>(this, 0);
    const bool sampled = sampler.element && sampler.hops < esp.hops;
    // Past an encapsulation, a SurelinkESP is just part of someone else's tunnel.
    sealed_ = esp.element && esp.input == 0 && !first_resizer(this, esp.hops);
    if (sealed_ && check_way_back(this, sampled ? sampler.itself : esp.itself, errh) < 0)
        return -1;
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

Rate CongestionFeedback::lowest_rate(Rate goal) const {
    return controls() ? capped(goal, min_rate_) : goal;
}

Rate CongestionFeedback::rate_for(const CellPlan& plan, Time departure, Time cutoff, Rate goal) {
    has_shim_ = plan.has_shim;
    if (plan.moved) {
        feedback_->advance_to(cutoff);
        feedback_->restart(departure);
    }
    const Rate rate = feedback_->poll_rate(
        departure, cutoff, {min_rate_, goal, plan.packet_size, plan.peer_gap, plan.ecn});
    return has_shim_ ? rate : goal;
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
        cell->set_anno_u8(anno::kNextHeader, kNextHeaderShim);
        packet = std::move(cell);
    }
    ++count_;
    output(0).push(packet.release());
}

void CongestionFeedback::remove_shim(PacketPtr packet) {
    const uint8_t next_header = packet->anno_u8(anno::kNextHeader);
    if (sealed_ && next_header != kNextHeaderShim)
        return output(1).push(packet.release());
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
    const unsigned version = packet->length() ? ip::version(bytes_of(*packet)) : 0;
    packet->set_anno_u8(anno::kNextHeader, version == 4   ? kNextHeaderIpv4
                                           : version == 6 ? kNextHeaderIpv6
                                                          : kNextHeaderAggfrag);
    mark_if_ip(*packet);
    output(1).push(packet.release());
}

void CongestionFeedback::add_handlers() {
    expose_counters([this] { feedback_->reset_counts(); });
    expose("controller", [this] { return controller_; });
    accept_value<String>("controller", [this](const String& name, ErrorHandler* errh) {
        return governed ? errh->error(kRefusal) : set_controller(to_std(name), errh);
    });
    expose("min_rate", [this] { return min_rate_; });
    accept_value<String>("min_rate", [this](const String& text, ErrorHandler* errh) {
        if (governed)
            return errh->error(kRefusal);
        return read_rate("min_rate", text, min_rate_, errh) ? 0 : -1;
    });
    expose("state", [this] {
        return !has_shim_ ? "unused" : feedback_->has_feedback() ? "following" : "waiting";
    });
    expose("rtt", [this] { return feedback_->statistics().rtt; });
    expose("reported", [this] { return feedback_->statistics().reported; });
    expose("lost", [this] { return std::max<int64_t>(feedback_->statistics().lost, 0); });
    expose("marked", [this] { return feedback_->statistics().marked; });
    expose("outages", [this] { return feedback_->statistics().outages; });
}

CLICK_ENDDECLS
ELEMENT_REQUIRES(userlevel)
EXPORT_ELEMENT(CongestionFeedback)
