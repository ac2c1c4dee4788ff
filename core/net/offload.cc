#include "core/net/offload.hh"

#include "core/net/ip.hh"

#include <utility>

namespace surelink {
namespace {

constexpr size_t kTcpHeader = 20, kTcpSequence = 4, kTcpFlags = 13, kTcpChecksum = 16;
constexpr size_t kUdpLength = 4, kUdpChecksum = 6;
constexpr size_t kMaxDatagrams = 64; // in one write; the kernel's limit
constexpr uint8_t kFin = 0x01, kPush = 0x08, kAck = 0x10, kEce = 0x40, kCwr = 0x80;

size_t tcp_header_length(ByteView tcp) {
    return (tcp[12] >> 4) * size_t{4};
}

size_t plain_ip_header(ByteView packet) {
    return ip::version(packet) == 4 ? kIpv4Header : kIpv6Header;
}

uint8_t plain_protocol(ByteView packet) {
    return packet[ip::version(packet) == 4 ? 9 : 6];
}

// The checksum field holds the pseudo-header's sum; adds the rest, and `beyond` for what follows it.
void complete_checksum(MutableBytes transport, size_t field, uint64_t beyond = 0) {
    const uint16_t checksum = ~ip::fold(ip::sum(transport, beyond));
    const bool udp = field != kTcpChecksum; // where zero means "none"
    store16(&transport[field], checksum == 0 && udp ? 0xffff : checksum);
}

// One's complement addition.
uint16_t add(uint32_t a, uint32_t b) {
    const uint32_t total = a + b;
    return (total & 0xffff) + (total >> 16);
}

bool same(ByteView a, ByteView b, size_t from, size_t to) {
    return std::memcmp(a.data() + from, b.data() + from, to - from) == 0;
}

bool same_hosts(ByteView a, ByteView b) {
    return ip::version(a) == ip::version(b) &&
           (ip::version(a) == 4 ? same(a, b, 12, kIpv4Header) : same(a, b, 8, kIpv6Header));
}

// Zero unless it is an ordinary segment or datagram with data.
size_t transport_header_length(uint8_t protocol, ByteView transport) {
    if (protocol == ip::kUdp)
        return transport.size() > kUdpHeader && load16(&transport[kUdpChecksum]) != 0 &&
                       load16(&transport[kUdpLength]) == transport.size()
                   ? kUdpHeader
                   : 0;
    const bool usual = protocol == ip::kTcp && transport.size() > kTcpHeader &&
                       tcp_header_length(transport) >= kTcpHeader &&
                       tcp_header_length(transport) < transport.size() &&
                       (transport[kTcpFlags] & ~(kPush | kEce)) == kAck;
    return usual ? tcp_header_length(transport) : 0;
}

// Of a packet that is to be cut up; zero if it does not fit its header.
size_t length_of_headers(const OffloadHeader& header, ByteView packet) {
    const bool udp = header.type == OffloadHeader::kUdp;
    const size_t start = header.checksum_start, least = udp ? kUdpHeader : kTcpHeader;
    if (!(header.flags & OffloadHeader::kNeedsChecksum) || header.segment_size == 0 ||
        start + least > packet.size() || start < plain_ip_header(packet))
        return 0;
    const bool v4 = ip::version(packet) == 4;
    if ((!v4 && ip::version(packet) != 6) || (v4 && start != ip::v4_header_length(packet)) ||
        (!udp && header.type != (v4 ? OffloadHeader::kTcp4 : OffloadHeader::kTcp6)))
        return 0;
    const size_t transport = udp ? kUdpHeader : tcp_header_length(packet.from(start));
    return transport >= least && start + transport < packet.size() ? start + transport : 0;
}

} // namespace

Rejection segment(const OffloadHeader& header, ByteView packet,
                  const std::function<MutableBytes(size_t)>& allocate,
                  const std::function<void()>& finish) {
    size_t next = 0;
    return segment_some(header, packet, next, SIZE_MAX, allocate, finish);
}

Rejection segment_some(const OffloadHeader& header, ByteView packet, size_t& next, size_t most,
                       const std::function<MutableBytes(size_t)>& allocate,
                       const std::function<void()>& finish) {
    const size_t start = header.checksum_start, first = std::exchange(next, 0);
    const bool needs_checksum = header.flags & OffloadHeader::kNeedsChecksum;
    if (needs_checksum && start + header.checksum_offset + 2 > packet.size())
        return Drop::bad_offload;

    if (header.type == OffloadHeader::kWhole) {
        const MutableBytes out = allocate(packet.size());
        if (!out.data())
            return Drop::no_memory;
        copy_bytes(packet, out.data());
        if (needs_checksum)
            complete_checksum(out.from(start), header.checksum_offset);
        finish();
        return {};
    }

    const ByteView headers = packet.first(length_of_headers(header, packet));
    if (headers.empty())
        return Drop::bad_offload;
    const bool udp = header.type == OffloadHeader::kUdp;
    const size_t field = udp ? kUdpChecksum : kTcpChecksum;
    const ByteView transport = packet.from(start);
    const ByteView data = packet.from(headers.size());
    // Taken from the kernel's sum, which is right also where a routing header names the destination.
    const uint16_t lengthless_sum = add(load16(&transport[field]), uint16_t(~transport.size()));

    for (size_t index = first, offset = 0; (offset = index * header.segment_size) < data.size();
         ++index) {
        if (index - first == most) {
            next = index;
            break;
        }
        const ByteView piece = data.slice(offset, header.segment_size);
        const MutableBytes out = allocate(headers.size() + piece.size());
        if (!out.data())
            return Drop::no_memory;
        const uint64_t data_sum = ip::sum(piece); // reading the copy would wait for the cache
        copy_bytes(headers, out.data());
        copy_bytes(piece, &out[headers.size()]);
        if (ip::version(packet) == 4)
            store16(&out[4], load16(&packet[4]) + index);
        ip::set_length(out);

        const MutableBytes own = out.from(start);
        if (udp) {
            store16(&own[kUdpLength], own.size());
        } else {
            store32(&own[kTcpSequence], load32(&transport[kTcpSequence]) + offset);
            if (offset != 0)
                own[kTcpFlags] &= ~kCwr;
            if (offset + piece.size() != data.size())
                own[kTcpFlags] &= ~(kFin | kPush);
        }
        store16(&own[field], add(lengthless_sum, own.size()));
        complete_checksum(own.first(own.size() - piece.size()), field, data_sum);
        finish();
    }
    return {};
}

Coalescer::Coalescer() {
    for (Run& run : runs_)
        run.packet.reserve(kMaxOffloadPacket);
}

// The length of all headers of an intact packet that could be joined; zero for any other.
size_t Coalescer::joinable_headers(ByteView packet) const {
    const bool plain =
        ip::version(packet) == 6 || (packet[0] == 0x45 && (load16(&packet[6]) & 0x3fff) == 0 &&
                                     ip::fold(ip::sum(packet.first(kIpv4Header))) == 0xffff);
    const uint8_t protocol = plain_protocol(packet);
    const ByteView transport = packet.from(plain_ip_header(packet));
    const size_t length = plain && (joins_udp || protocol != ip::kUdp)
                              ? transport_header_length(protocol, transport)
                              : 0;
    // The kernel trusts the checksum of a joined packet, so a damaged one must stay apart.
    if (length == 0 ||
        ip::fold(ip::sum(transport, ip::pseudo_header_sum(packet, protocol, transport.size()))) !=
            0xffff)
        return 0;
    return plain_ip_header(packet) + length;
}

void Coalescer::handle_packet(ByteView packet, const Sink& sink) {
    const size_t headers = joinable_headers(packet);
    const size_t ports = plain_ip_header(packet);
    Run* unused = nullptr;
    for (Run& run : runs_) {
        if (!run.packet.empty() && same_hosts(run.packet, packet) &&
            (headers == 0 || same(run.packet, packet, ports, ports + 4))) {
            if (headers != 0 && continues(run, packet, headers)) {
                run.packet.insert(run.packet.end(), packet.begin() + headers, packet.end());
                if (plain_protocol(packet) == ip::kTcp)
                    run.packet[ports + kTcpFlags] |= packet[ports + kTcpFlags];
                ++run.segments;
                return;
            }
            flush(run, sink);
        }
        if (run.packet.empty() && !unused)
            unused = &run;
    }
    if (headers == 0)
        return sink(OffloadHeader(), packet, 1);
    if (!unused) {
        unused = &runs_[next_victim_++ % kRuns];
        flush(*unused, sink);
    }
    unused->packet.assign(packet.begin(), packet.end());
    unused->header_length = headers;
    unused->segment_size = packet.size() - headers;
    unused->segments = 1;
}

bool Coalescer::continues(const Run& run, ByteView packet, size_t header_length) {
    const ByteView first = run.packet;
    const size_t tcp = plain_ip_header(packet);
    const size_t held = first.size() - run.header_length, size = packet.size() - header_length;
    if (header_length != run.header_length || size > run.segment_size ||
        held != run.segments * run.segment_size || first.size() + size > kMaxOffloadPacket)
        return false;
    const bool same_ip = ip::version(packet) == 4
                             ? same(first, packet, 0, 2) && same(first, packet, 6, 10) &&
                                   load16(&packet[4]) == uint16_t(load16(&first[4]) + run.segments)
                             : same(first, packet, 0, 4) && same(first, packet, 6, 8);
    if (plain_protocol(packet) == ip::kUdp)
        return same_ip && run.segments < kMaxDatagrams;
    return same_ip &&
           load32(&packet[tcp + kTcpSequence]) ==
               uint32_t(load32(&first[tcp + kTcpSequence]) + held) &&
           first[tcp + kTcpFlags] == (packet[tcp + kTcpFlags] & ~kPush) &&
           same(first, packet, tcp + 8, tcp + kTcpFlags) &&            // acknowledgement
           same(first, packet, tcp + 14, tcp + kTcpChecksum) &&        // window
           same(first, packet, tcp + kTcpChecksum + 2, header_length); // options
}

void Coalescer::flush(const Sink& sink) {
    for (Run& run : runs_)
        if (!run.packet.empty())
            flush(run, sink);
}

void Coalescer::flush(Run& run, const Sink& sink) {
    OffloadHeader header;
    if (run.segments > 1) {
        const MutableBytes packet = run.packet;
        const MutableBytes transport = packet.from(plain_ip_header(packet));
        const uint8_t protocol = plain_protocol(packet);
        header.flags = OffloadHeader::kNeedsChecksum;
        header.type = protocol == ip::kUdp       ? OffloadHeader::kUdp
                      : ip::version(packet) == 4 ? OffloadHeader::kTcp4
                                                 : OffloadHeader::kTcp6;
        header.header_length = run.header_length;
        header.segment_size = run.segment_size;
        header.checksum_start = plain_ip_header(packet);
        header.checksum_offset = protocol == ip::kUdp ? kUdpChecksum : kTcpChecksum;
        ip::set_length(packet);
        if (protocol == ip::kUdp)
            store16(&transport[kUdpLength], transport.size());
        store16(&transport[header.checksum_offset],
                ip::fold(ip::pseudo_header_sum(packet, protocol, transport.size())));
    }
    sink(header, run.packet, run.segments);
    run.packet.clear();
}

} // namespace surelink
