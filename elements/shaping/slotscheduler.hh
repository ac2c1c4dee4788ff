#pragma once

#include "core/shaping/schedule.hh"
#include "elements/api/path_clock.hh"

CLICK_DECLS

/*
=c

SlotScheduler(RATE [, I<keywords> SLOT, LEAD, OVERHEAD, ACTIVE])

=s shaping

pulls cells and pushes them on at a fixed rate

=d

Divides time into slots, on absolute deadlines. In each it pulls and pushes a whole number of
packets, and the fraction carries over; a slot with none wakes nobody. The timestamp annotation is
set to the slot's time, the packet's departure time. If the input has nothing, that time is not
saved up. After a stall of more than a slot (at least 1 ms), the slots that were missed are
counted and skipped, not sent in a burst. Several SlotSchedulers share one timer, and are staggered
within the slot; beyond 16 of them, also over the gap between their packets. It needs no inverse.

If the packets go on to a CongestionFeedback, RATE is the goal, and that element sets the rate.

If they go on to a SurelinkESP, RATE includes the ESP, UDP and IP headers. That element is
asked what each cell is for before anything is pulled: it may take the time for a handshake, or
leave it empty while it has no keys. The SPI and sequence-number annotations are then set.

=over 8

=item RATE

With a unit, such as C<10Mbps>: from 1kbps to 100Gbps. Or in packets a second, such as C<1000pps> or C<2.5kpps>.
After a TFCPad, that stands for the bit rate of so many cells of the configured size. Without one, packets of any size
count alike, the handlers speak of packets too, and no CongestionFeedback, SurelinkESP or limiter can be on the path.

=item SLOT

From 50 us to 1 s. Default 1 ms.

=item LEAD

How long before its departure time a packet is pushed: at most 500 ms. Default 0. With a lead,
SurelinkSocket sends each cell on time however busy the graph is; other sinks would send it early.
All schedulers that have a lead must have the same.

=item OVERHEAD

Bytes that later elements add to each packet, and that RATE should include: 28 for UDPIPEncap.
Default 0. Not with a SurelinkESP.

=item ACTIVE

If false, it pulls and sends nothing, not even a handshake. Default true.

=back

=h rate read/write

The configured rate. A new one takes effect on the scheduler's next whole second, so that the
moment of the write does not show. Do not let it follow demand: that is a covert channel. A second
word may name the time before which it must not, in seconds on the clock of StealthSampler's logs.
Before a StealthSampler, a rate below the lowest so far waits one more second, for the peer to be told.
Reading gives the last rate that was written; C<configured_rate> gives RATE. Under a ModeGovernor, it
cannot be written.

=h active read/write

ACTIVE. Like a rate, it takes effect on the scheduler's next whole second, and cannot be written under a ModeGovernor.

=h config read/write

The arguments. RATE and ACTIVE may change.

=h goal_rate read-only

The lowest of that, the peer's MAX_RECEIVE_RATE, and what a ModeGovernor, a RateTimetable and a
DataCap allow.

=h current_rate read-only

The rate in force, which congestion may have lowered further.

=h slot read-only

In seconds.

=h lead read-only

In seconds.

=h count read-only

Packets pushed.

=h slots read-only

Slots in which cells were due and were served.

=h missed_slots read-only

Slots in which cells were due and were skipped.

=h missed_age read-only

Seconds since the last of those.

=h reset write-only

Zeroes the counters.

=a

TFCPad, CongestionFeedback, StealthSampler, SurelinkESP, SurelinkSocket, ModeGovernor
*/
class SlotScheduler : public surelink::PathClock {
  public:
    const char* class_name() const override { return "SlotScheduler"; }
    const char* port_count() const override { return "1/1"; }
    const char* processing() const override { return PULL_TO_PUSH; }
    const char* flow_code() const override { return "x/x"; }

    int configure(Vector<String>& conf, ErrorHandler* errh) override;
    void take_state(Element* old, ErrorHandler* errh) override;

  private:
    void start(surelink::Time earliest) override;
    surelink::Time next_departure() const override { return schedule_->next_slot(); }
    void on_departure(surelink::Time departure) override;
    uint64_t give_up_until(surelink::Time time) override { return schedule_->skip_until(time); }
    void on_event(surelink::PathStack& own, surelink::PathEvent event,
                  surelink::Time time) override;

    std::optional<surelink::Schedule> schedule_;
    surelink::Time last_departure_;
};

CLICK_ENDDECLS
