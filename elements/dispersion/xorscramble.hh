#pragma once

#include "elements/dispersion/scheme.hh"

CLICK_DECLS

/*
=c

XorScramble([KEY_FILE])

=s basicmod

XORs each byte with the 64 before it; this is weak

=d

The scrambler of Kato et al., started afresh for each packet. It takes any bytes, keeps their number,
and clears the network header. XorDescramble is the inverse.

B<It hides little>: whoever knows 65 bytes in a row can read all that they have next to them, with no
key. Use PathDisperse's C<split>.

=over 8

=item KEY_FILE

A key in base64, from which the 64 bytes before the first are derived. Default: all zeros.

=back

=h count read-only

Packets passed.

=h drops read-only

Packets dropped for lack of memory.

=h reset write-only

Zeroes the counters.

=a

XorDescramble, PathDisperse
*/
class XorScramble : public surelink::BaseElement {
  public:
    const char* class_name() const override { return "XorScramble"; }
    const char* port_count() const override { return "1/1"; }
    const char* processing() const override { return AGNOSTIC; }

    int configure(Vector<String>& conf, ErrorHandler* errh) override;
    void take_state(Element* old, ErrorHandler*) override { inherit<XorScramble>(old); }
    void add_handlers() override { expose_counters(); }

    void on_push(int, surelink::PacketPtr packet) override;
    surelink::PacketPtr on_pull() override { return change(surelink::PacketPtr(input(0).pull())); }

  protected:
    virtual void transform(WritablePacket& packet);

    std::optional<surelink::Scrambler> scrambler_;

  private:
    surelink::PacketPtr change(surelink::PacketPtr packet);
};

CLICK_ENDDECLS
