// docs/wire.md lists the records that this and the plugin in charon/ exchange.
#include <click/config.h>

#include "surelinkike.hh"

#include "elements/api/understudy.hh"
#include <click/confparse.hh>

#include "elements/api/randomness.hh"

#include <cerrno>
#include <sstream>

CLICK_DECLS
using namespace surelink;

namespace {

constexpr size_t kMaxPeers = 256, kMaxPrefixes = 64, kMaxCallers = 64, kMaxReason = 200;
constexpr Duration kTimeForDaemon = 100ms;

} // namespace

// ---- Setting up ----

int SurelinkIKE::configure(Vector<String>& conf, ErrorHandler* errh) {
    if (conf.size() < 2 || size_t(conf.size()) > 1 + kMaxPeers)
        return errh->error("give a SOCKET, and the prefixes of 1 to %zu peers", kMaxPeers);
    socket_path_ = to_std(cp_unquote(conf[0]));
    for (int i = 1; i < conf.size(); ++i) {
        const std::vector<std::string> words = words_of(conf[i]);
        if (words.empty() || words.size() > kMaxPrefixes)
            return errh->error("give each peer 1 to %zu prefixes", kMaxPrefixes);
        Peer& peer = peers_.emplace_back();
        for (const std::string& word : words) {
            const std::optional<Prefix> prefix = Prefix::parse(word);
            if (!prefix || prefix->has_host_bits())
                return errh->error("%s is not a prefix such as 10.2.0.0/24, with zero host bits",
                                   word.c_str());
            peer.terms += " " + prefix->text();
        }
    }
    if (size_t(noutputs()) - peers_.size() > 1)
        return errh->error("this needs an output for each peer, and may have one more");
    return Clock::simulated() ? errh->error("charon cannot follow simulated time") : 0;
}

int SurelinkIKE::initialize(ErrorHandler* errh) {
    for (size_t port = 0; port < peers_.size(); ++port) {
        Peer& peer = peers_[port];
        if (!(peer.path = PathStack::entered_by(this, static_cast<int>(port), errh)))
            return -1;
        const std::string seal = peer.path->name(Role::seal);
        PathControl* control = peer.path->seal.control;
        if (!control || control->settings.has_peer || std::exchange(peer.path->seal.has_keys, true))
            return errh->error("%s has other keys; remove its PEER or SurelinkKeys", seal.c_str());
        const uint16_t options = control->settings.options;
        if (peer.path->has(Role::feedback) || peer.path->has(Role::sampler) ||
            peer.path->has(Role::header) || (options & ~(kOptionUnpadded | kOptionAbrupt)))
            return errh->error("the path of %s must be a bare one, which any peer can read",
                               seal.c_str());
        peer.terms.insert(0, options & kOptionUnpadded ? "plain" : "padded");
        control->exchange = std::make_unique<IkeKeys>(*control, peer.terms);
    }
    if (join_clock(errh) < 0)
        return -1;
    random_of(this)(secret_);
    if (const auto* before = same_class<SurelinkIKE>(hotswap_element());
        before && before->link_.path == socket_path_)
        return 0;
    if (!link_.listen(socket_path_))
        return errh->error("%s: %s", socket_path_.c_str(), strerror(errno));
    Element::add_select(link_.listener.get(), SELECT_READ);
    return 0;
}

// The plugin takes a new list of peers for a new gateway, and renews every SA.
void SurelinkIKE::take_state(Element* old, ErrorHandler*) {
    SurelinkIKE* before = inherit<SurelinkIKE>(old);
    if (!before || link_.listener)
        return;
    const auto same = [](const Peer& a, const Peer& b) {
        return a.terms == b.terms && a.path->name(Role::seal) == b.path->name(Role::seal);
    };
    if (!std::equal(peers_.begin(), peers_.end(), before->peers_.begin(), before->peers_.end(),
                    same))
        before->hang_up();
    for (const Descriptor* descriptor : {&before->link_.listener, &before->link_.client})
        if (*descriptor) {
            before->Element::remove_select(descriptor->get(), SELECT_READ);
            Element::add_select(descriptor->get(), SELECT_READ);
        }
    link_ = std::exchange(before->link_, {});
    callers_ = before->callers_;
    last_arrival_ = before->last_arrival_;
    last_due_ = before->last_due_;
}

void SurelinkIKE::cleanup(CleanupStage) {
    hang_up();
    if (link_.listener)
        Element::remove_select(link_.listener.get(), SELECT_READ);
    link_.unlink();
}

// ---- From the WAN ----

