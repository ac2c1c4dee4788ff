// UDP datagrams as whole IP packets, for cells that travel inside another tunnel.
#pragma once

#include "core/net/address.hh"
#include "core/net/ip.hh"

namespace surelink {

// `packet` has to.overhead() bytes of room, and then the payload. Both ends have one IP version.
void write_udp_headers(MutableBytes packet, const Endpoint& from, const Endpoint& to);

struct Datagram {
    Endpoint from, to;
    ByteView payload;
};

// Nothing for a fragment, or anything else that is no plain datagram. The checksum is not checked:
// cells have a better one. The packet must have passed ip::trim.
std::optional<Datagram> read_udp(ByteView packet);

} // namespace surelink
