#pragma once

#include <click/task.hh>

#include "core/shaping/jitter.hh"
#include "elements/api/element.hh"
#include "elements/io/departures.hh"

CLICK_DECLS

/*
=c

DepartureQueue([I<keywords> THREAD, JITTER])

=s shaping

holds sealed cells until their departure times, for a stock device

=d

Goes just before an element that sends at once what is pushed to it, such as ToDPDKDevice, in a graph
without a SurelinkSocket. The SlotSchedulers can then have a LEAD: cells are sealed ahead, wait
here, and leave in order at the times that their schedulers gave them. A slot's cells leave back to
back. Stock elements may add UDP, IP and Ethernet before this one, if they leave the timestamp and
annotation bytes 42, 43 and 46 alone.

Packets without a departure time, such as ARP, and those that have been held past it, go when no cell
is due within 200 us, or else one after each slot's cells. Up to 8192 cells and 256 other packets
wait; further ones count as C<overflow>.

If the element is held up for more than a slot, and at least 1 ms, the cells keep their order and
spacing, and the schedulers skip slots to make up for it. A graph can have only one DepartureQueue.
For several devices, put a Classifier after it. It refuses a graph in which one of Surelink's
elements could send it unsealed packets.

=over 8

=item THREAD

The number of a Click thread that does nothing else. It polls all the time, takes no lock of
Surelink's, and pushes the packets on, so whatever follows this element runs there. Give it a CPU of
its own. By default packets leave from the schedulers' thread, where they wait for whatever that is
doing, so that load shows in the send times.

=item JITTER

Each slot's cells leave later by a secret, normally distributed offset with this deviation, and a mean
of four times as much. At most 10 ms, and an eighth of the slot is the most that is used. Default:
that eighth.

=back

=e

  ... -> SlotScheduler(10Mbps, LEAD 2ms) -> SurelinkESP(...) -> UDPIPEncap(...) -> EtherEncap(...)
      -> DepartureQueue(THREAD 1) -> ToDPDKDevice(0, BURST 1, BLOCKING false);

=h count read-only

Packets taken in. C<length> is how many of them wait.

=h lateness read-only

Five numbers: the cells that were pushed on within 1 us of their time and offset, within 10 us, within
100 us, within 1 ms, and later. A stall counts once in the last, and its cells then have new times.

=h stalls read-only

How often the element was held up for so long that it postponed its cells.

=h drops read-only

Packets dropped.

=h drop_details read-only

A line for each reason: its name, the count, and seconds since the last.

=h reset write-only

Zeroes C<count>, C<lateness>, C<stalls> and the drops.

=a

SlotScheduler, SurelinkESP, SurelinkSocket
*/
class DepartureQueue : public surelink::BaseElement,
                       private surelink::Clock::Wan,
                       private surelink::Clock::Alarm {
  public:
    const char* class_name() const override { return "DepartureQueue"; }
    const char* port_count() const override { return PORTS_1_1; }
    const char* processing() const override { return PUSH; }

    int configure(Vector<String>& conf, ErrorHandler* errh) override;
    int initialize(ErrorHandler* errh) override;
    void take_state(Element* old, ErrorHandler*) override;
    void add_handlers() override;

    void on_push(int, surelink::PacketPtr packet) override;

#if HAVE_BATCH
    // FastClick gives a device's queues to the threads that say they will reach it.
    bool get_spawning_threads(Bitvector& threads, bool is_output, int port) override;
#endif

  private:
    bool is_strict() const override {
        return true;
    } // so other work yields, and no slot is shed
    void drain() override {}
    void flush(surelink::Time) override {}
    surelink::Duration slip() const override {
        return waiting_->slip();
    }
    void note_given_up(surelink::Duration time) override {
        waiting_->note_given_up(time);
    }

    surelink::Time deadline() const override;
    void on_deadline(surelink::Time now) override;

    bool has_thread() const {
        return thread_ >= 0;
    }
    int start_polling(ErrorHandler* errh);
    bool poll();
    surelink::Duration offset_for(const surelink::anno::Departure& departure);

    int thread_ = -1;
    surelink::Duration jitter_{};
    std::optional<surelink::SecretNoise> noise_;
    surelink::Time last_seen_; // a deadline must not move with the clock
    surelink::Time last_departure_;
    surelink::Duration last_offset_{};
    std::unique_ptr<surelink::Departures> waiting_ = std::make_unique<surelink::Departures>();
    std::unique_ptr<Task> poller_;
};

CLICK_ENDDECLS
