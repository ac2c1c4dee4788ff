#pragma once

#include "core/net/prefix_table.hh"
#include "core/routing/chain.hh"
#include "elements/api/element.hh"

#include <unordered_map>

CLICK_DECLS

/*
=c

SurelinkRoute(PREFIXES1, ..., PREFIXESn [, BYPASS PREFIXES] [, KEYS KEYS])

=s iproute

picks the peer for a packet, and checks the sources of a peer's packets

=d

Each argument is one peer's IPv4 and IPv6 prefixes, separated by spaces. There are n + 1 inputs and
outputs: number 0 faces the LAN, and number i faces peer i.

A packet on input 0 goes to the peer with the longest prefix that matches its destination. A packet
on input i goes to output 0 if the longest prefix that matches its source is peer i's. All others
are dropped. Packets are found and checked as by TFCPad, and are not changed.

With BYPASS there is one more output, the last. Packets whose longest match is among its prefixes
leave there, in the clear, and no peer may send from them. For policy by port or protocol, put a
stock IPClassifier before input 0.

With KEYS, the peers' public keys in order and all in quotes, this gateway can be a relay in the chain of a
SurelinkRelay. Such a packet from a peer is readdressed, from that peer to the one that it names next, and
leaves by output 0. So the host forwards it, or does not, by its rules for those two peers. A peer's address is
the first host of its longest prefix. Input 0 drops any other packet of a chain as C<forged>.

=e

  route :: SurelinkRoute(10.2.0.0/24 fd00:2::/64);
  tun -> route -> tun;
  route[1] -> ... the path ... -> [1]route;

=h count read-only

Packets passed.

=h last_no_route read-only

The last destination that no peer had.

=h last_bad_source read-only

The last source that was not its peer's.

=h prefixes read-only

A line for each peer.

=h drops read-only

Packets dropped. The link-local and multicast chatter that hosts send on any new device is counted
as C<link_local>, apart from C<no_route> and C<source_not_allowed>.

=h drop_details read-only

A line for each reason: its name, the count, and seconds since the last.

=h reset write-only

Zeroes the counters.

=a

SurelinkTun, TFCQueue
*/
class SurelinkRoute : public surelink::BaseElement {
  public:
    SurelinkRoute() : BaseElement{surelink::kLaneBoundary, surelink::kEmitsPlaintext} {}
    const char* class_name() const override { return "SurelinkRoute"; }
    const char* port_count() const override { return "2-/2-"; }
    const char* processing() const override { return PUSH; }
    const char* flow_code() const override { return "xy/yx"; }

    int configure(Vector<String>& conf, ErrorHandler* errh) override;
    int initialize(ErrorHandler* errh) override { return join_clock(errh); }
    void take_state(Element* old, ErrorHandler*) override { inherit<SurelinkRoute>(old); }
    void add_handlers() override;

    void on_push(int port, surelink::PacketPtr packet) override;

  private:
    struct Neighbour {
        surelink::chain::Hop hop = 0;
        std::array<std::optional<surelink::Address>, 2> addresses; // IPv6, and IPv4
    };

    int meet_neighbours(const String& keys, const std::vector<std::vector<surelink::Prefix>>& owned,
                        ErrorHandler* errh);
    bool is_relayed_here(const surelink::chain::Chained& chained, surelink::ByteView packet) const;
    void relay(int port, surelink::PacketPtr packet, surelink::chain::Hop next);

    std::vector<Neighbour> neighbours_;                     // by port, from 1; empty without KEYS
    std::unordered_map<surelink::chain::Hop, size_t> hops_; // to their places there
    surelink::PrefixTable table_;                           // to port numbers
    std::string prefixes_;
    std::optional<surelink::Address> last_no_route_, last_bad_source_;
};

CLICK_ENDDECLS
