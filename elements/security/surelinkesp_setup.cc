// SurelinkESP's arguments, its place in its path, and its hot swap.
#include <click/config.h>

#include "surelinkesp.hh"

#include "core/crypto/availability.hh"
#include "core/shaping/shuffle.hh"
#include "elements/api/randomness.hh"
#include "elements/runtime/attachment.hh"

#include <cerrno>

CLICK_DECLS
using namespace surelink;

namespace {

struct SourcesChecked {
    bool done = false;
};

// FastClick's FromDPDKDevice leaves the annotations of a buffer's last packet in it. We would take
// them for the peer's address, and so the LAN could change the size of cells.
void warn_of_stale_annotations(Router* router, ErrorHandler* errh) {
    if (std::exchange(attachment<SourcesChecked>(router).done, true))
        return;
    for (int i = 0; i < router->nelements(); ++i) {
        Element* source = router->element(i);
        if (!source->cast("FromDPDKDevice"))
            continue;
        Vector<String> conf;
        cp_argvec(source->configuration(), conf);
        bool clear = false;
        Args(conf, source, ErrorHandler::silent_handler()).read("CLEAR", clear).consume();
        if (!clear)
            errh->warning("give %s the argument CLEAR true, or LAN traffic can show on the WAN",
                          source->name().c_str());
    }
}

} // namespace

void* SurelinkESP::cast(const char* name) {
    return way_in_only_ && strcmp(name, kWayInOnly) == 0 ? this : PathElement::cast(name);
}

int SurelinkESP::configure(Vector<String>& conf, ErrorHandler* errh) {
    if (const std::string missing = missing_algorithms(false); !missing.empty())
        return errh->error("%s", missing.c_str());
    String peer, endpoint, psk_file, max_receive_rate, local_address, key_log, post_quantum = "on";
    String second_psk_file;
    unsigned packet_size = configured_.packet_size;
    unsigned min_packet_size = configured_.min_packet_size, loss_window = 0;
    Timestamp rekey = to_timestamp(configured_.rekey_after);
    Timestamp mtu_interval = to_timestamp(configured_.mtu_interval);
    if (Args(own_arguments(conf), this, errh)
                .read("PEER", peer)
                .read("ENDPOINT", endpoint)
                .read("ENDPOINT_FILE", route_.file)
                .read("PACKET_SIZE", packet_size)
                .read_status(size_given_)
                .read("MIN_PACKET_SIZE", min_packet_size)
                .read("MTU_INTERVAL", mtu_interval)
                .read("LOSS_WINDOW", loss_window)
                .read("PSK_FILE", psk_file)
                .read("SECOND_PSK_FILE", second_psk_file)
                .read("PATH", configured_.path)
                .read("DEVICE", device_)
                .read("LOCAL_ADDRESS", local_address)
                .read("PADDING", padding_)
                .read("MAX_RECEIVE_RATE", max_receive_rate)
                .read("ECN", ecn_)
                .read("REKEY", rekey)
                .read("REKEY_CELLS", configured_.rekey_cells)
                .read("KEYLOG", key_log)
                .read("SELF_KEYED", self_keyed_)
                .read("POST_QUANTUM", WordArg(), post_quantum)
                .read("INBOUND", way_in_only_)
                .complete() < 0 ||
        read_peer(peer, psk_file, second_psk_file, errh) < 0 ||
        !read_rate("MAX_RECEIVE_RATE", max_receive_rate, configured_.max_receive_rate, errh))
        return -1;

    const bool has_peer = configured_.has_peer = !peer.empty();
    if (!PeerRoute::set_endpoints(endpoint, configured_))
        return errh->error("ENDPOINT must look like 192.0.2.1:4500 or [2001:db8::1]:4500");
    if (!has_peer && (!configured_.fallbacks.empty() || !route_.file.empty()))
        return errh->error("a second ENDPOINT, and ENDPOINT_FILE, need a PEER");
    configured_.looked_up = !route_.file.empty();
    route_.read_file(configured_);
    configured_.packet_size = packet_size;
    configured_.rekey_after = to_duration(rekey);
    configured_.min_packet_size = padding_ ? min_packet_size : kMaxPacketSize;
    configured_.mtu_interval = to_duration(mtu_interval);
    configured_.options = option_for_shuffle(loss_window) | (loss_window ? kOptionWantsReserve : 0);
    loss_window_ = shuffle_window(configured_.options);
    if (way_in_only_ && (ninputs() > 1 || noutputs() > 1 || has_peer || self_keyed_))
        return errh->error(
            "INBOUND takes one input and one output, and neither PEER nor SELF_KEYED");
    configured_.requires_kem = post_quantum == "required";
    configured_.kem = post_quantum == "off" || !has_peer ? nullptr : ml_kem_768();
    if (!(post_quantum == "on" || post_quantum == "off" || configured_.requires_kem))
        return errh->error("POST_QUANTUM must be on, required or off");
    if (configured_.requires_kem && !configured_.kem)
        return errh->error("POST_QUANTUM required needs a PEER, and OpenSSL 3.5 or later");
    if (has_peer && self_keyed_)
        return errh->error("give either PEER or SELF_KEYED");
    if (!has_peer && (!psk_file.empty() || configured_.max_receive_rate))
        return errh->error("PSK_FILE and MAX_RECEIVE_RATE belong to the handshake: give PEER too");
    for (const unsigned size : {packet_size, min_packet_size})
        if (size < kMinPacketSize || size > kMaxPacketSize || size % kEspAlignment)
            return errh->error("%sPACKET_SIZE must be a multiple of 4 from 256 to 9000",
                               size == packet_size ? "" : "MIN_");
    if (configured_.mtu_interval < 1s || configured_.mtu_interval > 24h)
        return errh->error("MTU_INTERVAL must be from 1s to 86400s");
    if (loss_window && (loss_window < kSmallestShuffle || loss_window != loss_window_))
        return errh->error("LOSS_WINDOW must be 0, or a power of two from 4 to 128");
    if (configured_.rekey_after < 1s || configured_.rekey_after > 24h)
        return errh->error("REKEY must be from 1s to 86400s");
    if (configured_.rekey_cells < 1000 || configured_.rekey_cells > 1U << 31)
        return errh->error("REKEY_CELLS must be from 1000 to 2147483648");
    if (!local_address.empty() && !(local_address_ = Address::parse(to_std(local_address))))
        return errh->error("LOCAL_ADDRESS must be an IPv4 or IPv6 address");
    if (local_address_ && configured_.endpoint &&
        local_address_->is_v4() != configured_.endpoint->address.is_v4())
        return errh->error("LOCAL_ADDRESS and ENDPOINT must have the same IP version");
    if (!padding_) {
        configured_.options = kOptionUnpadded;
        configured_.lowest_rate = Rate(packet_size * 8 * (1s / kKeepalive));
    }
    if (!key_log.empty() && !key_log_.open(key_log.c_str()))
        return errh->error("KEYLOG %s: %s", key_log.c_str(), strerror(errno));
    // An element before input 1 may give it another key exchange.
    control_ =
        std::make_unique<PathControl>(configured_, static_cast<Observer&>(*this), random_of(this));
    control_->exchange = std::make_unique<InstalledKeys>(*control_, !self_keyed_);
    return 0;
}