void SurelinkIKE::on_push(int, PacketPtr packet) {
    ++count_;
    const ByteView datagram = bytes_of(*packet);
    if (!indexed_) // a hot swap moves the paths' keys only after this element's
        index_spis();
    const auto found =
        datagram.size() >= kEspOverhead ? by_spi_.find(load32(datagram.data())) : by_spi_.end();
    if (found != by_spi_.end())
        return output(static_cast<int>(found->second)).push(packet.release());
    if (const Endpoint source = anno::endpoint(*packet, anno::kFrom);
        is_ike(datagram, source.port)) {
        if (const Rejection rejection = pass_to_daemon(*packet, source))
            count_drop(*rejection);
    } else if (size_t(noutputs()) > peers_.size()) {
        output(noutputs() - 1).push(packet.release());
    } else {
        count_drop(check_esp_size(datagram).value_or(Drop::unknown_spi));
    }
}

void SurelinkIKE::index_spis() {
    by_spi_.clear();
    for (size_t port = 0; port < peers_.size(); ++port)
        for (const uint32_t spi : peers_[port].keys().inbound_spis())
            by_spi_.emplace(spi, port);
    indexed_ = true;
}

Rejection SurelinkIKE::pass_to_daemon(const Packet& packet, const Endpoint& source) {
    const Time arrival = anno::arrival(packet, Clock::recent());
    Peer* peer = peer_at(source);
    if (source.port == 0 || !link_.client)
        return source.port == 0 ? Drop::no_address : Drop::no_daemon;
    if (packet.length() > kMaxPacketSize)
        return Drop::too_long;
    if (!(peer ? peer->messages.take(arrival) && from_peers_.take(arrival)
               : share_of(source.address).take(arrival) && from_strangers_.take(arrival)))
        return Drop::under_load;
    last_arrival_ = std::max(last_arrival_, arrival);
    callers_.erase(std::remove(callers_.begin(), callers_.end(), source), callers_.end());
    callers_.push_front(source);
    callers_.resize(std::min(callers_.size(), kMaxCallers));

    Carrier* carrier = peers_[0].path->carrier();
    const std::optional<Address> own = carrier ? carrier->source_for(source) : std::nullopt;
    const std::string line = "ike " + source.address.text() + " " + std::to_string(source.port) +
                             " " +
                             (own                      ? own->text()
                              : source.address.is_v4() ? "0.0.0.0"
                                                       : "::");
    return link_.send(line, bytes_of(packet)) ? Rejection() : Drop::overflow;
}

// One host may have all of an IPv6 /64.
TokenBucket& SurelinkIKE::share_of(const Address& stranger) {
    const ByteView host = ByteView(stranger.bytes).first(stranger.is_v4() ? 16 : 8);
    return by_source_[short_mac(secret_, host)[0]];
}

SurelinkIKE::Peer* SurelinkIKE::peer_at(const Endpoint& endpoint) {
    const auto found = std::find_if(peers_.begin(), peers_.end(),
                                    [&](const Peer& peer) { return peer.keys().knows(endpoint); });
    return found == peers_.end() ? nullptr : &*found;
}

// One without keys has turns to spare.
SurelinkIKE::Peer& SurelinkIKE::peer_for_strangers() {
    const auto found = std::find_if(peers_.begin(), peers_.end(), [](const Peer& peer) {
        return !peer.path->seal.control->sessions.sending();
    });
    return found == peers_.end() ? peers_[0] : *found;
}

// ---- From the daemon ----

void SurelinkIKE::on_readable(int descriptor) {
    if (descriptor == link_.listener.get())
        return greet();
    Secret<DaemonLink::kMaxRecord> record;
    const ssize_t size = link_.client ? link_.receive(record) : -1;
    if (size == 0)
        hang_up();
    else if (const Rejection rejection =
                 size > 0 ? obey(ByteView(record).first(size)) : Rejection())
        count_drop(*rejection);
}

void SurelinkIKE::greet() {
    if (!link_.accept())
        return;
    forbid_core_dumps();
    // Whether it is a new daemon or the old one, it will not delete the SAs that are here.
    constexpr Duration kTimeToRenew = 30s;
    for (const Peer& peer : peers_)
        peer.keys().end_all_by(due() + kTimeToRenew);
    Element::add_select(link_.client.get(), SELECT_READ);
    const auto tell = [this](const Peer& peer) { return link_.send("peer " + peer.terms); };
    if (!std::all_of(peers_.begin(), peers_.end(), tell) || !link_.send("ready 1"))
        hang_up();
}

