#include "core/routing/shared_link.hh"

#include <algorithm>

namespace surelink {
namespace {

bool is_link_local(ByteView address) {
    return address.size() == 16 && (load16(address.data()) & 0xffc0) == 0xfe80;
}

bool is_for_all(ByteView address) {
    return address.size() == 16 ? address[0] == 0xff
                                : address[0] >> 4 == 14 || load32(address.data()) == UINT32_MAX;
}

bool is_unspecified(ByteView address) {
    return std::all_of(address.begin(), address.end(), [](uint8_t byte) { return byte == 0; });
}

// A router advertisement or a redirect would give the host routes that no daemon has filtered.
bool sets_routes(ByteView packet) {
    constexpr uint8_t kIcmpv6 = 58, kAdvertisement = 134, kRedirect = 137;
    constexpr std::array<uint8_t, 5> kExtensions{0, 43, 44, 51, 60};
    const ip::Transport transport = ip::find_transport(packet);
    if (std::count(kExtensions.begin(), kExtensions.end(), transport.protocol))
        return true; // there are too many headers to tell
    return transport.protocol == kIcmpv6 && !transport.header.empty() &&
           (transport.header[0] == kAdvertisement || transport.header[0] == kRedirect);
}

// Rendezvous hashing, with a draw for each unit of weight. A flow keeps its next hop while that one
// stays, in whichever order the kernel names them.
uint32_t draw(const ip::Flow& flow, const NextHop& hop) {
    const uint64_t seed = load64(hop.gateway.bytes.data()) * 31 + load64(&hop.gateway.bytes[8]);
    uint64_t state = ip::flow_hash(flow, seed) ^ seed;
    uint32_t best = 0;
    for (unsigned i = 0; i < hop.weight; ++i) {
        state = (state ^ state >> 29) * 0x9e3779b97f4a7c15 + 1;
        best = std::max(best, static_cast<uint32_t>(state >> 32));
    }
    return best;
}

} // namespace

SharedLink::SharedLink(std::shared_ptr<const AllowedPrefixes> allowed)
    : allowed_(std::move(allowed)), learned_(allowed_->peers()) {}

int SharedLink::holder_of(ByteView link_local) const {
    if (const int owner = allowed_->owner(link_local); owner != kNoPeer)
        return owner;
    const auto found = holders_.find(Address::of(link_local).bytes);
    return found == holders_.end() ? kNoPeer : found->second;
}

int SharedLink::peer_at(const Address& gateway) const {
    const ByteView address = on_wire(gateway);
    const int peer = is_link_local(address) ? holder_of(address) : allowed_->longest(address);
    return peer > 0 && peer <= allowed_->peers() ? peer : kNoPeer;
}

int SharedLink::choose(ByteView packet, const RouteTable& routes) const {
    const ByteView to = ip::destination(packet);
    if (is_for_all(to))
        return kEveryPeer;
    if (is_link_local(to)) {
        const int holder = holder_of(to);
        return holder == kNoPeer ? kEveryPeer : holder;
    }
    const int longest = allowed_->longest(to);
    if (longest == kNoPeer || longest > allowed_->peers())
        return longest;

    const RouteTable::Hops hops = routes.lookup(to);
    const bool several = hops.end() - hops.begin() > 1;
    const ip::Flow flow = several ? ip::flow_of(packet) : ip::Flow();
    int chosen = kNoPeer;
    bool named = false;
    uint32_t best = 0;
    for (const NextHop& hop : hops) {
        const int peer = hop.has_gateway() ? peer_at(hop.gateway) : kNoPeer;
        named |= peer != kNoPeer;
        if (peer == kNoPeer || (peer != longest && !allowed_->covers(peer, to)))
            continue;
        if (const uint32_t drawn = several ? draw(flow, hop) : 0; drawn >= best) {
            best = drawn;
            chosen = peer;
        }
    }
    return named || longest == AllowedPrefixes::kSeveral ? chosen : longest;
}

bool SharedLink::is_routed_to(int peer, ByteView address, const RouteTable& routes) const {
    const RouteTable::Hops hops = routes.lookup(address);
    return std::any_of(hops.begin(), hops.end(), [&](const NextHop& hop) {
        return hop.has_gateway() && peer_at(hop.gateway) == peer;
    });
}

Rejection SharedLink::admit(int peer, ByteView packet, const RouteTable& routes) {
    const ByteView from = ip::source(packet);
    if (is_unspecified(from))
        return Drop::link_local;
    if (is_link_local(from)) {
        if (sets_routes(packet))
            return Drop::link_local;
        const int holder = holder_of(from);
        if (holder == kNoPeer)
            learn(peer, Address::of(from));
        return holder == kNoPeer || holder == peer ? Rejection() : Drop::source_not_allowed;
    }
    const int longest = allowed_->longest(from);
    if (longest == peer)
        return {};
    // Otherwise a peer with a wide prefix could speak to the daemon in another's name.
    const bool allowed = longest <= allowed_->peers() && allowed_->covers(peer, from) &&
                         (allowed_->owner(from) == kNoPeer || is_routed_to(peer, from, routes));
    return allowed ? Rejection() : Drop::source_not_allowed;
}

void SharedLink::learn(int peer, const Address& address) {
    std::vector<Address>& own = learned_[peer - 1];
    if (own.size() == kMaxLearned) {
        holders_.erase(own.front().bytes);
        own.erase(own.begin());
    }
    own.push_back(address);
    holders_[address.bytes] = peer;
}

void SharedLink::take_learned(const SharedLink& old, const std::function<int(int)>& successor) {
    for (int before = 1; before <= old.allowed_->peers(); ++before)
        if (const int peer = successor(before); peer != kNoPeer)
            for (const Address& address : old.learned(before))
                if (holder_of(address.bytes) == kNoPeer)
                    learn(peer, address);
}

} // namespace surelink
