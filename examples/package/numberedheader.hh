#pragma once

#include "elements/api/path_element.hh"

CLICK_DECLS

/*
=c

NumberedHeader()

=s shaping

a layer of one's own, which puts an 8-byte count before each cell

=d

Goes anywhere between a SlotScheduler and a SurelinkESP, except just before a StealthSampler. Port 0
adds the header, and port 1 takes the peer's off. The path makes room for it.

=h missing read-only

How many of the peer's numbers have been skipped.
*/
class NumberedHeader : public surelink::PathElement {
  public:
    const char* class_name() const override { return "NumberedHeader"; }
    const char* port_count() const override { return "2/2"; }
    const char* processing() const override { return PUSH; }
    const char* flow_code() const override { return "xy/xy"; }

    // The two questions that a layer answers.
    size_t overhead(const surelink::CellPlan&) const override { return kSize; }
    void prepare(surelink::CellPlan& plan) override { number_ += plan.carries_data; }

    void add_handlers() override;
    void on_push(int port, surelink::PacketPtr cell) override;

  private:
    static constexpr size_t kSize = 8;

    uint64_t number_ = 0, received_ = 0, missing_ = 0;
};

CLICK_ENDDECLS
