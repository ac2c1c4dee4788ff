#include <click/config.h>

#include "surelinkesp.hh"

#include "core/congestion/shim.hh"

#include <cerrno>
#include <fcntl.h>

CLICK_DECLS
using namespace surelink;

void* SurelinkESP::cast(const char* name) {
    return strcmp(name, CellPlanner::kName) == 0 ? static_cast<CellPlanner*>(this)
                                                 : Element::cast(name);
}

// ---- Setting up ----

int SurelinkESP::configure(Vector<String>& conf, ErrorHandler* errh) {
    String peer, endpoint, psk_file, max_receive_rate;
    unsigned packet_size = settings_.packet_size;
    Timestamp rekey = to_timestamp(settings_.rekey_after);
    if (Args(conf, this, errh)
                .read("PEER", peer)
                .read("ENDPOINT", endpoint)
                .read("PACKET_SIZE", packet_size)
                .read_status(size_given_)
                .read("PSK_FILE", psk_file)
                .read("PATH", settings_.path)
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
    return 0;
}

int SurelinkESP::attach_scheduler(size_t payload_size, const RateControl* control,
                                  ErrorHandler* errh) {
    if (std::exchange(scheduled_, true))
        return errh->error("%s already has a SlotScheduler; give each its own", name().c_str());
    if (control)
        settings_.options = kOptionCanShim | (control->controls() ? kOptionWantsShim : 0);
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

int SurelinkESP::initialize(ErrorHandler* errh) {
    if (has_peer_ && !gatekeeper_)
        return errh->error("PEER needs a SurelinkKeys before input 1");
    if (has_peer_ && !scheduled_)
        return errh->error("PEER needs a SlotScheduler before input 0, with no queue between");
    if (ecn_ && !(settings_.options & kOptionWantsShim))
        return errh->error("ECN needs a CongestionFeedback with a controller before input 0");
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
}

// ---- Turns ----

OutboundSa* SurelinkESP::outbound() {
    return keying_ ? keying_->outbound() : installed_.outbound();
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

void SurelinkESP::address(Packet& packet, const Endpoint& to) const {
    anno::set_endpoint(packet, to, anno::kTo);
    anno::set_ecn(packet, ecn_ && has_shim() ? anno::kEct : 0);
}

CellPlan SurelinkESP::plan(Time departure, Time cutoff) {
    Turn turn;
    CellPlan plan;
    if (keying_) {
        turn = keying_->poll_turn(departure, cutoff);
        if (const Hello* hello = keying_->peer_hello()) {
            plan.rate_cap = hello->max_receive_rate;
            plan.peer_gap = keying_->peer_gap();
        }
    } else if ((turn.sa = installed_.outbound())) {
        turn.to = remote();
        turn.cells_left = turn.sa->left();
    }
    if (turn.message)
        send_message(*turn.message, departure);

    plan.packet_size = settings_.packet_size;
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

void SurelinkESP::send_message(const Message& message, Time departure) {
    WritablePtr packet = copy_packet(message.bytes);
    if (!packet)
        return count_drop(Drop::no_memory);
    anno::set_time(*packet, departure);
    address(*packet, message.to);
    output(0).push(packet.release());
}

// ---- Packets ----

void SurelinkESP::push(int port, Packet* packet) {
    if (port == 0)
        seal(PacketPtr(packet));
    else
        open(PacketPtr(packet));
}

void SurelinkESP::seal(PacketPtr packet) {
    OutboundSa* sa = outbound();
    if (!sa)
        return count_drop(Drop::no_key);
    uint8_t next_header = packet->anno_u8(anno::kNextHeader);
    if (next_header != kNextHeaderAggfrag && next_header != kNextHeaderShim) {
        ByteView inner;
        if (const Rejection rejection = find_ip(*packet, inner))
            return count_drop(*rejection);
        next_header = ip::version(inner) == 4 ? kNextHeaderIpv4 : kNextHeaderIpv6;
        packet->pull(inner.data() - packet->data());
        packet->take(packet->length() - inner.size());
    }
    const size_t payload = packet->length();
    const bool reserved = packet->anno_u32(anno::kSpi) == sa->keys().spi;
    const uint32_t sequence = reserved ? packet->anno_u32(anno::kSequence) : 0;

    WritablePacket* grown = packet.release()->push(kEspHeader);
    WritablePtr sealed(grown ? grown->put(sealed_size(payload) - kEspHeader - payload) : nullptr);
    if (!sealed)
        return count_drop(Drop::no_memory);
    if (!sa->seal(writable_bytes_of(*sealed), payload, next_header, sequence))
        return count_drop(Drop::no_key);
    sealed->clear_network_header();
    address(*sealed, remote());
    ++count_;
    output(0).push(sealed.release());
}

void SurelinkESP::open(PacketPtr packet) {
    if (const Rejection rejection = check_esp_size(bytes_of(*packet)))
        return count_drop(*rejection);
    const uint32_t spi = load32(packet->data());
    InboundSa* sa = keying_ ? keying_->inbound(spi) : installed_.inbound(spi);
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
