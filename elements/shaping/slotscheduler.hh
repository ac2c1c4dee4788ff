#pragma once

#include "core/schedule.hh"
#include "elements/common/element.hh"
#include "elements/common/stack.hh"

CLICK_DECLS

/*
=c

SlotScheduler(RATE [, I<keywords> SLOT, LEAD, OVERHEAD])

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

With a unit, such as C<10Mbps>: from 1kbps to 100Gbps.

=item SLOT

From 50 us to 1 s. Default 1 ms.

=item LEAD

How long before its departure time a packet is pushed: at most 500 ms. Default 0. With a lead,
SurelinkSocket sends each cell on time however busy the graph is; other sinks would send it early.
All schedulers that have a lead must have the same.

=item OVERHEAD

Bytes that later elements add to each packet, and that RATE should include: 28 for UDPIPEncap.
Default 0. Not with a SurelinkESP.

=back

=h rate read/write

The configured rate. A new one takes effect on the scheduler's next whole second, so that the
moment of the write does not show. Do not let it follow demand: that is a covert channel. A second
word may name the time before which it must not, in seconds on the clock of StealthSampler's logs.
Before a StealthSampler, a rate below the lowest so far waits one more second, for the peer to be told.
Reading gives the last rate that was written; C<configured_rate> gives RATE. Under a ModeGovernor, it
cannot be written.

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
class SlotScheduler : public surelink::BaseElement,
                      private surelink::Clock::Scheduler,
                      private surelink::Limited,
                      private surelink::Turns {
  public:
    const char* class_name() const override { return "SlotScheduler"; }
    const char* port_count() const override { return "1/1"; }
    const char* processing() const override { return PULL_TO_PUSH; }
    const char* flow_code() const override { return "x/x"; }
    int configure_phase() const override { return surelink::kIntroductionPhase; }
    void* cast(const char* name) override;

    int configure(Vector<String>& conf, ErrorHandler* errh) override;
    int initialize(ErrorHandler* errh) override;
    void take_state(Element* old, ErrorHandler*) override;
    void add_handlers() override;

  private:
    surelink::Time next_departure() const override { return schedule_->next_slot(); }
    surelink::Duration lead() const override { return lead_; }
    surelink::Duration slot() const override { return slot_; }
    void fill_slot() override;
    void skip_until(surelink::Time time) override;
    void note_stall(surelink::Time since) override;

    surelink::Rate top_rate() const override { return configured_rate_; }
    surelink::Rate min_rate() const override;
    bool follows_demand() const override { return limit_.follows_demand; }
    const surelink::WireMeter* meter() const override {
        return planner_ ? planner_->meter() : nullptr;
    }
    int attach_limit(const surelink::RateLimit& limit, ErrorHandler* errh) override;
    void review_limits(surelink::Time instant) override;
    void govern() override;
    surelink::Rate capacity() const override;
    surelink::Rate capacity(surelink::Rate rate, size_t packet_size) const override;
    surelink::Load load() const override;
    surelink::Rate inner_rate(surelink::Rate rate, size_t packet_size) const;
    surelink::Rate goal() const { return capped(capped(rate_, peer_cap_), limit_.rate); }
    void promise_cutoff();
    void bring_forward(surelink::Time event) override;

    int find_neighbours(ErrorHandler* errh);
    int check_way_out(int hops, ErrorHandler* errh);
    int check_way_in(ErrorHandler* errh);
    void announce_rate();
    void take_turn(surelink::Time departure);
    void use_rate(surelink::Rate rate);
    int request_rate(const String& text, ErrorHandler* errh);

    surelink::Rate configured_rate_, rate_, requested_rate_;
    surelink::Rate announced_rate_,
        coming_rate_; // the lowest that the peer must expect, and the next
    surelink::Time request_due_ = surelink::kNever;
    surelink::Duration slot_{}, lead_{};
    unsigned overhead_ = 0;

    size_t last_size_ = 0; // on the wire
    size_t fitting_size_ = 0, cell_overhead_ = 0;
    surelink::Rate peer_cap_;

    std::vector<const surelink::RateLimit*> limits_;
    surelink::RateLimit limit_; // all of them, as one
    bool governed_ = false;

    surelink::RateControl* control_ = nullptr;
    surelink::CellSampler* sampler_ = nullptr;
    surelink::CellPlanner* planner_ = nullptr;
    std::vector<surelink::CellSource*> sources_;
    std::vector<surelink::RateListener*> listeners_;

    std::optional<surelink::Schedule> schedule_;
    surelink::Time start_, last_departure_;
    uint64_t slots_ = 0, missed_slots_ = 0;
    std::optional<surelink::Time> last_missed_;
};

CLICK_ENDDECLS
