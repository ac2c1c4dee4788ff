#include "core/offload.hh"

#include "core/ip.hh"

namespace surelink {
namespace {

constexpr size_t kTcpHeader = 20, kTcpSequence = 4, kTcpFlags = 13, kTcpChecksum = 16;
constexpr uint8_t kFin = 0x01, kPush = 0x08, kAck = 0x10, kEce = 0x40, kCwr = 0x80;

size_t tcp_header_length(ByteView tcp) {
    return (tcp[12] >> 4) * size_t{4};
}

size_t plain_ip_header(ByteView packet) {
    return ip::version(packet) == 4 ? kIpv4Header : kIpv6Header;
}

// The checksum field holds the pseudo-header's sum; adds the rest.
void complete_checksum(MutableBytes transport, size_t field) {
    const uint16_t checksum = ~ip::fold(ip::sum(transport));
    const bool udp = field != kTcpChecksum; // where zero means "none"
    store16(&transport[field], checksum == 0 && udp ? 0xffff : checksum);
}

// One's complement addition.
uint16_t add(uint32_t a, uint32_t b) {
    const uint32_t total = a + b;
    return (total & 0xffff) + (total >> 16);
}

bool same(ByteView a, ByteView b, size_t from, size_t to) {
    return std::memcmp(&a[from], &b[from], to - from) == 0;
}

bool same_hosts(ByteView a, ByteView b) {
    return ip::version(a) == ip::version(b) &&
           same(a, b, ip::version(a) == 4 ? 12 : 8, plain_ip_header(a));
}

// The length of all headers of an intact, ordinary TCP data segment; zero for any other packet.
size_t joinable_headers(ByteView packet) {
    const bool plain = ip::version(packet) == 4
                           ? packet[0] == 0x45 && packet[9] == ip::kTcp &&
                                 (load16(&packet[6]) & 0x3fff) == 0 &&
                                 ip::fold(ip::sum(packet.first(kIpv4Header))) == 0xffff
                           : packet[6] == ip::kTcp;
    const ByteView tcp = packet.from(plain_ip_header(packet));
    if (!plain || tcp.size() <= kTcpHeader || tcp_header_length(tcp) < kTcpHeader ||
        tcp_header_length(tcp) >= tcp.size() || (tcp[kTcpFlags] & ~(kPush | kEce)) != kAck)
        return 0;
    // The kernel trusts the checksum of a joined packet, so a damaged segment must stay apart.
    if (ip::fold(ip::sum(tcp, ip::pseudo_header_sum(packet, ip::kTcp, tcp.size()))) != 0xffff)
        return 0;
    return plain_ip_header(packet) + tcp_header_length(tcp);
}

} // namespace

Rejection segment(const OffloadHeader& header, ByteView packet,
                  const std::function<MutableBytes(size_t)>& allocate,
                  const std::function<void()>& finish) {
    const size_t start = header.checksum_start;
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

    const bool v4 = header.type == OffloadHeader::kTcp4;
    if ((!v4 && header.type != OffloadHeader::kTcp6) || !needs_checksum ||
        header.segment_size == 0 || start + kTcpHeader > packet.size() ||
        ip::version(packet) != (v4 ? 4 : 6) || start < plain_ip_header(packet) ||
        (v4 && start != (packet[0] & 0x0f) * size_t{4}))
        return Drop::bad_offload;
    const ByteView tcp = packet.from(start);
    if (tcp_header_length(tcp) < kTcpHeader || tcp_header_length(tcp) >= tcp.size())
        return Drop::bad_offload;
    const ByteView headers = packet.first(start + tcp_header_length(tcp));
    const ByteView data = packet.from(headers.size());
    // Taken from the kernel's sum, which is right also where a routing header names the destination.
    const uint16_t lengthless_sum = add(load16(&tcp[kTcpChecksum]), uint16_t(~tcp.size()));

    for (size_t offset = 0, index = 0; offset < data.size();
         offset += header.segment_size, ++index) {
        const ByteView piece = data.slice(offset, header.segment_size);
        const MutableBytes out = allocate(headers.size() + piece.size());
        if (!out.data())
            return Drop::no_memory;
        copy_bytes(headers, out.data());
        copy_bytes(piece, &out[headers.size()]);
        if (v4)
            store16(&out[4], load16(&packet[4]) + index);
        ip::set_length(out);

        const MutableBytes out_tcp = out.from(start);
        store32(&out_tcp[kTcpSequence], load32(&tcp[kTcpSequence]) + offset);
        if (offset != 0)
            out_tcp[kTcpFlags] &= ~kCwr;
        if (offset + piece.size() != data.size())
            out_tcp[kTcpFlags] &= ~(kFin | kPush);
        store16(&out_tcp[kTcpChecksum], add(lengthless_sum, out_tcp.size()));
        complete_checksum(out_tcp, kTcpChecksum);
        finish();
    }
    return {};
}

Coalescer::Coalescer() {
    for (Run& run : runs_)
        run.packet.reserve(kMaxOffloadPacket);
}

void Coalescer::handle_packet(ByteView packet, const Sink& sink) {
    const size_t headers = joinable_headers(packet);
    const size_t tcp = plain_ip_header(packet);
    Run* unused = nullptr;
    for (Run& run : runs_) {
        if (!run.packet.empty() && same_hosts(run.packet, packet) &&
            (headers == 0 || same(run.packet, packet, tcp, tcp + 4))) {
            if (headers != 0 && continues(run, packet, headers)) {
                run.packet.insert(run.packet.end(), packet.begin() + headers, packet.end());
                run.packet[tcp + kTcpFlags] |= packet[tcp + kTcpFlags];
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
        const size_t tcp = plain_ip_header(packet);
        header.flags = OffloadHeader::kNeedsChecksum;
        header.type = ip::version(packet) == 4 ? OffloadHeader::kTcp4 : OffloadHeader::kTcp6;
        header.header_length = run.header_length;
        header.segment_size = run.segment_size;
        header.checksum_start = tcp;
        header.checksum_offset = kTcpChecksum;
        ip::set_length(packet);
        store16(&packet[tcp + kTcpChecksum],
                ip::fold(ip::pseudo_header_sum(packet, ip::kTcp, packet.size() - tcp)));
    }
    sink(header, run.packet, run.segments);
    run.packet.clear();
}

} // namespace surelink
