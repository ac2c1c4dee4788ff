#pragma once

#include <click/notifier.hh>

#include "core/wire/aggfrag.hh"
#include "core/base/fifo.hh"
#include "elements/api/path_element.hh"

CLICK_DECLS

/*
=c

TFCPad([SIZE])

=s ipsec

packs IP packets into cells of one size

=d

Pulls IP packets, and makes RFC 9347 AGGFRAG payloads (sub-type 0) of them: small packets share a
cell, large ones are cut across cells, and the rest is zeros. A pull always gets a cell, so what
pulls from TFCPad sets the rate, and never sleeps on an empty signal. TFCUnpad is the inverse.

The IP packet is at the network header if that annotation is set, and otherwise at the start of the
data; bytes after its stated length are ignored. Anything but a whole IPv4 or IPv6 packet of at most
9000 bytes is counted, and goes to output 1 if there is one. Cells are new packets, with only the
next-header annotation set, to 144.

So an Ethernet header is left behind, with one warning, and ARP is rejected. F<bridge.click> carries whole frames.

Where the peer's SurelinkESP has a LOSS_WINDOW, cells are packed a window at a time and leave in a
secret order, which delays them by a window.

=over 8

=item SIZE

Bytes in a cell, its 4-byte header included: 5 to 65000. Leave it out in front of a SlotScheduler
and a SurelinkESP, which works it out from its PACKET_SIZE and the peer's IP version. There, no
packet is started that would still be unfinished when the keys change.

=back

=e

  ... -> Queue -> TFCPad(SIZE 1200) -> SlotScheduler(RATE 9.6Mbps) -> UDPIPEncap(...) -> ...

=h size read/write

Bytes in the current cell. It cannot be written in front of a SurelinkESP, or under a ModeGovernor.

=h count read-only

Cells made.

=h packets read-only

Inner packets taken.

=h stripped read-only

Those of them that had bytes before their IP header.

=h config read/write

SIZE, which may change where C<size> can be written.

=h data_bytes read-only

Bytes of inner packets in the cells.

=h pad_bytes read-only

Bytes of padding in the cells.

=h drops read-only

Packets rejected.

=h drop_details read-only

A line for each reason: its name, the count, and seconds since the last.

=h reset write-only

Zeroes the counters.

=a

TFCUnpad, TFCQueue, SlotScheduler, SurelinkESP
*/
class TFCPad : public surelink::PathElement {
  public:
    TFCPad() : PathElement{surelink::kEmitsPlaintext} {}
    const char* class_name() const override { return "TFCPad"; }
    const char* port_count() const override { return "1/1-2"; }
    const char* processing() const override { return "l/lh"; }
    const char* flow_code() const override { return "x/x"; }
    void* cast(const char* name) override;

    int configure(Vector<String>& conf, ErrorHandler* errh) override;
    int initialize(ErrorHandler* errh) override;
    void take_state(Element* old, ErrorHandler*) override;
    void add_handlers() override;

    surelink::PacketPtr on_pull() override;

  private:
    surelink::Role role() const override { return surelink::Role::cells; }
    int join(surelink::PathStack& own, ErrorHandler*) override;
    void prepare(surelink::CellPlan& plan) override;
    surelink::Load load() const override { return {data_bytes_, packets_, 0}; }

    int set_size(unsigned size, ErrorHandler* errh);
    surelink::PacketPtr pull_packet();
    surelink::ByteView next_packet();
    surelink::WritablePtr make_cell(size_t room, bool empty = false);
    void pack_window();
    void stage();

    unsigned configured_size_ = 0;
    bool planned_ = false;
    Notifier never_empty_{NotifierSignal::busy_signal()};
    size_t size_ = 0;
    uint32_t spi_ = 0;
    size_t room_ = surelink::Packer::kUnlimited;

    surelink::Packer packer_;
    surelink::PacketPtr packet_; // whose bytes the packer is reading

    // For shuffling.
    unsigned window_ = 1, turn_ = 0;              // of the next cell, in its window
    std::vector<surelink::WritablePtr> shuffled_; // the rest of this window
    surelink::Fifo<surelink::PacketPtr> staged_;  // for the next; at most a window and a packet
    size_t staged_bytes_ = 0;

    surelink::Random random_;
    uint64_t packets_ = 0, stripped_ = 0, data_bytes_ = 0, pad_bytes_ = 0;
};

CLICK_ENDDECLS
