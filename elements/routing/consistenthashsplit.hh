#pragma once

#include "core/routing/flow_split.hh"
#include "elements/api/element.hh"
#include "elements/api/path_stack.hh"

CLICK_DECLS

/*
=c

ConsistentHashSplit([WEIGHTS, I<keywords> KEY_FILE])

=s classification

spreads flows over weighted paths, and moves few when the weights change

=d

Sends each IPv4 or IPv6 packet to the output that a keyed hash of its addresses, protocol and ports
picks. Outputs get flows in proportion to their weights, and a change of one weight moves flows only
to or from that output. It drops nothing, changes neither packets nor annotations, and needs no
inverse. It has up to 1024 outputs.

The IP header is at the network header if that annotation is set, and otherwise at the start of the
data. Up to 8 extension headers are skipped. Fragments are hashed without ports, so those of one
datagram stay together. All that is not IP counts as one flow.

Where an output leads to a StealthSampler, also through queues, it is used only while that path is
up. If no path with a weight is, the flows go to the first of these that exist: recovering paths
with a weight; paths without one that are up, or else recovering; the path that worked last.

=over 8

=item WEIGHTS

One number for each output, separated by spaces, or by commas if the keyword is left out: zero, or from 1e-6 to 1e12. Default: all 1.

=item KEY_FILE

A key as C<surelink genkey> writes it, for a split that is the same in each run. Default: a random
key, which a hot swap keeps; in simulated time, a fixed one, or one that follows RandomSeed.

=back

=e

  ... -> split :: ConsistentHashSplit(WEIGHTS 10 10 1);
  split[0] -> ...; split[1] -> ...; split[2] -> ...;

=h weights read/write

As WEIGHTS. A write changes them all between two packets, or fails and changes none. They cannot
all be zero. C<configured_weights> gives WEIGHTS.

=h config read/write

The arguments. WEIGHTS may change.

=h shares read-only

The share of flows that each output gets now, with silent paths left out.

=h paths read-only

For each output, the name of its StealthSampler, or C<->.

=h counts read-only

Packets sent to each output.

=h count read-only

Packets passed.

=h reset write-only

Zeroes the counters.

=a

StealthSampler, SurelinkRoute, TFCQueue, HashSwitch
*/
class ConsistentHashSplit : public surelink::BaseElement {
  public:
    ConsistentHashSplit() : BaseElement{surelink::kLaneBoundary} {}
    const char* class_name() const override { return "ConsistentHashSplit"; }
    const char* port_count() const override { return "1/1-1024"; }
    const char* processing() const override { return PUSH; }

    int configure(Vector<String>& conf, ErrorHandler* errh) override;
    int initialize(ErrorHandler* errh) override;
    void take_state(Element* old, ErrorHandler*) override;
    void add_handlers() override;

    void on_push(int, surelink::PacketPtr packet) override;

  private:
    int parse_weights(const String& text, ErrorHandler* errh);
    void choose_paths();
    void look_at(size_t port);

    std::vector<double> configured_, weights_;
    surelink::Key key_;
    bool key_given_ = false;
    std::vector<surelink::PathStack*> paths_; // by output; null where none is measured
    // What each was last seen to be, and since when. The samplers may be in other lanes.
    std::vector<std::pair<surelink::Health, surelink::Time>> seen_;
    std::optional<surelink::FlowSplit> split_;
    std::vector<uint64_t> counts_;
};

CLICK_ENDDECLS
