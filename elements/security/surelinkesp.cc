#include <click/config.h>

#include "surelinkesp.hh"

#include "core/congestion/shim.hh"
#include "elements/routing/surelinkrelay.hh"

#include <cerrno>
#include <fcntl.h>

CLICK_DECLS
using namespace surelink;

namespace {

// Of a path without padding.
constexpr Duration kTick = 10ms, kKeepalive = 100ms;

} // namespace

void* SurelinkESP::cast(const char* name) {
    if (strcmp(name, SaHolder::kName) == 0)
        return static_cast<SaHolder*>(this);
    return strcmp(name, CellPlanner::kName) == 0 ? static_cast<CellPlanner*>(this)
                                                 : Element::cast(name);
}

// ---- Setting up ----

int SurelinkESP::configure(Vector<String>& conf, ErrorHandler* errh) {
    String peer, endpoint, psk_file, max_receive_rate, local_address;
    unsigned packet_size = settings_.packet_size;
    Timestamp rekey = to_timestamp(settings_.rekey_after);
    if (Args(conf, this, errh)
                .read("PEER", peer)
                .read("ENDPOINT", endpoint)
                .read("PACKET_SIZE", packet_size)
                .read_status(size_given_)
                .read("PSK_FILE", psk_file)
                .read("PATH", settings_.path)
                .read("DEVICE", device_)
                .read("LOCAL_ADDRESS", local_address)
                .read("PADDING", padding_)
                .read("MAX_RECEIVE_RATE", max_receive_rate)
                .read("ECN", ecn_)
                .read("REKEY", rekey)
                .read("REKEY_CELLS", settings_.rekey_cells)
                .read("KEYLOG", key_log_path_)
                .read("SELF_KEYED", self_keyed_)
                .complete() < 0 ||
        !read_endpoint("ENDPOINT", endpoint, settings_.endpoint, errh) ||
        !read_key_file("PSK_FILE", psk_file, settings_.psk, errh) ||
        !read_rate("MAX_RECEIVE_RATE", max_receive_rate, settings_.max_receive_rate, errh))
        return -1;

    has_peer_ = !peer.empty();
    settings_.packet_size = packet_size;
    settings_.rekey_after = to_duration(rekey);
    if (has_peer_ && !from_base64(text_bytes(peer.c_str()), settings_.peer))
        return errh->error("PEER must be a public key of 44 base64 characters, in quotes");
    if (has_peer_ && self_keyed_)
        return errh->error("give either PEER or SELF_KEYED");
    if (!has_peer_ && (!psk_file.empty() || settings_.max_receive_rate))
        return errh->error("PSK_FILE and MAX_RECEIVE_RATE belong to the handshake: give PEER too");
    if (packet_size < kMinPacketSize || packet_size > kMaxPacketSize || packet_size % kEspAlignment)
        return errh->error("PACKET_SIZE must be a multiple of 4 from 256 to 9000");
    if (settings_.rekey_after < 1s || settings_.rekey_after > 24h)
        return errh->error("REKEY must be from 1s to 86400s");
    if (settings_.rekey_cells < 1000 || settings_.rekey_cells > 1U << 31)
        return errh->error("REKEY_CELLS must be from 1000 to 2147483648");
    if (!local_address.empty() && !(local_address_ = Address::parse(to_std(local_address))))
        return errh->error("LOCAL_ADDRESS must be an IPv4 or IPv6 address");
    if (local_address_ && settings_.endpoint &&
        local_address_->is_v4() != settings_.endpoint->address.is_v4())
        return errh->error("LOCAL_ADDRESS and ENDPOINT must have the same IP version");
    if (!padding_) {
        settings_.options = kOptionUnpadded;
        settings_.lowest_rate = Rate(packet_size * 8 * (1s / kKeepalive));
    }
    return 0;
}

