// SurelinkESP's handlers, and the keys that come and go through files and handlers.
#include <click/config.h>

#include "surelinkesp.hh"

#include "elements/routing/surelinkrelay.hh"

#include <cerrno>

CLICK_DECLS
using namespace surelink;

// ---- Keys from and to the outside ----

int SurelinkESP::install(const String& text, bool outbound, ErrorHandler* errh) {
    if (has_peer_)
        return errh->error("this path gets its keys from handshakes; remove PEER to install them");
    forbid_core_dumps();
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
    const bool failed = write(key_log_.get(), line.data(), line.size()) < 0;
    if (!std::exchange(key_log_failing_, failed) && failed)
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
    expose("current_packet_size", [this] { return packet_size(); });
    expose("fitting_packet_size", [this] { return fitting_size(); });
    expose("mean_wire_rate", [this] {
        const double seconds = std::max(to_seconds(Clock::now() - metered_since_), 1.0);
        return Rate(
            static_cast<uint64_t>(8.0 * static_cast<double>(wire_meter_.total()) / seconds));
    });
    expose("mtu_state", [this] {
        constexpr const char* kNames[] = {"fits", "searching", "too_narrow"};
        return kNames[keying_ ? static_cast<int>(keying_->mtu_state()) : 0];
    });
    expose("loss_window", [this] { return loss_window_ > 1 ? loss_window_ : 0; });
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
    add_roaming_handlers();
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
        if (governed)
            return errh->error(kRefusal);
        keying_->request_rekey();
        return 0;
    };
    accept("rekey", rekey, Handler::f_button);
}

CLICK_ENDDECLS
