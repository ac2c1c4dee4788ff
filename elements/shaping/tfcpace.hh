#pragma once

#include "core/shaping/playout.hh"
#include "elements/api/element.hh"

CLICK_DECLS

/*
=c

TFCPace(DELAY)

=s shaping

lets received cells go at the pace at which they were sent

=d

Holds each cell until a fixed time after its departure from the far end, so that a LAN host cannot
see how the WAN has delayed or reordered it. That time is the usual transit plus DELAY. It is
reviewed every 5 s, and moves only in steps of half the DELAY. A cell that misses it is dropped as
C<late>; so after a route has grown longer by more than DELAY, nothing passes until the next review
or the one after. At most 65536 cells wait. Each slot's cells also wait a secret random time, of up
to an eighth of DELAY, which covers what receiving does to this machine's own timing.

It belongs after output 1 of a CongestionFeedback, which annotates the departure time, and before
the TFCUnpad. Packets without that annotation are counted, and pass at once. It changes neither
packets nor annotations, and needs no inverse.

With a DELAY, the SurelinkESP before it asks the peer to reserve a fixed share of its turns for
messages.

=over 8

=item DELAY

From 2 ms to 2 s; choose twice the most by which the path's delay varies. 0 lets everything pass.

=back

=h delay read-only

DELAY, in seconds.

=h count read-only

Packets received.

=h unpaced read-only

Those that had no departure time.

=h held read-only

Cells that wait now.

=h steps read-only

How often a review has moved the time.

=h drops read-only

Cells dropped.

=h drop_details read-only

A line for each reason: its name, the count, and seconds since the last.

=h reset write-only

Zeroes C<count>, C<unpaced> and the drops.

=a

CongestionFeedback, TFCUnpad
*/
class TFCPace : public surelink::BaseElement, surelink::Clock::Alarm {
  public:
    const char* class_name() const override { return "TFCPace"; }
    const char* port_count() const override { return "1/1"; }
    const char* processing() const override { return PUSH; }
    const char* flow_code() const override { return "x/x"; }

    int configure(Vector<String>& conf, ErrorHandler* errh) override;
    int initialize(ErrorHandler* errh) override;
    void take_state(Element* old, ErrorHandler*) override;
    void add_handlers() override;

    void on_push(int, surelink::PacketPtr cell) override;

  private:
    surelink::Time deadline() const override { return playout_.deadline(); }
    void on_deadline(surelink::Time now) override;

    surelink::Duration delay_{};
    surelink::Playout<surelink::PacketPtr> playout_{surelink::system_random};
    uint64_t unpaced_ = 0;
};

CLICK_ENDDECLS
