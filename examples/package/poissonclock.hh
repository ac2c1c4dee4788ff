#pragma once

#include "elements/api/path_clock.hh"

CLICK_DECLS

/*
=c

PoissonClock(RATE [, LEAD])

=s shaping

a clock of one's own, whose gaps are random

=d

Takes the place of a SlotScheduler, and has the same handlers. The gaps between cells are secret
draws from an exponential distribution, whose mean gives the rate in force.
*/
class PoissonClock : public surelink::PathClock {
  public:
    const char* class_name() const override { return "PoissonClock"; }
    const char* port_count() const override { return PORTS_1_1; }
    const char* processing() const override { return PULL_TO_PUSH; }

    int configure(Vector<String>& conf, ErrorHandler* errh) override;

  private:
    void start(surelink::Time earliest) override { next_ = earliest; }
    surelink::Time next_departure() const override { return next_; }
    void on_departure(surelink::Time departure) override;
    uint64_t give_up_until(surelink::Time time) override;

    surelink::Time next_;
};

CLICK_ENDDECLS
