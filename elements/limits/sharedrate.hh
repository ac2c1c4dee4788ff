#pragma once

#include "core/limits/rate_division.hh"
#include "elements/limits/limiter.hh"

CLICK_DECLS

/*
=c

SharedRate(PATHS, RATE)

=s shaping

divides an uplink's rate among paths

=d

Holds the sum of some paths' rates to RATE. Each path is assured a share in proportion to its own RATE,
and at least its MIN_RATE. It has no ports.

Four times a second, the others get what a path cannot use: all above MIN_RATE while its peer is silent, and
all above 1.25 times its recent rate while congestion, the peer or another limit holds it down. It gets that
back as its rate rises. Inner traffic has no part in this, so an idle path keeps its share. So does one under a
ModeGovernor, whose modes would otherwise show on the other paths.

=over 8

=item PATHS

Names of SlotSchedulers, or of SurelinkPath compounds; several go in quotes: C<"p0 p1">.

=item RATE

At least the sum of the paths' MIN_RATEs. That of a path without a CongestionFeedback is 200kbps, or its RATE
if that is lower.

=back

=e

  SharedRate("b c", 12Mbps);

=h rate read-only

RATE.

=h paths read-only

The SlotSchedulers.

=h assured read-only

Their assured shares in bit/s, in the same order.

=h shares read-only

Their limits now, likewise.

=h count read-only

Divisions that have changed a share.

=h reset write-only

Zeroes C<count>.

=a

SlotScheduler, CongestionFeedback, RateTimetable
*/
class SharedRate : public surelink::Limiter {
  public:
    const char* class_name() const override { return "SharedRate"; }
    const char* port_count() const override { return "0/0"; }
    const char* processing() const override { return AGNOSTIC; }

    int configure(Vector<String>& conf, ErrorHandler* errh) override;
    int initialize(ErrorHandler* errh) override;
    void take_state(Element* old, ErrorHandler*) override;
    void add_handlers() override;

  private:
    void decide(surelink::Time instant) override;
    bool set_limits(); // returns whether any has changed
    std::string listed(surelink::Rate surelink::RateDivision::Share::*which) const;

    surelink::Rate rate_;
    std::optional<surelink::RateDivision> division_;
};

CLICK_ENDDECLS
