#pragma once

#include <click/notifier.hh>
#include <click/standard/storage.hh>

#include "core/shaping/packet_queue.hh"
#include "elements/api/element.hh"
#include "elements/api/path_stack.hh"

CLICK_DECLS

/*
=c

TFCQueue([I<keywords> DISCIPLINE, DELAY, RATE, CAPACITY, TARGET, INTERVAL, ECN])

=s aqm

queues IP packets for at most a given delay

=d

Holds as many bytes as leave in DELAY at the current rate, which it learns from the SlotScheduler
that pulls from it; there is always room for four packets, and for 64 KiB while a ModeGovernor
could raise the rate. Packets are found and checked as by
TFCPad. Those that are rejected or dropped go to output 1 if there is one. Nothing is changed in a
packet but its ECN mark. Like a Queue, it has an empty signal, and RED can watch its length.

=over 8

=item DISCIPLINE

C<fq_codel>, the default, gives each of 1024 flow buckets its turn, sparse ones first, and runs
CoDel on each (RFC 8290); when full, it drops from the longest, 8 packets at a time. While 16 or more
new flows offer more than the path carries and do not back off, they share three buckets: for SYNs, other TCP
and the rest. Flows that had lasted 0.3 s before that keep their own, if they had found one of 1024 places
free. Those of the others may be reordered when a flood starts or ends. C<red> is random early detection,
from 1/8 of the limit on. C<droptail> drops what does not fit.

=item DELAY

From 1 ms to 60 s, and in effect at least two slots. Default 100 ms.

=item RATE

The rate at which the queue is emptied. Only where no SlotScheduler pulls from it.

=item CAPACITY

The most packets, whatever their size: 1 to 1000000. Default 16384.

=item TARGET, INTERVAL

CoDel's. Defaults 5 ms and 100 ms. Both grow where TARGET is less than two slots, than the time
that 2250 bytes take, or than 3/4 of the round trip that a CongestionFeedback measures, up to half
of DELAY. With less, one TCP flow leaves cells empty after each drop.

=item ECN

Whether to mark ECN-capable packets rather than drop them. Default true.

=back

=h capacity read/write

CAPACITY. Likewise C<delay>, C<target> and C<interval>, in seconds.

=h config read/write

The arguments. DELAY, TARGET, INTERVAL and CAPACITY may change.

=h length read-only

Packets in the queue.

=h bytes read-only

Their bytes.

=h limit read-only

The most bytes, at the current rate.

=h count read-only

Packets received.

=h flooded read-only

Whether new flows share buckets now.

=h marks read-only

Packets marked.

=h drops read-only

Packets dropped.

=h drop_details read-only

A line for each reason: its name, the count, and seconds since the last.

=h reset write-only

Zeroes the counters.

=a

TFCPad, SlotScheduler
*/
class TFCQueue : public surelink::BaseElement, public surelink::Layer, surelink::Clock::Alarm {
  public:
    const char* class_name() const override { return "TFCQueue"; }
    const char* port_count() const override { return "1/1-2"; }
    const char* processing() const override { return "h/lh"; }
    const char* flow_code() const override { return "x/x"; }
    void* cast(const char* name) override;

    int configure(Vector<String>& conf, ErrorHandler* errh) override;
    int initialize(ErrorHandler* errh) override;
    void take_state(Element* old, ErrorHandler*) override;
    void add_handlers() override;

    void on_push(int, surelink::PacketPtr packet) override;
    surelink::PacketPtr on_pull() override;

  private:
    friend class surelink::PacketQueue<surelink::PacketPtr>;
    bool mark(surelink::PacketPtr& packet);
    void drop(surelink::PacketPtr packet, surelink::Drop reason);

    surelink::Role role() const override { return surelink::Role::queue; }
    void on_event(surelink::PathStack& path, surelink::PathEvent event, surelink::Time) override;
    surelink::Load load() const override { return {offered_bytes_, count_, queue_->bytes()}; }
    int change(const surelink::QueueSettings& settings, ErrorHandler* errh);
    void add_time_handlers(const char* name,
                           surelink::Duration& (*field)(surelink::QueueSettings&));
    void enqueue(surelink::PacketPtr packet);
    void show_length();
    surelink::Time deadline() const override { return shed_at_; }
    void on_deadline(surelink::Time now) override;
    void shed_later();

    surelink::Rate configured_rate_, rate_;
    surelink::Duration slot_{}, rtt_{};
    bool scheduled_ = false;
    bool watched_ = false; // a neighbour has asked for one of the next two
    ActiveNotifier nonempty_;
    Storage storage_; // shows RED and its like how many packets wait
    surelink::Time shed_at_ = surelink::kNever;
    uint64_t seed_ = 0;
    std::optional<surelink::PacketQueue<surelink::PacketPtr>> queue_;
    uint64_t marks_ = 0, offered_bytes_ = 0;
};

CLICK_ENDDECLS
