#pragma once

#include "core/limits/timetable.hh"
#include "elements/limits/limiter.hh"

CLICK_DECLS

/*
=c

RateTimetable(PATHS, TIMES [, I<keywords> MIN_RATE])

=s shaping

limits rates by the time of day

=d

Holds some paths to a rate that follows the gateway's local time, and so leaks nothing. It never
stops them. Congestion control, a ModeGovernor and a DataCap may go lower. It has no ports.

=over 8

=item PATHS

Names of SlotSchedulers, or of SurelinkPath compounds; several go in quotes: C<"p0 p1">.

=item TIMES

In quotes, entries of C<[DAY[-DAY]] HH:MM RATE>. Each holds until the next, and of two for the same
minute the later counts. The rates are for the fastest path, between its MIN_RATE and its RATE; each
other goes as far from its own MIN_RATE to its own RATE.

=item MIN_RATE

Default: that of each path's CongestionFeedback, or 200kbps.

=back

=e

  RateTimetable(path, "Mon-Fri 08:00 10Mbps, 18:00 1Mbps, 23:00 200kbps");

=h rate read-only

The limit in force.

=h paths read-only

The SlotSchedulers.

=h count read-only

Changes of the limit.

=h reset write-only

Zeroes C<count>.

=a

SlotScheduler, ModeGovernor, DataCap
*/
class RateTimetable : public surelink::Limiter {
  public:
    const char* class_name() const override { return "RateTimetable"; }
    const char* port_count() const override { return "0/0"; }
    const char* processing() const override { return AGNOSTIC; }

    int configure(Vector<String>& conf, ErrorHandler* errh) override;
    int initialize(ErrorHandler* errh) override;
    void take_state(Element* old, ErrorHandler*) override { inherit<RateTimetable>(old); }
    void add_handlers() override;

  private:
    void decide(surelink::Time instant) override;

    surelink::Rate min_rate_, rate_;
    std::optional<surelink::Timetable> table_;
};

CLICK_ENDDECLS
