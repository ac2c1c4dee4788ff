// A device that all peers share as they would a switch, and on which a routing daemon sets the routes.
//
// A TUN device hands over a packet without its next hop, so the route is looked up once more here, and
// its gateway names the peer. Whatever the routes say, a peer gets packets for, and may send from,
// only what it is allowed.
#pragma once

#include "core/net/ip.hh"
#include "core/routing/allowed_prefixes.hh"
#include "core/routing/route_mirror.hh"

#include <functional>
#include <memory>

namespace surelink {

class SharedLink {
  public:
    static constexpr int kEveryPeer = -2;
    static constexpr size_t kMaxLearned = 4; // link-local addresses of one peer; the oldest goes

    // The prefixes must be ones that may overlap.
    explicit SharedLink(std::shared_ptr<const AllowedPrefixes> allowed);

    // A peer, the bypass, kEveryPeer or kNoPeer. Packets have passed ip::trim.
    int choose(ByteView packet, const RouteTable& routes) const;

    // Checks a packet from that peer. A link-local source that is nobody's yet becomes its own.
    Rejection admit(int peer, ByteView packet, const RouteTable& routes);

    // The peer that a next hop stands for, or kNoPeer.
    int peer_at(const Address& gateway) const;

    const std::vector<Address>& learned(int peer) const { return learned_[peer - 1]; }
    // `successor` gives the number that an old peer has now, or kNoPeer.
    void take_learned(const SharedLink& old, const std::function<int(int)>& successor);

  private:
    int holder_of(ByteView link_local) const;
    void learn(int peer, const Address& address);
    bool is_routed_to(int peer, ByteView address, const RouteTable& routes) const;

    std::shared_ptr<const AllowedPrefixes> allowed_;
    std::vector<std::vector<Address>> learned_; // by peer, the oldest first
    std::map<std::array<uint8_t, 16>, int> holders_;
};

} // namespace surelink
