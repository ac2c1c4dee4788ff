#pragma once

#include "core/limits/allowance.hh"
#include "elements/limits/calendar.hh"
#include "elements/limits/limiter.hh"
#include "elements/limits/usage_file.hh"

CLICK_DECLS

/*
=c

DataCap(PATHS, CAP, FILE [, I<keywords> DAY, REVIEW, MIN_RATE])

=s shaping

keeps what some paths send and receive in a month under a cap

=d

Counts the outer IP bytes of both directions, and at each review sets the most that this end and the
peer may send. The peer is told in a handshake. The count is of what shows on the WAN anyway, so this
leaks nothing. It has no ports.

The rest of the month at MIN_RATE is always set aside, and the paths never go below it, even beyond
the cap. What is left is spread evenly over the month. With a ModeGovernor it can be spent at any
speed, but no more than a week ahead of that.

=over 8

=item PATHS

Names of SlotSchedulers, or of SurelinkPath compounds; several go in quotes: C<"p0 p1">. Each needs a SurelinkESP.

=item CAP

With a decimal unit: C<500MB>, C<50GB> or C<2TB>.

=item FILE

Where the count is kept. It is written ahead, so a crash overcounts, by a thousandth of CAP or four seconds' traffic.

=item DAY

On which the month starts, at 00:00 local time: 1 to 28. Default 1.

=item REVIEW

Whole seconds, from 1 to 3600. Default 60 s.

=item MIN_RATE

Default: that of each path's CongestionFeedback, or 200kbps.

=back

=h cap read-only

CAP, in bytes.

=h used read-only

Bytes this month.

=h until read-only

The month's end, in seconds since 1970.

=h send_rate read-only

The limit on all the paths together. C<receive_rate> is the peer's.

=h state read-only

C<free>; C<slowed> while the limit is below RATE; C<least> at MIN_RATE; C<over> beyond the cap.

=h file_error read-only

Why the last write of FILE failed. Empty if it worked.

=h count_lost read-only

Whether FILE was empty or cut short at the start, so that this month's count began again at zero.

=h paths read-only

The SlotSchedulers.

=h count read-only

Changes of the limit.

=h reset write-only

Zeroes C<count>, and not C<used>.

=a

SlotScheduler, ModeGovernor, RateTimetable
*/
class DataCap : public surelink::Limiter {
  public:
    const char* class_name() const override { return "DataCap"; }
    const char* port_count() const override { return "0/0"; }
    const char* processing() const override { return AGNOSTIC; }
    // After the ModeGovernors, since it asks whether there is one.
    int configure_phase() const override { return CONFIGURE_PHASE_DEFAULT + 1; }

    int configure(Vector<String>& conf, ErrorHandler* errh) override;
    int initialize(ErrorHandler* errh) override;
    void take_state(Element* old, ErrorHandler*) override;
    void cleanup(CleanupStage) override;
    void add_handlers() override;

  private:
    void decide(surelink::Time instant) override;

    void count_until(surelink::Time time);
    void turn_month(std::time_t now);
    void review(std::time_t now);
    void write_ahead();
    const char* state() const;

    String path_;
    surelink::Rate min_rate_, tops_;
    int day_ = 1;
    surelink::Allowance allowance_;

    surelink::Month month_;
    surelink::Usage usage_, saved_;
    std::time_t short_until_ = 0; // the end of a month whose count was lost
    uint64_t metered_ = 0;        // what the paths' meters said when last counted
    surelink::UsageFile file_;
    bool owns_file_ = false; // a graph that never ran, or has been replaced, leaves it alone

    surelink::Time next_review_;
    surelink::Rate send_rate_, receive_rate_;
};

CLICK_ENDDECLS
