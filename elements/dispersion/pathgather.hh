#pragma once

#include "elements/dispersion/scheme.hh"

CLICK_DECLS

/*
=c

PathGather([SCHEME, I<keywords> TIMEOUT, CAPACITY, KEY_FILE])

=s shaping

puts the shares of PathDisperse together again

=d

Takes the packets of all of one peer's paths, and emits each packet when its last share has come. One
whose share is lost is given up as C<incomplete>, and holds up no other. With C<split>, a wrong or
altered share is found, and costs its packet as C<bad_share>. Packets that are no shares of this SCHEME
are dropped as C<not_dispersed>. It does not authenticate: whoever can seal cells for one path can send
all the shares of a packet of their own.

=over 8

=item SCHEME

C<split>, the default, or C<scramble>.

=item TIMEOUT

How much later than its first share a packet's last may come: 1 ms to 60 s. Default 5 s, for a path
that sends a cell every 2 s.

=item CAPACITY

The most bytes that wait, from 100000 to 1000000000. Beyond it, the oldest are given up. Default
16000000, which is 100 ms at 1 Gbit/s.

=item KEY_FILE

For C<scramble>, as in XorScramble.

=back

=h count read-only

Packets put together.

=h waiting read-only

Packets that lack a share. C<bytes> is what they take.

=h drops read-only

Packets and shares dropped.

=h drop_details read-only

A line for each reason: its name, the count, and seconds since the last.

=h reset write-only

Zeroes the counters.

=a

PathDisperse, FlowExpand
*/
class PathGather : public surelink::BaseElement, surelink::Clock::Alarm {
  public:
    PathGather() : BaseElement{surelink::kEmitsPlaintext} {}
    const char* class_name() const override { return "PathGather"; }
    const char* port_count() const override { return "1/1"; }
    const char* processing() const override { return PUSH; }

    int configure(Vector<String>& conf, ErrorHandler* errh) override;
    int initialize(ErrorHandler* errh) override { return join_clock(errh, this); }
    void take_state(Element* old, ErrorHandler*) override;
    void add_handlers() override;

    void on_push(int, surelink::PacketPtr share) override;

  private:
    surelink::Time deadline() const override { return gatherer_.deadline(); }
    void on_deadline(surelink::Time now) override;
    void count_given_up();
    void restore();

    surelink::Scheme scheme_ = surelink::Scheme::split;
    surelink::Duration timeout_{};
    unsigned capacity_ = 16'000'000;
    surelink::Gatherer gatherer_;
    surelink::Bytes whole_;
    surelink::Packager packager_;
    std::optional<surelink::Scrambler> scrambler_;
};

CLICK_ENDDECLS
