#pragma once

#include "core/base/token_bucket.hh"
#include "core/keys/ike_keys.hh"
#include "elements/api/element.hh"
#include "elements/api/path_stack.hh"
#include "elements/security/daemon_link.hh"

#include <unordered_map>

CLICK_DECLS

/*
=c

SurelinkIKE(SOCKET, PREFIXES1, ..., PREFIXESn)

=s ipsec

keys paths through strongSwan's IKEv2 daemon, which shares their port

=d

Takes datagrams from a SurelinkSocket. Those of IKEv2 go to charon, whose Surelink plugin connects to the UNIX socket
SOCKET. ESP for peer i leaves by output i - 1, which leads to input 1 of a SurelinkESP that has no PEER. All else leaves by
output n if there is one, which may lead to a SurelinkKeys.

Each PREFIXES is one peer's, as for SurelinkRoute; at most 64, for up to 256 peers. An SA belongs to the peer whose prefixes hold its
remote traffic selectors. Its path must be a bare one, with no CongestionFeedback, StealthSampler, TFCRepair or LOSS_WINDOW. If it has a
TFCPad, the peer must agree to AGGFRAG (RFC 9347). Otherwise its SurelinkESP needs PADDING false.

Charon's messages leave in the turns of the path to their destination, or of another for an unknown address. They take at most one
turn in four of a path that has keys, and have sizes of their own. They and changes of SA wait for a whole tenth of a second, at least
0.1 s after the last IKE message came. So the time that charon takes does not show, unless it is longer than that. Charon gets up to
20 messages a second from each peer's address and 200 from all, and 5 from each other address and 50 from all of those.

While charon is away, the SAs work on until their lifetimes end.

=e

  socket -> ike :: SurelinkIKE(ike.sock, 10.2.0.0/24) -> [1]path;

=h connected read-only

Whether charon is there.

=h refusals read-only

Why the plugin has refused an SA, if it has taken none for that peer since: a line with the name of the path's SurelinkESP, or C<-> where no
peer fits, and then the reason.

=h count read-only

Datagrams received.

=h drops read-only

Datagrams dropped, and records of charon's that could not be used.

=h drop_details read-only

A line for each reason: its name, the count, and seconds since the last.

=h reset write-only

Zeroes the counters.

=a

SurelinkESP, SurelinkKeys, SurelinkSocket
*/
class SurelinkIKE : public surelink::BaseElement {
  public:
    const char* class_name() const override { return "SurelinkIKE"; }
    const char* port_count() const override { return "1/1-"; }
    const char* processing() const override { return PUSH; }
    const char* flow_code() const override { return "x/x"; }

    int configure(Vector<String>& conf, ErrorHandler* errh) override;
    int initialize(ErrorHandler* errh) override;
    void take_state(Element* old, ErrorHandler*) override;
    void cleanup(CleanupStage) override;
    void add_handlers() override;

    void on_push(int, surelink::PacketPtr packet) override;

  private:
    struct Peer {
        std::string terms; // what the plugin is told: whether it is padded, and its prefixes
        surelink::PathStack* path = nullptr;
        std::string refusal{};
        surelink::TokenBucket messages{std::chrono::milliseconds(50), 48};

        surelink::IkeKeys& keys() const {
            return static_cast<surelink::IkeKeys&>(*path->seal.control->exchange);
        }
    };

    void on_readable(int descriptor) override;
    void greet();
    void hang_up();
    surelink::Rejection obey(surelink::ByteView record);
    surelink::Rejection add_sa(std::istream& words, bool outbound, surelink::ByteView key);
    surelink::Rejection pass_to_daemon(const Packet& packet, const surelink::Endpoint& source);
    Peer* peer_at(const surelink::Endpoint& endpoint);
    Peer& peer_for_strangers();
    surelink::TokenBucket& share_of(const surelink::Address& stranger);
    std::optional<surelink::Endpoint> read_endpoint(std::istream& words) const;
    surelink::Time due();
    void index_spis();

    std::string socket_path_, stray_refusal_;
    std::vector<Peer> peers_;
    surelink::DaemonLink link_;
    std::unordered_map<uint32_t, size_t> by_spi_;
    bool indexed_ = false;
    std::deque<surelink::Endpoint>
        callers_; // the latest, with the local addresses that they called
    surelink::Time last_arrival_, last_due_;
    surelink::TokenBucket from_peers_{std::chrono::milliseconds(5), 64};
    surelink::TokenBucket from_strangers_{std::chrono::milliseconds(20), 64};
    std::vector<surelink::TokenBucket> by_source_{256, {std::chrono::milliseconds(200), 24}};
    surelink::Key secret_; // of that hash
};

CLICK_ENDDECLS
