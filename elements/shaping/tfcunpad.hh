#pragma once

#include "core/base/fifo.hh"
#include "core/wire/aggfrag.hh"
#include "core/shaping/shuffle.hh"
#include "elements/api/element.hh"

CLICK_DECLS

/*
=c

TFCUnpad([I<keywords> WINDOW, TIMEOUT])

=s ipsec

turns cells back into IP packets

=d

The inverse of TFCPad: takes RFC 9347 AGGFRAG payloads of any size, and emits the IP packets in
them as new packets, with the network header, the destination address and the timestamp set.

Cells that have a sequence-number annotation, as those from SurelinkESP and CongestionFeedback do,
are put back in order first. What comes out is then intact, in order and never repeated, and a lost cell costs only the
packets that it touched. Cells without one are taken as they come. A loss then shows only where the
next BlockOffset does not fit, so two packets of equal length may be spliced, and only their own
checksums tell.

Cells that were shuffled for a SurelinkESP's LOSS_WINDOW are let go a window at a time, one to two
TIMEOUTs after its end. Cells picked at random are first dropped, as C<rounded>, until the window
has lost a power of two. At most 16384 wait.

What a cell holds decides how long it takes to unpack, and what follows in the graph. So while a
SlotScheduler has a slot to fill under strict timing, cells wait: at most 8192, and then they count
as C<overflow>.

Cells from a TFCRepair or a PathBond are in order already. Those that are meant for a PathBond go to
output 1 at once, if there is one.

=over 8

=item WINDOW

The most cells to hold behind a missing one: 0 to 8000. Default 1024, or 8000 while the path reorders by more than 20 ms.

=item TIMEOUT

The longest to hold a cell, at most 10 s; on a slow path, twice the gap between cells if that is
longer. By default it follows the path: 20 ms, or a quarter more than the latest cell of the last 10 to 20 s
needed, up to 500 ms.

=back

=h window read/write

WINDOW. C<timeout> is TIMEOUT, in seconds; writing it also binds a TFCRepair or PathBond before this element.

=h wait read-only

The seconds for which a cell would be held now.

=h config read/write

The arguments, both of which may change.

=h count read-only

Cells received.

=h packets read-only

Inner packets emitted.

=h data_bytes read-only

Their bytes.

=h lost read-only

Cells that were given up for lost. Behind a TFCRepair, those that it could not mend; its own C<lost> has all.

=h shuffled read-only

Cells that came shuffled.

=h held read-only

Cells that wait now.

=h drops read-only

Cells and inner packets dropped.

=h drop_details read-only

A line for each reason: its name, the count, and seconds since the last.

=h reset write-only

Zeroes the counters.

=a

TFCPad, SurelinkESP
*/
class TFCUnpad : public surelink::BaseElement, surelink::Clock::Alarm, surelink::Unpacker::Sink {
  public:
    TFCUnpad() : BaseElement{surelink::kEmitsPlaintext, surelink::kUnpacksCells} {}
    const char* class_name() const override { return "TFCUnpad"; }
    const char* port_count() const override { return "1/1-2"; }
    const char* processing() const override { return PUSH; }
    const char* flow_code() const override { return "x/x"; }

    int configure(Vector<String>& conf, ErrorHandler* errh) override;
    int initialize(ErrorHandler* errh) override { return join_clock(errh, this); }
    void take_state(Element* old, ErrorHandler*) override;
    void add_handlers() override;

    void on_push(int, surelink::PacketPtr cell) override;

  private:
    surelink::Time deadline() const override {
        return std::min({reorderer_.deadline(), rounder_.deadline(), resume_at_});
    }
    void on_deadline(surelink::Time now) override;
    void on_packet(surelink::ByteView packet) override;
    void on_rejection(surelink::Drop reason) override { count_drop(reason); }

    int set_limits(unsigned window, surelink::Duration timeout, ErrorHandler* errh);
    void apply_limits();
    void count_rounded();
    uint64_t lost() const { return reorderer_.lost() + rounder_.lost() + skipped_; }
    void deliver(surelink::PacketPtr cell, bool after_gap);
    void unpack(surelink::PacketPtr cell, bool after_gap);

    unsigned window_ = surelink::kReorderWindow;
    surelink::Duration timeout_{};
    bool window_given_ = false, timeout_given_ = false;
    surelink::Reorderer<surelink::PacketPtr> reorderer_{0, {}};
    surelink::LossRounder<surelink::PacketPtr> rounder_{surelink::system_random};
    surelink::Unpacker unpacker_;
    surelink::Fifo<std::pair<surelink::PacketPtr, bool>> backlog_; // each with its after_gap
    bool backlog_overflowed_ = false;
    uint64_t looked_at_ = 0; // the count of packets when the clock was last read
    surelink::Time now_, resume_at_ = surelink::kNever;
    uint64_t packets_ = 0, data_bytes_ = 0, shuffled_ = 0, skipped_ = 0, lost_at_reset_ = 0;
};

CLICK_ENDDECLS