int SurelinkESP::read_peer(const String& keys, const String& psk_file,
                           const String& second_psk_file, ErrorHandler* errh) {
    if (!read_key_file("PSK_FILE", psk_file, configured_.psk, errh))
        return -1;
    const std::vector<std::string> words = words_of(keys);
    std::optional<PeerKey>& second = configured_.second;
    if (words.size() == 2)
        second = PeerKey{{}, configured_.psk};
    if (!keys.empty() &&
        (words.empty() || !from_base64(text_bytes(words[0].c_str()), configured_.peer) ||
         (second && !from_base64(text_bytes(words[1].c_str()), second->key))))
        return errh->error("PEER must be a public key of 44 base64 characters, in quotes");
    if (words.size() > 2 || (second && second->key == configured_.peer))
        return errh->error("PEER takes one key, or an old and a new one");
    if (!second)
        return second_psk_file.empty() ? 0 : errh->error("SECOND_PSK_FILE needs two keys in PEER");
    return read_key_file("SECOND_PSK_FILE", second_psk_file, second->psk, errh) ? 0 : -1;
}

int SurelinkESP::join(PathStack& own, ErrorHandler* errh) {
    clocked_ = own.has(Role::clock);
    only_cells_ = clocked_ && own.has(Role::cells);
    sampled_ = own.has(Role::sampler);
    if (clocked_ && !padding_)
        return errh->error("%s has PADDING false; remove that, or this element", name().c_str());
    if (own.has(Role::feedback))
        configured_.options |=
            kOptionCanShim | (own.feedback.controls || sampled_ ? kOptionWantsShim : 0);
    // Repair would let the WAN choose which cells come late, and undo the shuffle.
    configured_.options |= own.options & (loss_window_ > 1 ? ~(kOptionRepairs | kOptionBonds) : ~0);
    if (clocked_)
        configured_.lowest_rate = own.lowest_rate();
    configured_.layer_bytes = std::max(configured_.layer_bytes, own.bytes_above(*this, {}));
    if (own.fixed_cell_size && fit_cell_size(own, errh) < 0)
        return -1;

    control_->reconfigure(configured_, *this);
    control_->cell_size = configured_.packet_size;
    own.seal.meter = &wire_meter_;
    own.seal.probe_key = [this](uint32_t spi, bool is_outbound) -> const Key* {
        const auto key_of = [spi](const auto* sa) {
            return sa && sa->keys().spi == spi ? &sa->keys().probe_key : nullptr;
        };
        return is_outbound ? key_of(outbound()) : key_of(control_->inbound(spi));
    };
    state_facts(own);
    return 0;
}

