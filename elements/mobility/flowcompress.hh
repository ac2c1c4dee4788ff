#pragma once

#include "core/mobility/compression.hh"
#include "elements/api/element.hh"

CLICK_DECLS

/*
=c

FlowCompress([MODE, I<keywords> FLOWS])

=s ip

compresses the packets of flows that gain from it

=d

Compresses each IP packet on its own with LZ4, and sends the result if it is shorter. That is an IP
packet with the same addresses and ECN field, and ConsistentHashSplit and TFCQueue take it for the
same flow. FlowExpand is the inverse, and is part of every SurelinkPath.

Packets of under 100 bytes, fragments and those with IPv6 extension headers pass as they are. A
compressed packet has protocol 253 and a TTL of 0, which no router forwards, so a LAN host cannot
make one. If one arrives all the same, it is dropped as C<forged>.

B<Without a TFCPad after it, the sizes tell what the packets hold> to whoever can put text beside a
secret.

=over 8

=item MODE

C<flow>, the default, samples each flow for 200 ms at a time. One that saves under 5% is left alone
for 2 s, and then for twice as long each time, up to 16 s. C<tunnel> judges all packets as one, in
samples of 2 s with pauses of 60 s, as OpenVPN does. C<always> tries every packet.

=item FLOWS

How many have an entry of their own: up to 1000000. The rest share one. Default 8192.

=back

=h mode read-only

MODE.

=h count read-only

Packets received. C<attempts> were tried, and C<compressed> left shorter.

=h bytes read-only

Their bytes. C<saved_bytes> is by how much fewer left.

=h flows read-only

Entries in use. C<overflowed> counts the packets that had the shared one.

=h drops read-only

Packets dropped.

=h drop_details read-only

A line for each reason: its name, the count, and seconds since the last.

=h reset write-only

Zeroes the counters.

=a

FlowExpand, TFCPad
*/
class FlowCompress : public surelink::BaseElement {
  public:
    FlowCompress() : BaseElement{surelink::kEmitsPlaintext} {}
    const char* class_name() const override { return "FlowCompress"; }
    const char* port_count() const override { return "1/1"; }
    const char* processing() const override { return PUSH; }

    int configure(Vector<String>& conf, ErrorHandler* errh) override;
    void take_state(Element* old, ErrorHandler*) override;
    void add_handlers() override;

    void on_push(int, surelink::PacketPtr packet) override;

  private:
    struct Counts {
        uint64_t attempts = 0, compressed = 0, bytes = 0, saved = 0;
    };

    std::string mode_;
    unsigned most_flows_ = 8192;
    std::optional<surelink::CompressionChooser> chooser_;
    Counts counts_;
};

CLICK_ENDDECLS
