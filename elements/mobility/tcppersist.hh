#pragma once

#include "core/mobility/persist/persistence.hh"
#include "elements/api/element.hh"
#include "elements/api/path_stack.hh"
#include "elements/mobility/persist_file.hh"
#include "elements/runtime/caller.hh"

CLICK_DECLS

/*
=c

TCPPersist(LIMIT [, I<keywords> BUFFER, BY_RTT, FLOWS, FILE])

=s tcp

keeps TCP connections alive while the tunnel is down

=d

Port 0 takes IP packets for one peer, and port 1 that peer's. It is its own inverse, and is needed at
both ends. While the tunnel is up, it only watches. The tunnel is down while all StealthSamplers after
output 0 find their paths silent, or a PathDisperse has too few; without any, write the C<up> handler.

In an outage, it answers the local hosts' segments, probes and keepalives on output 1, in the far
hosts' names and with a zero window, and keeps each connection's oldest segment. When the tunnel is
back, it sends that and opens the window, so the hosts go on without waiting out their back-off.

Other protocols, fragments, signed connections (TCP-MD5, TCP-AO), and connections that start in an
outage or do not fit pass untouched. It belongs before a FlowCompress.

=over 8

=item LIMIT

After an outage this long, up to 30 days, the connections are reset.

=item BUFFER

Bytes, up to 1000000000; default 0. With some, it keeps copies of unacknowledged data. In an outage
it acknowledges them after each connection's round trip, and takes more up to the connection's equal
share. Afterwards it delivers them at the pace of half the earlier flight, and resets a connection
after 8 time-outs in a row. B<Without FILE, what it has acknowledged is lost if the router stops.> A connection
whose opening it has not seen is held as without a buffer.

=item BY_RTT

If true, the default, it buffers only where at least half of the last 32 networks had a round trip no
longer than the present one's, once it knows four. Each return of the tunnel counts as a network.

=item FLOWS

The most connections: 1 to 1000000. Default 16384. When that many are known, one that has been idle
for an hour, or half open for 10 s, gives its place away.

=item FILE

A router that stops leaves the held connections and their data in this file, in the clear, and the next
one goes on with them. After a kill, or after LIMIT, the next one resets both hosts of each connection
that was owed data. It is written to as packets pass, so keep it in memory, as under F</run>.

=back

=h up read/write

Whether the tunnel is. It cannot be written where there are samplers.

=h state read-only

C<watching>, C<holding>, or C<expired> after LIMIT.

=h flows read-only

Connections known. C<held> of them have our window. C<untracked> counts packets that found no room.

=h buffering read-only

Whether it would buffer now. C<buffered> is the bytes in use.

=h outages read-only

How many. C<answers> counts the segments made for local hosts, C<promised_bytes> what they
acknowledged, C<restarts> the connections resumed, C<resent> the segments sent for them, and C<resets>
the connections ended.

=h count read-only

Packets passed as they were.

=h drops read-only

Packets dropped. Those that were answered or changed count as C<held>.

=h drop_details read-only

A line for each reason: its name, the count, and seconds since the last.

=h reset write-only

Zeroes C<count> and the drops.

=a

StealthSampler, FlowCompress
*/
class TCPPersist : public surelink::BaseElement,
                   surelink::Clock::Alarm,
                   surelink::tcp::Output,
                   public surelink::Caller {
  public:
    TCPPersist() : BaseElement{surelink::kEmitsPlaintext} {}
    const char* class_name() const override { return "TCPPersist"; }
    const char* port_count() const override { return "2/2"; }
    const char* processing() const override { return PUSH; }
    const char* flow_code() const override { return "xy/xy"; }

    int configure(Vector<String>& conf, ErrorHandler* errh) override;
    int initialize(ErrorHandler* errh) override;
    void take_state(Element* old, ErrorHandler*) override;
    void cleanup(CleanupStage) override;
    void add_handlers() override;

    void on_push(int port, surelink::PacketPtr packet) override;

  private:
    std::vector<Element*> callees() const override;
    surelink::Time deadline() const override;
    void on_deadline(surelink::Time now) override;
    void to_lan(surelink::ByteView packet) override {
        made_.emplace_back(1, surelink::copy_packet(packet));
    }
    void to_tunnel(surelink::ByteView packet) override {
        made_.emplace_back(0, surelink::copy_packet(packet));
    }
    void note_debt(size_t place, const surelink::tcp::Summary* summary) override {
        file_.note_debt(place, summary);
    }

    int open_file(ErrorHandler* errh);
    void follow_paths();
    void set_up(bool up);
    void emit();

    surelink::tcp::PersistSettings settings_;
    std::unique_ptr<surelink::tcp::Persistence> table_;
    String file_name_;
    surelink::PersistFile file_;
    std::vector<surelink::PathStack*> paths_; // those that are measured
    surelink::Time measure_at_ = surelink::kNever;

    // With their outputs. They leave once the table is done, since a graph may loop back.
    std::deque<std::pair<int, surelink::WritablePtr>> made_;
};

CLICK_ENDDECLS