// Where the TFCPad has a SIZE, that of the packets follows from it.
int SurelinkESP::fit_cell_size(const PathStack& own, ErrorHandler* errh) {
    CellPlan usual;
    usual.has_shim = configured_.options & kOptionWantsShim;
    usual.options = configured_.options;
    usual.assumed = !configured_.has_peer && !self_keyed_;
    const size_t payload_size = own.fixed_cell_size + own.bytes_above(*this, usual);
    const size_t size =
        sealed_size(payload_size) + configured_.endpoint.value_or(Endpoint()).overhead();
    if (size_given_ && size != configured_.packet_size)
        return errh->error(
            "the TFCPad's SIZE makes packets of %u bytes, not the PACKET_SIZE of %s; "
            "remove one of the two",
            unsigned(size), name().c_str());
    if (configured_.has_peer && (size < kMinPacketSize || size > kMaxPacketSize))
        return errh->error(
            "the TFCPad's SIZE makes packets of %u bytes; a handshake needs 256 to 9000",
            unsigned(size));
    configured_.packet_size = configured_.min_packet_size = size;
    alignment_ = sealed_size(payload_size) - kEspOverhead - payload_size;
    return 0;
}

int SurelinkESP::check_layers(ErrorHandler* errh) {
    if (configured_.has_peer && installed())
        return errh->error("PEER needs a SurelinkKeys before input 1");
    if (!installed() && clocked_ && !only_cells_)
        return errh->error("put a TFCPad before the SlotScheduler, or the sizes of packets show");
    if (!installed() && padding_ && !clocked_)
        return errh->error("%s needs a SlotScheduler before input 0, with no queue between; "
                           "or PADDING false, which hides neither sizes nor times",
                           configured_.has_peer ? "PEER" : "a SurelinkIKE");
    if (size_given_ && padding_ && !only_cells_)
        return errh->error("PACKET_SIZE needs a TFCPad and then a SlotScheduler before input 0, "
                           "with no queue after them");
    if (loss_window_ > 1 && !only_cells_)
        return errh->error("LOSS_WINDOW needs a TFCPad and then a SlotScheduler before input 0");
    if (ecn_ && !path().feedback.controls)
        return errh->error("ECN needs a CongestionFeedback with a controller before input 0");
    return 0;
}

int SurelinkESP::find_route(ErrorHandler* errh) {
    Carrier* carrier = path().carrier();
    if (configured_.calls_by_tls() && !configured_.has_peer)
        return errh->error("tls:// needs a PEER, whose handshake says whom a connection is from");
    if (configured_.calls_by_tls() && !(carrier && carrier->carries_tls()))
        return errh->error("tls:// needs a SurelinkTLS after output 0");
    if (carrier && !installed())
        (route_.carrier = carrier)->watch([this] { route_.review(*control_, Clock::now()); });
    if (configured_.looked_up)
        route_.next_read = clock().origin();
    if (device_.empty() && !local_address_)
        return 0;
    if (!carrier)
        return errh->error("DEVICE and LOCAL_ADDRESS need a SurelinkSocket after output 0");
    route_.exit = carrier->name_exit(to_std(device_), local_address_);
    return route_.exit ? 0
                       : errh->error("a socket can have 128 DEVICEs and LOCAL_ADDRESSes; add one");
}

int SurelinkESP::initialize(ErrorHandler* errh) {
    if (PathElement::initialize(errh) < 0 || check_layers(errh) < 0 || join_clock(errh) < 0 ||
        find_route(errh) < 0)
        return -1;
    warn_of_stale_annotations(router(), errh);
    route_.start(*control_, clock().origin());
    if (!installed() && !padding_)
        next_tick_ = clock().origin();
    clock().add(this);
    metered_since_ = Clock::now();
    if (!self_keyed_ || !installed())
        return 0;
    Key random;
    random_of(this)(random);
    const SaKeys keys = SaKeys::derive(kFirstSpi, random);
    installed()->install(keys, false, random_of(this));
    return install(keys, true, errh);
}

// The keys move rather than being copied, so no nonce can be used by both graphs.
void SurelinkESP::take_state(Element* old, ErrorHandler*) {
    SurelinkESP* before = inherit<SurelinkESP>(old);
    if (!before)
        return;
    opened_ = before->opened_;
    before->do_chores(Clock::now());
    std::unique_ptr<PathControl> running = std::move(before->control_);
    control_->sessions.epoch = running->sessions.epoch; // a TFCUnpad goes on from there
    if (running->exchange->can_replace(*control_->exchange)) {
        if (!(device_ == before->device_ && local_address_ == before->local_address_))
            running->forget_spare_ports(); // they leave as the old graph did
        running->exchange->replace(*control_->exchange);
        running->reconfigure(control_->settings, *this);
        control_ = std::move(running);
        state_facts(path());
    }
    before->next_tick_ = before->route_.next_read = kNever;
}

CLICK_ENDDECLS