// The daemon waits while a graph loads: its descriptor could not be closed in good order then.
void SurelinkIKE::hang_up() {
    if (Understudy::here())
        return;
    if (link_.client)
        Element::remove_select(link_.client.get(), SELECT_READ);
    link_.hang_up();
}

Time SurelinkIKE::due() {
    const Time earliest = std::max(Clock::now(), last_arrival_ + kTimeForDaemon);
    return last_due_ =
               std::max(last_due_, Time(round_up(earliest.time_since_epoch(), kTimeForDaemon)));
}

// An answer leaves from the address that was called.
std::optional<Endpoint> SurelinkIKE::read_endpoint(std::istream& words) const {
    std::string text;
    uint16_t port = 0;
    words >> text >> port;
    const std::optional<Address> address = Address::parse(text);
    if (!words || !address || port == 0)
        return std::nullopt;
    const Endpoint to{*address, port};
    const auto known = std::find(callers_.begin(), callers_.end(), to);
    return known == callers_.end() ? to : *known;
}

Rejection SurelinkIKE::obey(ByteView record) {
    const uint8_t* end = std::find(record.begin(), record.end(), '\n');
    const ByteView data = record.from(end - record.begin() + 1);
    std::istringstream words(std::string(record.begin(), end));
    std::string verb;
    words >> verb;
    if (verb == "in" || verb == "out")
        return add_sa(words, verb == "out", data);
    if (verb == "answered") {
        const std::optional<Endpoint> from = read_endpoint(words);
        if (Peer* peer = from ? peer_at(*from) : nullptr)
            peer->keys().note_answer(Clock::now());
        return from ? Rejection() : Drop::bad_record;
    }
    if (verb == "ike") {
        const std::optional<Endpoint> to = read_endpoint(words);
        if (!to || data.empty() || data.size() + to->overhead() > kMaxPacketSize)
            return Drop::bad_record;
        Peer* known = peer_at(*to);
        const Peer& peer = known ? *known : peer_for_strangers();
        if (data.size() == 1 && peer.path->has(Role::clock))
            return {}; // the cells keep a NAT open
        return peer.keys().send(Bytes(data.begin(), data.end()), *to, due());
    }

    size_t number = 0;
    if (!(words >> number) || (number >= peers_.size() && verb != "refused"))
        return Drop::bad_record;
    if (verb == "refused") {
        std::string& reason = number < peers_.size() ? peers_[number].refusal : stray_refusal_;
        reason.assign(data.begin(), data.first(kMaxReason).end());
        std::replace_if(
            reason.begin(), reason.end(), [](char c) { return c < ' ' || c > '~'; }, '?');
        return {};
    }
    IkeKeys& keys = peers_[number].keys();
    uint32_t spi = 0;
    words >> spi;
    if (words && verb == "drop_in") {
        keys.remove_inbound(spi);
        index_spis();
        return {};
    }
    if (words && verb == "drop_out")
        return keys.remove_outbound(spi, due());
    const std::optional<Endpoint> to = verb == "move" ? read_endpoint(words) : std::nullopt;
    return to ? keys.move(spi, *to, due()) : Drop::bad_record;
}

Rejection SurelinkIKE::add_sa(std::istream& words, bool outbound, ByteView key) {
    size_t number = 0;
    uint32_t spi = 0, seconds = 0;
    words >> number >> spi >> seconds;
    const std::optional<Endpoint> to = read_endpoint(words);
    const std::optional<SaKeys> keys = SaKeys::of(spi, key);
    if (!to || !keys || number >= peers_.size())
        return Drop::bad_record;
    Peer& peer = peers_[number];
    const Time expiry = seconds ? due() + seconds * 1s : kNever;
    const Rejection rejection =
        outbound ? peer.keys().use_outbound(*keys, *to, expiry, due(), random_of(this))
                 : peer.keys().add_inbound(*keys, expiry);
    if (rejection)
        return rejection;
    peer.path->seal.control->observer->on_installed(*keys, *to);
    peer.refusal = stray_refusal_ = "";
    index_spis();
    return {};
}

void SurelinkIKE::add_handlers() {
    expose_counters();
    expose("connected", [this] { return bool(link_.client); });
    expose("refusals", [this] {
        std::string lines = stray_refusal_.empty() ? "" : "- " + stray_refusal_ + "\n";
        for (const Peer& peer : peers_)
            if (!peer.refusal.empty())
                lines += peer.path->name(Role::seal) + " " + peer.refusal + "\n";
        return lines;
    });
}

CLICK_ENDDECLS
ELEMENT_REQUIRES(userlevel)
EXPORT_ELEMENT(SurelinkIKE)
