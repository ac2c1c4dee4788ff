#pragma once

#include "core/congestion/feedback.hh"
#include "core/congestion/numbering.hh"
#include "elements/api/path_element.hh"

CLICK_DECLS

/*
=c

CongestionFeedback([CONTROLLER, I<keywords> MIN_RATE])

=s shaping

makes a SlotScheduler's rate follow the WAN, and nothing else

=d

Input 0 takes cells from a SlotScheduler, and output 0 emits them with a 32-byte shim in front: its
own sequence number, the departure time, and counts and delays of the cells that came the other
way. Input 1 takes the peer's cells, and output 1 emits them without the shim. It is its own
inverse. Cover cells carry feedback like any other, so inner traffic has no effect on it.

From the peer's reports, a controller sets the scheduler's rate between MIN_RATE and the scheduler's
RATE. It starts at the minimum, and falls back to it when no report has come for half a second (on a
slow or long path: two round trips and four cells each way). The clocks need not agree. When a
limit that held the rate down is lifted, it resumes at half of what the path carried before.

The timestamp annotation on input 1 is taken as the time of arrival. Where SurelinkSocket says that
it has dropped datagrams itself, the loss is not held against the WAN.

Before a SurelinkESP, the shim is encrypted with the cell, under next header 253. With a handshake,
it is left out unless both ends have this element and one has a controller; the rate is then fixed.
Without a SurelinkESP, the shim is always there, and securing it is up to the graph: it can wrap
any tunnel. Output 1 then has the sequence-number and epoch annotations for TFCUnpad.

An end that only sends can leave out output 1, and, if the controller is C<off>, input 1 too.

=over 8

=item CONTROLLER

C<delay>, the default, reacts to one-way delay before a queue overflows. C<loss> is Algorithm 1 of
Byrenheid et al., with MIN_RATE as its step. C<off> keeps the rate fixed, and only reports.

=item MIN_RATE

Default 200kbps, or the scheduler's RATE if that is lower.

=back

=e

  ... -> TFCPad(1200) -> SlotScheduler(10Mbps, OVERHEAD 28) -> cf :: CongestionFeedback
      -> UDPIPEncap(...) -> ...
  ... -> Strip(28) -> [1]cf[1] -> TFCUnpad -> ...

=h controller read/write

CONTROLLER. A new one starts at the minimum. Changing to or from C<off> takes a hot swap.

=h config read/write

The arguments, both of which may change.

=h min_rate read/write

MIN_RATE. Under a ModeGovernor, neither can be written.

=h state read-only

C<following> while reports come, C<waiting> while they do not, and C<unused> where cells have no shim.

=h rtt read-only

The smoothed round trip in seconds, without waits at either end. Empty before the first report.

=h reported read-only

Our cells that the peer has reported on. Of those, C<lost> did not arrive, and C<marked> came with
an ECN mark.

=h carried read-only

The rate that the path has lately carried, where that is less than MIN_RATE. Otherwise empty.

=h outages read-only

How often reports have stopped.

=h count read-only

Cells passed on output 0.

=h drops read-only

Cells dropped, in either direction.

=h drop_details read-only

A line for each reason: its name, the count, and seconds since the last.

=h reset write-only

Zeroes the counters.

=a

SlotScheduler, SurelinkESP, TFCPad
*/
class CongestionFeedback : public surelink::PathElement {
  public:
    const char* class_name() const override { return "CongestionFeedback"; }
    const char* port_count() const override { return "1-2/1-2"; }
    const char* processing() const override { return PUSH; }
    const char* flow_code() const override { return "xy/xy"; }

    int configure(Vector<String>& conf, ErrorHandler* errh) override;
    int initialize(ErrorHandler* errh) override;
    void take_state(Element* old, ErrorHandler*) override;
    void add_handlers() override;

    void on_push(int port, surelink::PacketPtr packet) override;

  private:
    surelink::Role role() const override { return surelink::Role::feedback; }
    int join(surelink::PathStack& own, ErrorHandler*) override;
    size_t overhead(const surelink::CellPlan& plan) const override {
        return plan.has_shim ? surelink::Shim::kSize : 0;
    }
    void prepare(surelink::CellPlan& plan) override;
    void on_event(surelink::PathStack&, surelink::PathEvent event, surelink::Time time) override;

    int set_controller(const std::string& name, ErrorHandler* errh);
    void add_shim(surelink::PacketPtr packet);
    void remove_shim(surelink::PacketPtr packet);

    std::string controller_;
    surelink::ControllerFactory factory_;
    surelink::Rate min_rate_ = surelink::kDefaultMinRate;
    bool scheduled_ = false, sealed_ = false, has_shim_ = true;
    bool framed_ = false; // another layer's header follows the shim
    std::optional<surelink::Feedback> feedback_;
    surelink::CellNumbering numbering_;
};

CLICK_ENDDECLS
