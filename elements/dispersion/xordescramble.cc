#include <click/config.h>

#include "xordescramble.hh"

CLICK_DECLS
using namespace surelink;

void XorDescramble::transform(WritablePacket& packet) {
    scrambler_->descramble(writable_bytes_of(packet));
    mark_if_ip(packet);
}

CLICK_ENDDECLS
ELEMENT_REQUIRES(userlevel)
EXPORT_ELEMENT(XorDescramble)