int SurelinkESP::attach_scheduler(std::optional<size_t> cell_size, const RateControl* control,
                                  bool sampled, ErrorHandler* errh) {
    if (std::exchange(scheduled_, true))
        return errh->error("%s already has a SlotScheduler; give each its own", name().c_str());
    if (!padding_)
        return errh->error("%s has PADDING false; remove that, or this element", name().c_str());
    controlled_ = control && control->controls();
    if (control)
        settings_.options = kOptionCanShim | (controlled_ || sampled ? kOptionWantsShim : 0);
    if (has_peer_ && !cell_size)
        return errh->error(
            "put a TFCPad before this element, or the sizes of packets show on the WAN");
    only_cells_ = cell_size.has_value();
    size_t payload_size = cell_size.value_or(0);
    if (payload_size == 0)
        return 0;
    if (settings_.options & kOptionWantsShim)
        payload_size += Shim::kSize;
    const size_t size = sealed_size(payload_size) + remote().overhead();
    if (size_given_ && size != settings_.packet_size)
        return errh->error(
            "the TFCPad's SIZE makes packets of %u bytes, not the PACKET_SIZE of %s; "
            "remove one of the two",
            unsigned(size), name().c_str());
    if (has_peer_ && (size < kMinPacketSize || size > kMaxPacketSize))
        return errh->error(
            "the TFCPad's SIZE makes packets of %u bytes; a handshake needs 256 to 9000",
            unsigned(size));
    settings_.packet_size = size;
    alignment_ = sealed_size(payload_size) - kEspOverhead - payload_size;
    return 0;
}

void SurelinkESP::set_lowest_rate(Rate rate) {
    settings_.lowest_rate = rate;
    if (keying_)
        keying_->reconfigure(settings_, *this);
}

int SurelinkESP::attach_sampler(ErrorHandler* errh) {
    if (std::exchange(sampled_, true))
        return errh->error("%s already has a StealthSampler; give each its own", name().c_str());
    return 0;
}

int SurelinkESP::attach_keys(std::shared_ptr<Gatekeeper> keys, int output, ErrorHandler* errh) {
    if (gatekeeper_)
        return errh->error("%s already has a SurelinkKeys", name().c_str());
    if (has_peer_ && settings_.peer == keys->identity().public_key())
        return errh->error("the PEER of %s is this end's own key; give the other end's",
                           name().c_str());
    if (has_peer_ && !keys->identity().agree(settings_.peer))
        return errh->error("the PEER of %s is not a usable public key", name().c_str());
    gatekeeper_ = std::move(keys);
    keys_output_ = output;
    return 0;
}

void SurelinkESP::replace_keys(std::shared_ptr<Gatekeeper> keys) {
    gatekeeper_ = std::move(keys);
    if (has_peer_)
        keying_ = std::make_unique<Keying>(gatekeeper_, settings_, static_cast<Observer&>(*this));
}

SurelinkESP& SurelinkESP::of(const Keying& keying) {
    return static_cast<SurelinkESP&>(keying.owner());
}

bool SurelinkESP::same_path(const SurelinkESP& other) const {
    return has_peer_ && other.has_peer_ && settings_.peer == other.settings_.peer &&
           settings_.path == other.settings_.path;
}

int SurelinkESP::check_neighbours(ErrorHandler* errh) {
    if (has_peer_ && !gatekeeper_)
        return errh->error("PEER needs a SurelinkKeys before input 1");
    if (has_peer_ && padding_ && !scheduled_)
        return errh->error("PEER needs a SlotScheduler before input 0, with no queue between; "
                           "or PADDING false, which hides neither sizes nor times");
    if (size_given_ && padding_ && !only_cells_)
        return errh->error("PACKET_SIZE needs a TFCPad and then a SlotScheduler before input 0, "
                           "with no queue after them");
    if (ecn_ && !controlled_)
        return errh->error("ECN needs a CongestionFeedback with a controller before input 0");
    if (device_.empty() && !local_address_)
        return 0;
    Origins* socket = find_downstream<Origins>(this, 0).element;
    if (!socket)
        return errh->error("DEVICE and LOCAL_ADDRESS need a SurelinkSocket after output 0");
    origin_ = socket->name_origin(to_std(device_), local_address_);
    return origin_ ? 0 : errh->error("a socket can have 128 DEVICEs and LOCAL_ADDRESSes; add one");
}

