#include <click/config.h>

#include "surelinkesp.hh"

#include "core/congestion/shim.hh"

CLICK_DECLS
using namespace surelink;

void* SurelinkESP::cast(const char* name) {
    if (strcmp(name, SaHolder::kName) == 0)
        return static_cast<SaHolder*>(this);
    return strcmp(name, CellPlanner::kName) == 0 ? static_cast<CellPlanner*>(this)
                                                 : Element::cast(name);
}

// ---- Turns ----

OutboundSa* SurelinkESP::outbound() {
    return halted_ ? nullptr : keying_ ? keying_->outbound() : installed_.outbound();
}

InboundSa* SurelinkESP::inbound(uint32_t spi) {
    return keying_ ? keying_->inbound(spi) : installed_.inbound(spi);
}

Endpoint SurelinkESP::remote() const {
    return (keying_ ? keying_->remote() : settings_.endpoint).value_or(Endpoint());
}

// Until a handshake says otherwise, and for installed SAs, our own wish decides.
bool SurelinkESP::has_shim() const {
    const Hello* hello = keying_ ? keying_->peer_hello() : nullptr;
    const uint16_t ours = settings_.options, theirs = hello ? hello->options : ours;
    return (ours & theirs & kOptionCanShim) && ((ours | theirs) & kOptionWantsShim);
}

void SurelinkESP::address(Packet& packet, Endpoint to, bool own_way) const {
    if (origin_ && own_way)
        to.local = origin_;
    anno::set_endpoint(packet, to, anno::kTo);
    anno::set_ecn(packet, ecn_ && has_shim() ? anno::kEct : 0);
}

CellPlan SurelinkESP::plan(Time departure, Time cutoff) {
    Turn turn;
    CellPlan plan;
    if (keying_) {
        turn = poll_turn(departure, cutoff);
        if (const Hello* hello = keying_->peer_hello()) {
            plan.rate_cap = hello->max_receive_rate;
            plan.shuffle_window = shuffle_window(hello->options);
        }
    } else if ((turn.sa = installed_.outbound())) {
        turn.to = remote();
        turn.cells_left = turn.sa->left();
        plan.shuffle_window = loss_window_;
        if (const size_t limit = settings_.size_limit; turn.sa->used() % loss_window_ == 0)
            installed_size_ = std::min(settings_.packet_size, limit ? limit : kMaxPacketSize);
    }
    if (turn.message)
        send_message(*turn.message, departure);

    plan.packet_size = packet_size();
    plan.fitting_size = fitting_size();
    plan.moved = turn.moved;
    plan.ecn = ecn_;
    plan.peer_gap = peer_gap();
    plan.has_shim = has_shim();
    plan.carries_data = turn.sa != nullptr;
    if (turn.sa) {
        plan.outer_headers = turn.to.overhead();
        plan.payload_size = plan.packet_size - plan.outer_headers - kEspOverhead - alignment_ -
                            (plan.has_shim ? Shim::kSize : 0);
        plan.spi = turn.sa->keys().spi;
        plan.cells_left = turn.cells_left;
        plan.sequence = turn.sa->used() + 1;
    }
    return plan;
}

uint32_t SurelinkESP::reserve_sequence() {
    OutboundSa* sa = outbound();
    return sa ? sa->reserve() : 0;
}

void SurelinkESP::on_deadline(Time now) {
    next_tick_ = now + kTick;
    const Turn turn = poll_turn(now, now);
    if (turn.message)
        return send_message(*turn.message, now);
    halted_ = !turn.sa;
    if (!halted_ && next_tick_ - last_sealed_ >= kKeepalive)
        if (WritablePtr dummy = make_packet(0))
            seal(std::move(dummy), kNextHeaderNone);
}

void SurelinkESP::send_message(const Message& message, Time departure) {
    WritablePtr packet = copy_packet(message.bytes);
    if (!packet)
        return count_drop(Drop::no_memory);
    anno::set_time(*packet, departure);
    wire_meter_.add_sent(2 * (packet->length() + message.to.overhead())); // and the peer's match
    // A cookie may be for any path, so it goes back the way that its initiation came.
    address(*packet, message.to, message_type(message.bytes) != MessageType::cookie);
    output(0).push(packet.release());
}

// ---- For the sampler ----

const Key* SurelinkESP::probe_key(uint32_t spi, bool is_outbound) {
    if (is_outbound)
        return outbound() && outbound()->keys().spi == spi ? &outbound()->keys().probe_key
                                                           : nullptr;
    const InboundSa* sa = inbound(spi);
    return sa ? &sa->keys().probe_key : nullptr;
}

Duration SurelinkESP::peer_gap() const {
    return keying_ ? keying_->peer_gap() : 0s;
}

bool SurelinkESP::number(Packet& packet) {
    const uint32_t sequence = reserve_sequence();
    packet.set_anno_u32(anno::kSpi, sequence ? outbound()->keys().spi : 0);
    packet.set_anno_u32(anno::kSequence, sequence);
    return sequence != 0;
}

