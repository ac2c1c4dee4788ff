#pragma once

#include "elements/repair/repairing.hh"

CLICK_DECLS

/*
=c

TFCRepair([MODE, I<keywords> TIMEOUT])

=s shaping

makes up for lost cells, with erasure codes and by sending them again

=d

Input 0 pulls cells from a TFCPad, and output 0 gives them to a SlotScheduler with 16 bytes in front.
Input 1 takes the peer's cells, and output 1 emits those that hold data, once each and in order, for a
TFCUnpad. It is its own inverse, and needs no other layer.

While the peer reports loss, cells that would have been cover carry codes of the last 64 that held
data. A full path gives up the share of its cells that the loss calls for, and none where that is
under 0.3%. What the codes do not mend is asked for and sent again, for six round trips, but from 0.5 to 2
s. The size, time and number of the cells stay as they are, and the layers below see the loss before repair.

Each end holds at most 16384 cells, and 2048 codes. Decoding takes at most half of the time, in turns
of about 100 us that yield to slots, and at most 40000 codes are made in a second. Malformed cells count as C<bad_repair>.

Before a SurelinkESP, it is used if both ends have it, the cells have a shim, and neither end has a
LOSS_WINDOW. Otherwise cells pass unchanged.

=over 8

=item MODE

C<auto>, the default, or C<off>. With installed SAs there is no handshake to say what the peer can, so it
is used only with C<on> at both ends.

=item TIMEOUT

The longest to hold cells behind a missing one, at most 10 s. By default they wait until the peer gives
it up, or 20 ms behind a TFCPace.

=back

=e

  ... -> TFCPad(1200) -> repair :: TFCRepair -> SlotScheduler(10Mbps) -> UDPIPEncap(...) -> ...
  ... -> Strip(28) -> [1]repair[1] -> TFCUnpad -> ...

=h state read-only

C<on>, C<off>, or C<unused> where the peer or the path does not allow it.

=h count read-only

Cells sent with its header. Of those, C<symbols_sent> had new data, C<codes_sent> a code, and
C<copies_sent> data that the peer had asked for.

=h reserve read-only

The share of a full path's cells that goes to codes now.

=h lost read-only

The peer's cells that did not arrive, with or without data.

=h delivered read-only

Cells emitted on output 1. Of those, C<decoded> came from codes, and C<resent> were sent again.

=h given_up read-only

Cells with data that stayed lost.

=h held read-only

Cells that wait now, with the missing ones among them.

=h wait read-only

The seconds for which a missing cell may merely be late, as the path has shown. C<timeout> is TIMEOUT.

=h drops read-only

Cells dropped.

=h drop_details read-only

A line for each reason: its name, the count, and seconds since the last.

=h reset write-only

Zeroes the counters.

=a

PathBond, TFCPad, TFCUnpad, SlotScheduler
*/
class TFCRepair : public surelink::RepairingElement, public surelink::Layer {
  public:
    TFCRepair() : RepairingElement(1) {}
    const char* class_name() const override { return "TFCRepair"; }
    const char* port_count() const override { return "2/2"; }
    const char* processing() const override { return "lh/lh"; }
    const char* flow_code() const override { return "xy/xy"; }

    int configure(Vector<String>& conf, ErrorHandler* errh) override;
    int initialize(ErrorHandler* errh) override { return join_clock(errh, this); }
    void take_state(Element* old, ErrorHandler*) override;
    void add_handlers() override;

    surelink::PacketPtr on_pull() override;
    void on_push(int, surelink::PacketPtr cell) override;

  private:
    int join(surelink::PathStack& own, ErrorHandler*) override;
    bool suits(const surelink::CellPlan& plan) const;
    size_t overhead(const surelink::CellPlan& plan) const override {
        return suits(plan) ? surelink::RepairHeader::kSize : 0;
    }
    void prepare(surelink::CellPlan& plan) override;
    void on_event(surelink::PathStack& own, surelink::PathEvent event, surelink::Time) override {
        note_event(own, event);
    }

    bool wanted_ = true, forced_ = false, used_ = true;
    size_t size_ = 0; // of its cells; zero until a seal or the first of them says
};

CLICK_ENDDECLS
