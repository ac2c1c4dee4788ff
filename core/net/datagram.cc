#include "core/net/datagram.hh"

namespace surelink {
namespace {

constexpr uint8_t kHopLimit = 64;

} // namespace

void write_udp_headers(MutableBytes packet, const Endpoint& from, const Endpoint& to) {
    std::fill_n(packet.data(), to.overhead(), 0);
    if (to.address.is_v4()) {
        packet[0] = 0x45;
        packet[6] = 0x40; // don't fragment
        packet[8] = kHopLimit;
        packet[9] = ip::kUdp;
        copy_bytes({from.address.v4_bytes(), 4}, &packet[12]);
        copy_bytes({to.address.v4_bytes(), 4}, &packet[16]);
    } else {
        packet[0] = 0x60;
        packet[6] = ip::kUdp;
        packet[7] = kHopLimit;
        copy_bytes(from.address.bytes, &packet[8]);
        copy_bytes(to.address.bytes, &packet[24]);
    }
    ip::set_length(packet);

    const MutableBytes udp = packet.from(to.overhead() - kUdpHeader);
    store16(&udp[0], from.port);
    store16(&udp[2], to.port);
    store16(&udp[4], udp.size());
    const uint16_t checksum =
        ~ip::fold(ip::sum(udp, ip::pseudo_header_sum(packet, ip::kUdp, udp.size())));
    store16(&udp[6], checksum ? checksum : 0xffff);
}

std::optional<Datagram> read_udp(ByteView packet) {
    const ip::Transport transport = ip::find_transport(packet);
    const ByteView udp = transport.header;
    if (transport.protocol != ip::kUdp || udp.size() < kUdpHeader || load16(&udp[4]) != udp.size())
        return std::nullopt;
    return Datagram{{Address::of(ip::source(packet)), load16(&udp[0])},
                    {Address::of(ip::destination(packet)), load16(&udp[2])},
                    udp.from(kUdpHeader)};
}

} // namespace surelink