int SurelinkESP::initialize(ErrorHandler* errh) {
    if (check_neighbours(errh) < 0)
        return -1;
    if (has_peer_ && !padding_) {
        if (join_clock(errh) < 0)
            return -1;
        clock().add(this);
        clock().wake_by(next_tick_ = clock().origin());
    }
    if (!key_log_path_.empty()) {
        key_log_ = Descriptor(
            ::open(key_log_path_.c_str(),
                   O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0600));
        if (!key_log_)
            return errh->error("KEYLOG %s: %s", key_log_path_.c_str(), strerror(errno));
    }
    replace_keys(gatekeeper_);
    if (self_keyed_) {
        Key random;
        system_random(random);
        const SaKeys keys = SaKeys::derive(kFirstSpi, random);
        installed_.install_outbound(keys, system_random);
        installed_.install_inbound(keys);
        log_key(keys, remote());
    }
    return 0;
}

// The keys move rather than being copied, so no nonce can be used by both graphs.
void SurelinkESP::take_state(Element* old, ErrorHandler*) {
    SurelinkESP* before = inherit<SurelinkESP>(old);
    if (!before)
        return;
    opened_ = before->opened_;
    epoch_ = before->epoch_;
    if (keying_ && before->keying_ && before->keying_->compatible(*gatekeeper_, settings_)) {
        keying_ = std::move(before->keying_);
        keying_->reconfigure(settings_, *this);
    } else if (!has_peer_ && !self_keyed_ && !before->self_keyed_) {
        installed_ = std::exchange(before->installed_, {});
    }
    before->keying_.reset();
    before->next_tick_ = kNever;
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
        turn = keying_->poll_turn(departure, cutoff);
        if (const Hello* hello = keying_->peer_hello())
            plan.rate_cap = hello->max_receive_rate;
    } else if ((turn.sa = installed_.outbound())) {
        turn.to = remote();
        turn.cells_left = turn.sa->left();
    }
    if (turn.message)
        send_message(*turn.message, departure);

    plan.packet_size = settings_.packet_size;
    plan.peer_gap = peer_gap();
    plan.has_shim = has_shim();
    plan.carries_data = turn.sa != nullptr;
    if (turn.sa) {
        plan.outer_headers = turn.to.overhead();
        plan.payload_size = plan.packet_size - plan.outer_headers - kEspOverhead - alignment_ -
                            (plan.has_shim ? Shim::kSize : 0);
        plan.spi = turn.sa->keys().spi;
        plan.cells_left = turn.cells_left;
    }
    return plan;
}

uint32_t SurelinkESP::reserve_sequence() {
    OutboundSa* sa = outbound();
    return sa ? sa->reserve() : 0;
}

void SurelinkESP::on_deadline(Time now) {
    next_tick_ = now + kTick;
    const Turn turn = keying_->poll_turn(now, now);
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
    if (only_cells_ && sealed_size(payload) + remote().overhead() != settings_.packet_size)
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
    address(*sealed, remote());
    ++count_;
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
    if (opened.rejection)
        return count_drop(*opened.rejection);

    ++opened_;
    const Time arrival = anno::arrival(*cell, Clock::now());
    receive_meter_.add(cell->length() + remote().overhead(), arrival);
    if (keying_)
        keying_->handle_authentic_cell(*sa, arrival);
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
    cell->set_anno_u32(anno::kSpi, spi);
    cell->set_anno_u32(anno::kSequence, opened.sequence);
    cell->set_anno_u16(anno::kEpoch, sa->epoch);
    cell->set_anno_u8(anno::kNextHeader, opened.next_header);
    output(1).push(cell.release());
}

// ---- Keys from and to the outside ----

