#pragma once

#include <click/notifier.hh>

#include "core/dispersion/scrambler.hh"
#include "core/dispersion/shares.hh"
#include "core/base/token_bucket.hh"
#include "elements/api/element.hh"
#include "elements/api/path_stack.hh"

CLICK_DECLS

/*
=c

PathDisperse([SCHEME, I<keywords> MIN_PATHS, TRUSTED, KEY_FILE])

=s shaping

sends a share of each packet on every path, so that one path tells nothing

=d

Pulls IP packets, and makes a share of each for every output that works. A TFCPad pulls from each
output, as in a SurelinkDispersedPath, and one TFCQueue belongs before the input. Shares are IP
packets with 20 bytes of header that say nothing of the packet. Their sizes follow the paths' current
rates. PathGather is the inverse.

A path works unless its StealthSampler finds it silent. One that is recovering, or has a bad verdict,
is left out as long as enough others remain. With too few, all packets are dropped as
C<too_few_paths>, so that jamming some paths cannot bring everything onto the rest. An output holds
20 ms of shares at its rate, or two slots; beyond that, the others wait for it. At most 100,000 packets
a second are dispersed, and 200 at once, so that the work cannot hold up a slot.

=over 8

=item SCHEME

C<split>, the default, is an all-or-nothing transform that adds 48 bytes. No share has under 32 bytes,
and without all of them, only the packet's length can be learned. C<scramble> is XorScramble, with the
first share on a trusted path. B<It is weak>, and for comparison only.

=item MIN_PATHS

From 2, the default, to the number of outputs.

=item TRUSTED

Output numbers, in quotes. One of these must be among the paths. C<scramble> needs it.

=item KEY_FILE

For C<scramble>, as in XorScramble.

=back

=h scheme read-only

SCHEME. Likewise C<min_paths>.

=h state read-only

C<dispersing>, C<too_few_paths> or C<no_trusted_path>.

=h shares read-only

The part of a large packet that each output would get.

=h paths read-only

The StealthSampler of each output, or C<->.

=h count read-only

Packets dispersed.

=h drops read-only

Packets dropped.

=h drop_details read-only

A line for each reason: its name, the count, and seconds since the last.

=h reset write-only

Zeroes the counters.

=a

PathGather, ConsistentHashSplit, TFCQueue, XorScramble
*/
class PathDisperse : public surelink::BaseElement {
  public:
    PathDisperse() : BaseElement{surelink::kEmitsPlaintext} {}
    const char* class_name() const override { return "PathDisperse"; }
    const char* port_count() const override { return "1/2-16"; }
    const char* processing() const override { return PULL; }
    void* port_cast(bool is_output, int port, const char* name) override;

    int configure(Vector<String>& conf, ErrorHandler* errh) override;
    int initialize(ErrorHandler* errh) override;
    void take_state(Element* old, ErrorHandler*) override;
    void add_handlers() override;

    surelink::PacketPtr on_pull_from(int port) override;

  private:
    enum class State { dispersing, too_few_paths, no_trusted_path };
    using Ports = std::vector<size_t>;

    // To each path, its output is the queue.
    struct Path : surelink::Layer {
        surelink::Role role() const override { return surelink::Role::queue; }
        int join(surelink::PathStack& own, ErrorHandler* errh) override;
        void on_event(surelink::PathStack&, surelink::PathEvent event, surelink::Time) override;
        surelink::Load load() const override;
        surelink::Rate rate() const { return stack ? stack->pace.current : surelink::Rate(); }
        bool is_full() const;

        PathDisperse* owner = nullptr;
        const surelink::PathStack* stack = nullptr;
        surelink::PathStack* measured =
            nullptr; // the same, unless a queue parts its sampler from it
        bool trusted = false, used = false;
        std::deque<surelink::PacketPtr> shares;
        size_t bytes = 0;
        uint64_t offered_bytes = 0, offered_packets = 0;
    };

    // To the queues before it, it is one clock with the sum of the paths' rates.
    struct Puller : surelink::Layer {
        surelink::Role role() const override { return surelink::Role::clock; }
    };

    State choose(Ports& chosen) const;
    State judge(const Ports& ports) const;
    void use(const Ports& chosen);
    void tell_queues();
    void disperse(surelink::ByteView packet);

    surelink::Scheme scheme_ = surelink::Scheme::split;
    unsigned min_paths_ = 2;
    bool needs_trusted_ = false;
    std::deque<Path> paths_;
    Puller puller_;
    surelink::PathStack* queues_ = nullptr;
    Notifier never_empty_{
        NotifierSignal::busy_signal()}; // shares may wait while the queue is empty

    Ports chosen_, candidates_; // a trusted one first
    // A packet takes some 3 us while a slot is being filled, so a flood must not choose how many.
    surelink::TokenBucket work_{std::chrono::microseconds(10), 200};
    uint32_t next_number_ = 0;
    surelink::Random random_;
    surelink::Bytes whole_;
    surelink::Packager packager_;
    std::optional<surelink::Scrambler> scrambler_;
};

CLICK_ENDDECLS
