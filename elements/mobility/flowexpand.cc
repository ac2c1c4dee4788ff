#include <click/config.h>

#include "flowexpand.hh"

#include "core/mobility/compression.hh"

CLICK_DECLS
using namespace surelink;

void FlowExpand::on_push(int, PacketPtr packet) {
    ByteView wrapper;
    if (find_ip(*packet, wrapper) || !ip::is_compressed(wrapper))
        return output(0).push(packet.release());
    const size_t length = expanded_length(wrapper);
    WritablePtr whole = length ? make_packet(length) : nullptr;
    if (!whole || !expand(wrapper, writable_bytes_of(*whole)))
        return count_drop(length && !whole ? Drop::no_memory : Drop::bad_compression);
    whole->copy_annotations(packet.get());
    mark_ip_header(*whole);
    ++count_;
    output(0).push(whole.release());
}

CLICK_ENDDECLS
ELEMENT_REQUIRES(userlevel)
EXPORT_ELEMENT(FlowExpand)
