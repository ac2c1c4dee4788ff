// SurelinkESP's arguments, neighbours and hot swap.
#include <click/config.h>

#include "surelinkesp.hh"

#include "core/congestion/shim.hh"
#include "core/shuffle.hh"
#include "elements/routing/surelinkrelay.hh"

#include <cerrno>
#include <fcntl.h>

CLICK_DECLS
using namespace surelink;

int SurelinkESP::configure(Vector<String>& conf, ErrorHandler* errh) {
    String peer, endpoint, psk_file, max_receive_rate, local_address;
    unsigned packet_size = settings_.packet_size;
    unsigned min_packet_size = settings_.min_packet_size, loss_window = 0;
    Timestamp rekey = to_timestamp(settings_.rekey_after);
    Timestamp mtu_interval = to_timestamp(settings_.mtu_interval);
    if (Args(conf, this, errh)
                .read("PEER", peer)
                .read("ENDPOINT", endpoint)
                .read("ENDPOINT_FILE", endpoint_file_)
                .read("PACKET_SIZE", packet_size)
                .read_status(size_given_)
                .read("MIN_PACKET_SIZE", min_packet_size)
                .read("MTU_INTERVAL", mtu_interval)
                .read("LOSS_WINDOW", loss_window)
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
        !read_key_file("PSK_FILE", psk_file, settings_.psk, errh) ||
        !read_rate("MAX_RECEIVE_RATE", max_receive_rate, settings_.max_receive_rate, errh))
        return -1;

    has_peer_ = !peer.empty();
    if (!set_endpoints(words_of(endpoint)))
        return errh->error("ENDPOINT must look like 192.0.2.1:4500 or [2001:db8::1]:4500");
    if (!has_peer_ && (!settings_.fallbacks.empty() || !endpoint_file_.empty()))
        return errh->error("a second ENDPOINT, and ENDPOINT_FILE, need a PEER");
    settings_.looked_up = !endpoint_file_.empty();
    read_endpoint_file(Time());
    max_receive_rate_ = settings_.max_receive_rate;
    settings_.packet_size = packet_size;
    settings_.rekey_after = to_duration(rekey);
    settings_.min_packet_size = padding_ ? min_packet_size : kMaxPacketSize;
    settings_.mtu_interval = to_duration(mtu_interval);
    settings_.options = option_for_shuffle(loss_window);
    loss_window_ = shuffle_window(settings_.options);
    if (has_peer_ && !from_base64(text_bytes(peer.c_str()), settings_.peer))
        return errh->error("PEER must be a public key of 44 base64 characters, in quotes");
    if (has_peer_ && self_keyed_)
        return errh->error("give either PEER or SELF_KEYED");
    if (!has_peer_ && (!psk_file.empty() || settings_.max_receive_rate))
        return errh->error("PSK_FILE and MAX_RECEIVE_RATE belong to the handshake: give PEER too");
    for (const unsigned size : {packet_size, min_packet_size})
        if (size < kMinPacketSize || size > kMaxPacketSize || size % kEspAlignment)
            return errh->error("%sPACKET_SIZE must be a multiple of 4 from 256 to 9000",
                               size == packet_size ? "" : "MIN_");
    if (settings_.mtu_interval < 1s || settings_.mtu_interval > 24h)
        return errh->error("MTU_INTERVAL must be from 1s to 86400s");
    if (loss_window && (loss_window < kSmallestShuffle || loss_window != loss_window_))
        return errh->error("LOSS_WINDOW must be 0, or a power of two from 4 to 128");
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
        settings_.options |= kOptionCanShim | (controlled_ || sampled ? kOptionWantsShim : 0);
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
    settings_.packet_size = settings_.min_packet_size = size;
    alignment_ = sealed_size(payload_size) - kEspOverhead - payload_size;
    return 0;
}

void SurelinkESP::set_lowest_rate(Rate rate) {
    settings_.lowest_rate = rate;
    if (keying_)
        keying_->reconfigure(settings_, *this);
}

void SurelinkESP::set_limit(const RateLimit& limit) {
    settings_.options |= kOptionAbrupt;
    settings_.size_limit = limit.packet_size;
    settings_.least_receive_rate = limit.receive_floor;
    settings_.max_receive_rate =
        limit.receive_rate ? capped(limit.receive_rate, max_receive_rate_) : max_receive_rate_;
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

std::optional<std::pair<PublicKey, uint16_t>> SurelinkESP::path_name() const {
    return has_peer_ ? std::optional(std::pair(settings_.peer, settings_.path)) : std::nullopt;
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
    if (loss_window_ > 1 && !only_cells_)
        return errh->error("LOSS_WINDOW needs a TFCPad and then a SlotScheduler before input 0");
    if (ecn_ && !controlled_)
        return errh->error("ECN needs a CongestionFeedback with a controller before input 0");
    // Past a SurelinkRelay, the socket is another path's.
    Origins* socket = find_downstream<Origins>(this, 0).element;
    if (socket && has_peer_ && !find_downstream<SurelinkRelay>(this, 0).element)
        (origins_ = socket)->watch([this] { review_way(); });
    if (device_.empty() && !local_address_)
        return 0;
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
        next_tick_ = clock().origin();
        clock().add(this);
    }
    if (!key_log_path_.empty()) {
        key_log_ = Descriptor(
            ::open(key_log_path_.c_str(),
                   O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0600));
        if (!key_log_)
            return errh->error("KEYLOG %s: %s", key_log_path_.c_str(), strerror(errno));
    }
    replace_keys(gatekeeper_);
    installed_size_ = settings_.packet_size;
    metered_since_ = Clock::now();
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

CLICK_ENDDECLS
