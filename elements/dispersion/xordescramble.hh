#pragma once

#include "elements/dispersion/xorscramble.hh"

CLICK_DECLS

/*
=c

XorDescramble([KEY_FILE])

=s basicmod

undoes XorScramble

=d

It has the same argument, and sets the network header where the result is an IP packet.
It cannot tell whether the bytes were changed on the way.

=h count read-only

Packets passed.

=h drops read-only

Packets dropped for lack of memory.

=h reset write-only

Zeroes the counters.

=a

XorScramble, PathGather
*/
class XorDescramble : public XorScramble {
  public:
    const char* class_name() const override { return "XorDescramble"; }
    const char* port_count() const override { return "1/1"; }
    const char* processing() const override { return AGNOSTIC; }

  private:
    void transform(WritablePacket& packet) override;
};

CLICK_ENDDECLS
