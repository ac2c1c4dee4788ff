#pragma once

#include "elements/api/element.hh"

CLICK_DECLS

/*
=c

SequenceGaps()

=s counters

counts the gaps in the numbers of incoming cells

=d

Goes before a TFCUnpad, and passes cells on unchanged.

=h gaps read-only

How often a cell has not followed the one before.
*/
class SequenceGaps : public surelink::BaseElement {
  public:
    const char* class_name() const override { return "SequenceGaps"; }
    const char* port_count() const override { return PORTS_1_1; }
    const char* processing() const override { return PUSH; }

    void add_handlers() override;
    void on_push(int, surelink::PacketPtr cell) override;

  private:
    uint32_t last_ = 0;
    uint64_t gaps_ = 0;
};

CLICK_ENDDECLS