// ---- Packets ----

void SurelinkESP::on_push(int port, PacketPtr packet) {
    if (port == 0)
        seal(std::move(packet));
    else
        open(std::move(packet));
}

void SurelinkESP::seal(PacketPtr packet) {
    uint8_t next_header = packet->anno_u8(anno::kNextHeader);
    const bool trailed =
        sampled_ && (next_header == kNextHeaderIpv4 || next_header == kNextHeaderIpv6);
    // A cell that a stock element has put into an IP packet still has its annotation.
    const bool is_cell = next_header == kNextHeaderAggfrag || next_header == kNextHeaderShim;
    if (packet->has_network_header() || !(is_cell || trailed)) {
        if (const Rejection rejection = cut_to_ip(*packet))
            return count_drop(*rejection);
        next_header = next_header_for(bytes_of(*packet));
    }
    seal(std::move(packet), next_header);
}

void SurelinkESP::seal(PacketPtr packet, uint8_t next_header) {
    OutboundSa* sa = outbound();
    if (!sa)
        return count_drop(Drop::no_key);
    last_sealed_ = next_tick_; // to within a tick, without reading the clock
    const size_t payload = packet->length();
    const Endpoint to = remote();
    if (only_cells_ && sealed_size(payload) + to.overhead() != packet_size())
        return count_drop(Drop::bad_length);
    const bool reserved = packet->anno_u32(anno::kSpi) == sa->keys().spi;
    const uint32_t sequence = reserved ? packet->anno_u32(anno::kSequence) : 0;

    WritablePtr sealed =
        grow(std::move(packet), kEspHeader, sealed_size(payload) - kEspHeader - payload);
    if (!sealed)
        return count_drop(Drop::no_memory);
    if (!sa->seal(writable_bytes_of(*sealed), payload, next_header, sequence))
        return count_drop(Drop::no_key);
    anno::clear(*sealed);
    address(*sealed, to);
    ++count_;
    wire_meter_.add_sent(sealed->length() + to.overhead());
    output(0).push(sealed.release());
}

void SurelinkESP::open(PacketPtr packet) {
    if (const Rejection rejection = check_esp_size(bytes_of(*packet)))
        return count_drop(*rejection);
    const uint32_t spi = load32(packet->data());
    InboundSa* sa = inbound(spi);
    if (!sa)
        return count_drop(Drop::unknown_spi);
    WritablePtr cell(packet.release()->uniqueify());
    if (!cell)
        return count_drop(Drop::no_memory);
    const Opened opened = sa->open(writable_bytes_of(*cell));
    const Endpoint source = anno::endpoint(*cell, anno::kFrom);
    const Time arrival = anno::arrival(*cell, Clock::recent());
    if (keying_ && opened.rejection == Drop::replayed)
        keying_->handle_copy(*sa, load32(cell->data() + 4), source, arrival);
    if (opened.rejection)
        return count_drop(*opened.rejection);

    ++opened_;
    const size_t size = cell->length() + remote().overhead();
    receive_meter_.add(size, arrival);
    // Missing cells count too: our own socket may have dropped them, under load from the LAN.
    if (opened.sequence > sa->metered)
        wire_meter_.add_received(
            size * (opened.sequence - std::exchange(sa->metered, opened.sequence)), arrival);
    if (keying_)
        keying_->handle_authentic_cell(*sa, arrival, opened.sequence, source, cell->length());
    if (sa->epoch == 0)
        sa->epoch = epoch_ = epoch_ % UINT16_MAX + 1;
    if (opened.next_header == kNextHeaderNone)
        return count_drop(Drop::dummy);

    cell->pull(kEspHeader);
    cell->take(cell->length() - opened.payload);
    cell->clear_network_header();
    anno::clear_destination(*cell); // or a SurelinkSocket would take it for ciphertext
    if (!sampled_ &&
        (opened.next_header == kNextHeaderIpv4 || opened.next_header == kNextHeaderIpv6)) {
        if (const Rejection rejection = cut_to_ip(*cell))
            return count_drop(*rejection);
        mark_ip_header(*cell);
    }
    const uint8_t role = cell->anno_u8(anno::kRole) & ~anno::kShuffled;
    cell->set_anno_u8(anno::kRole, role | (loss_window_ > 1 ? anno::kShuffled : 0));
    cell->set_anno_u32(anno::kSent, 0);
    cell->set_anno_u32(anno::kSpi, spi);
    cell->set_anno_u32(anno::kSequence, opened.sequence);
    cell->set_anno_u16(anno::kEpoch, sa->epoch);
    cell->set_anno_u8(anno::kNextHeader, opened.next_header);
    output(1).push(cell.release());
}

CLICK_ENDDECLS
ELEMENT_REQUIRES(userlevel)
EXPORT_ELEMENT(SurelinkESP)
