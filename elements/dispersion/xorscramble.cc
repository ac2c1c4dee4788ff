#include <click/config.h>

#include "xorscramble.hh"

CLICK_DECLS
using namespace surelink;

int XorScramble::configure(Vector<String>& conf, ErrorHandler* errh) {
    String key_file;
    return Args(conf, this, errh).read_p("KEY_FILE", key_file).complete() >= 0 &&
                   read_scrambler(key_file, scrambler_, errh)
               ? 0
               : -1;
}

void XorScramble::transform(WritablePacket& packet) {
    scrambler_->scramble(writable_bytes_of(packet));
    packet.clear_network_header();
}

PacketPtr XorScramble::change(PacketPtr packet) {
    if (!packet)
        return nullptr;
    WritablePtr writable(packet.release()->uniqueify());
    if (!writable) {
        count_drop(Drop::no_memory);
        return nullptr;
    }
    transform(*writable);
    ++count_;
    return writable;
}

void XorScramble::on_push(int, PacketPtr packet) {
    if (PacketPtr changed = change(std::move(packet)))
        output(0).push(changed.release());
}

CLICK_ENDDECLS
ELEMENT_REQUIRES(userlevel)
EXPORT_ELEMENT(XorScramble)
