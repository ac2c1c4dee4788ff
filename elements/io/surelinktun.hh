#pragma once

#include <click/task.hh>

#include "core/base/fifo.hh"
#include "core/net/offload.hh"
#include "elements/api/element.hh"
#include "elements/io/tun_device.hh"

CLICK_DECLS

/*
=c

SurelinkTun(DEVNAME [, I<keywords> ADDRESSES, ROUTES, MTU, OFFLOAD, BUDGET])

=s comm

exchanges IP packets with the kernel through a TUN device

=d

Creates the device and brings it up; it goes away with the graph. Packets that the kernel routes to
it leave by the output, with the network header, the destination address and the timestamp set.
Packets on the input, found and checked as by TFCPad, wait in a queue of 8192 and then go to the
kernel. Neither direction ever holds up a slot.

Either port may be left out.

=over 8

=item DEVNAME

The device's name.

=item ADDRESSES

Its addresses with their prefix lengths, in quotes and separated by spaces:
C<"10.9.0.1/24 fd00:9::1/64">.

=item ROUTES

Prefixes to route to it, written in the same way. They get metric 1 in the main table.

=item MTU

From 576 to 9000; IPv6 needs 1280. Default 1500.

=item OFFLOAD

Whether to exchange TCP and UDP with the kernel in runs of up to 64 KB, which are cut up and joined here.
The graph sees ordinary packets either way, and where the kernel refuses, they go singly. Default
true.

=item BUDGET

The share of each millisecond that reading and writing may take, with all that the output and the
kernel do meanwhile: 0.05 to 1. Each direction may always have half of it. What a flood sends beyond
that is dropped. Default 0.5.

=back

=h count read-only

Packets emitted.

=h reads read-only

The system calls that took; C<writes> is the same for C<written>.

=h written read-only

Packets given to the kernel.

=h devname read-only

The device's name.

=h set_up read-only

False if the kernel has refused an address or a route in a hot swap, which is too late to fail it.

=h offloads read-only

Those in use: C<tso> for TCP, C<uso> for UDP.

=h drops read-only

Packets dropped, in either direction.

=h drop_details read-only

A line for each reason: its name, the count, and seconds since the last.

=h reset write-only

Zeroes the counters.

=a

SurelinkRoute, SurelinkSocket, KernelTun
*/
class SurelinkTun : public surelink::BaseElement, private surelink::Clock::Alarm {
  public:
    SurelinkTun() : BaseElement{surelink::kLaneBoundary, surelink::kEmitsPlaintext} {}
    const char* class_name() const override { return "SurelinkTun"; }
    const char* port_count() const override { return "0-1/0-1"; }
    const char* processing() const override { return PUSH; }
    const char* flow_code() const override { return "x/y"; }
    // Before the sockets, which may name its device.
    int configure_phase() const override { return CONFIGURE_PHASE_DEFAULT - 1; }

    int configure(Vector<String>& conf, ErrorHandler* errh) override;
    int initialize(ErrorHandler* errh) override;
    void take_state(Element* old, ErrorHandler* errh) override;
    void cleanup(CleanupStage) override;
    void add_handlers() override;

    void on_push(int, surelink::PacketPtr packet) override;
    void on_task() override;

  private:
    surelink::Time deadline() const override { return resume_at_; }
    void on_deadline(surelink::Time) override;
    void on_readable(int) override;

    enum Direction { kReading, kWriting };

    // Calls `step` until it returns false, a slot is due, or the turn is over. Returns whether any
    // of the budget is left.
    template <class Step>
    bool work(Direction direction, const Step& step);

    SurelinkTun* predecessor(Element* old) const;
    int set_up(const SurelinkTun* before, ErrorHandler* errh);
    surelink::WritablePtr take_packet(size_t length);
    bool read_one(surelink::Time now);
    void use_offloads(surelink::tun::Offloads wanted);
    bool write_some();
    void write_next();
    void write_one(const surelink::OffloadHeader& header, surelink::ByteView packet,
                   size_t segments);

    std::string device_name_;
    std::vector<surelink::Prefix> addresses_, routes_;
    unsigned mtu_ = 1500;
    bool offload_ = true, set_up_ = false;
    surelink::Duration budget_{};

    surelink::Descriptor device_;
    surelink::Bytes buffer_;
    size_t buffered_ = 0, next_segment_ = 0; // the latter is zero unless some are still to be cut
    surelink::WritablePtr spare_;
    surelink::Fifo<surelink::PacketPtr> to_write_;
    surelink::Coalescer coalescer_;
    surelink::Coalescer::Sink writer_;
    Task task_{this};

    surelink::Time period_end_, resume_at_ = surelink::kNever;
    std::array<surelink::Duration, 2> spent_{}; // by direction
    bool reading_ = true, writing_ = true;      // false while out of budget
    uint64_t reads_ = 0, writes_ = 0, written_ = 0;
};

CLICK_ENDDECLS
