#pragma once

#include "elements/api/element.hh"

CLICK_DECLS

/*
=c

FlowExpand()

=s ip

restores the packets that FlowCompress has compressed

=d

All others pass as they are. A packet grows to at most 9000 bytes, and to exactly the length that it
states, or it is dropped as C<bad_compression>. An ECN mark that it got on the way stays.

=h count read-only

Packets expanded.

=h drops read-only

Packets dropped.

=h drop_details read-only

A line for each reason: its name, the count, and seconds since the last.

=h reset write-only

Zeroes the counters.

=a

FlowCompress, TFCUnpad
*/
class FlowExpand : public surelink::BaseElement {
  public:
    FlowExpand() : BaseElement{surelink::kEmitsPlaintext} {}
    const char* class_name() const override { return "FlowExpand"; }
    const char* port_count() const override { return "1/1"; }
    const char* processing() const override { return PUSH; }

    void take_state(Element* old, ErrorHandler*) override { inherit<FlowExpand>(old); }
    void add_handlers() override { expose_counters(); }

    void on_push(int, surelink::PacketPtr packet) override;
};

CLICK_ENDDECLS