int SurelinkESP::install(const String& text, bool outbound, ErrorHandler* errh) {
    if (has_peer_)
        return errh->error("this path gets its keys from handshakes; remove PEER to install them");
    const auto keys =
        SaKeys::parse({reinterpret_cast<const uint8_t*>(text.data()), size_t(text.length())});
    if (!keys)
        return errh->error(
            "expected an SPI from 256 up, and 72 hexadecimal digits of key and salt");
    if (!(outbound ? installed_.install_outbound(*keys, system_random)
                   : installed_.install_inbound(*keys)))
        return errh->error("that SPI is in use; a new SA needs a new SPI and a new key");
    log_key(*keys, remote());
    return 0;
}

void SurelinkESP::on_session(const SaKeys& out, const SaKeys& in, const Endpoint& remote) {
    log_key(out, remote);
    log_key(in, remote);
}

void SurelinkESP::log_key(const SaKeys& keys, const Endpoint& remote) {
    if (!key_log_)
        return;
    const std::string line = keys.log_line(remote.port != 0 && !remote.address.is_v4());
    if (write(key_log_.get(), line.data(), line.size()) < 0)
        click_chatter("%s: KEYLOG: %s", name().c_str(), strerror(errno));
}

// ---- Handlers ----

const char* SurelinkESP::state() const {
    if (!keying_)
        return installed_.complete() ? "keyed" : "unkeyed";
    constexpr const char* kNames[] = {"listening", "connecting", "up", "silent"};
    return kNames[static_cast<int>(keying_->state())];
}

void SurelinkESP::add_handlers() {
    expose_counters([this] { opened_ = 0; });
    expose("opened", [this] { return opened_; });
    expose("receive_rate", [this] { return receive_meter_.rate(Clock::now()); });
    expose("state", [this] { return state(); });
    expose("peer", [this] { return has_peer_ ? to_base64(settings_.peer) : ""; });
    expose("path", [this] { return settings_.path; });
    expose("packet_size", [this] { return settings_.packet_size; });
    expose("device", [this] { return to_std(device_); });
    expose("local_address", [this] { return local_address_ ? local_address_->text() : ""; });
    expose("relayed",
           [this] { return find_downstream<SurelinkRelay>(this, 0).element != nullptr; });
    expose("padding", [this] { return padding_; });
    expose("endpoint", [this] { return remote().text(); });
    expose("spi_out", [this] { return outbound() ? outbound()->keys().spi : 0; });
    expose("key_logging", [this] { return bool(key_log_); });
    accept("install_out",
           [this](const String& text, ErrorHandler* errh) { return install(text, true, errh); });
    accept("install_in",
           [this](const String& text, ErrorHandler* errh) { return install(text, false, errh); });
    add_keying_handlers();
}

void SurelinkESP::add_keying_handlers() {
    const auto statistics = [this] { return keying_ ? keying_->statistics() : KeyingStatistics(); };
    expose("handshakes", [=] { return statistics().handshakes; });
    expose("initiations_sent", [=] { return statistics().initiations_sent; });
    expose("initiations_received", [=] { return statistics().initiations_received; });
    expose("responses_sent", [=] { return statistics().responses_sent; });
    expose("responses_received", [=] { return statistics().responses_received; });
    expose("handshake_age", [=] { return age_of(statistics().last_handshake); });
    expose("initiation_age", [=] { return age_of(statistics().last_initiation); });
    expose("cell_age", [=] { return age_of(statistics().last_cell); });
    expose("peer_rate", [this] {
        const Hello* hello = keying_ ? keying_->peer_hello() : nullptr;
        return hello ? std::optional(capped(hello->lowest_rate, settings_.max_receive_rate))
                     : std::nullopt;
    });
    expose("peer_padding", [this] {
        const Hello* hello = keying_ ? keying_->peer_hello() : nullptr;
        return hello ? std::optional(!(hello->options & kOptionUnpadded)) : std::nullopt;
    });
    expose("handshake_rtt", [=] { return statistics().round_trip; });
    const auto rekey = [this](const String&, ErrorHandler* errh) {
        if (!keying_)
            return errh->error("only a path with a PEER can rekey");
        keying_->request_rekey();
        return 0;
    };
    accept("rekey", rekey, Handler::f_button);
}

CLICK_ENDDECLS
ELEMENT_REQUIRES(userlevel)
EXPORT_ELEMENT(SurelinkESP)
