#include "core/mobility/persist/segment.hh"

namespace surelink::tcp {
namespace {

constexpr size_t kHeader = 20, kTimestampsLength = 10;
constexpr uint8_t kEnd = 0, kNothing = 1, kScale = 3, kSack = 5, kTimestamps = 8, kMd5 = 19,
                  kAuthentication = 29, kMultipath = 30;
constexpr uint8_t kLargestScale = 14, kHops = 64;

// Calls `visit` with each option, from its kind on. Returns whether they were well formed.
template <class Span, class Visit>
bool each_option(Span options, const Visit& visit) {
    while (!options.empty() && options[0] != kEnd) {
        const size_t length = options[0] == kNothing ? 1 : options.size() > 1 ? options[1] : 0;
        if (length > options.size() || (length < 2 && options[0] != kNothing))
            return false;
        visit(options.first(length));
        options = options.from(length);
    }
    return true;
}

uint16_t sum_of(ByteView packet, ByteView segment) {
    return ip::fold(ip::sum(segment, ip::pseudo_header_sum(packet, ip::kTcp, segment.size())));
}

void finish(ByteView packet, MutableBytes segment, const Header& header) {
    store32(&segment[4], header.sequence);
    store32(&segment[8], header.ack);
    store16(&segment[14], header.window);
    store16(&segment[16], 0);
    store16(&segment[16], ~sum_of(packet, segment));
}

void write_timestamps(uint8_t* option, const Timestamps& timestamps) {
    option[0] = kTimestamps;
    option[1] = kTimestampsLength;
    store32(option + 2, timestamps.value);
    store32(option + 6, timestamps.echo);
}

} // namespace

bool Segment::checksum_is_right() const {
    return sum_of(packet, bytes) == 0xffff;
}

std::optional<Segment> Segment::read(ByteView packet) {
    const auto [protocol, bytes] = ip::find_transport(packet);
    const size_t length = bytes.size() >= kHeader ? (bytes[12] >> 4) * 4 : 0;
    if (protocol != ip::kTcp || length < kHeader || length > bytes.size())
        return std::nullopt;
    Segment segment;
    segment.sequence = load32(&bytes[4]);
    segment.ack = load32(&bytes[8]);
    segment.flags = bytes[13];
    segment.window = load16(&bytes[14]);
    segment.packet = packet;
    segment.bytes = bytes;
    segment.payload = bytes.from(length);
    const auto note = [&segment](ByteView option) {
        if (option[0] == kTimestamps && option.size() == kTimestampsLength)
            segment.timestamps = {load32(&option[2]), load32(&option[6])};
        if (option[0] == kScale && option.size() == 3)
            segment.scale = std::min(option[2], kLargestScale);
        if (option[0] == kSack && option.size() >= 10)
            segment.got_twice = before(load32(&option[2]), segment.ack);
        segment.signed_ |= option[0] == kMd5 || option[0] == kAuthentication;
        segment.multipath |= option[0] == kMultipath;
    };
    return each_option(bytes.first(length).from(kHeader), note) ? std::optional(segment)
                                                                : std::nullopt;
}

ip::Flow reversed(const ip::Flow& flow) {
    ip::Flow other = flow;
    std::swap_ranges(&other[0], &other[16], &other[16]);
    std::swap_ranges(&other[32], &other[34], &other[34]);
    return other;
}

Bytes make(const ip::Flow& flow, const Header& header, ByteView payload) {
    const bool v4 = flow[37] == 4;
    const size_t start = v4 ? kIpv4Header : kIpv6Header, address = v4 ? 4 : 16;
    const size_t length = kHeader + (header.timestamps ? 2 + kTimestampsLength : 0);
    Bytes packet(start + length + payload.size());
    packet[0] = v4 ? 0x45 : 0x60;
    packet[6] = v4 ? 0x40 : ip::kTcp; // DF, or the next header
    packet[v4 ? 8 : 7] = kHops;
    if (v4)
        packet[9] = ip::kTcp;
    copy_bytes({&flow[0], address}, &packet[start - 2 * address]);
    copy_bytes({&flow[16], address}, &packet[start - address]);
    ip::set_length(packet);

    const MutableBytes segment = MutableBytes(packet).from(start);
    copy_bytes({&flow[32], 4}, segment.data());
    segment[12] = length / 4 << 4;
    segment[13] = header.flags;
    if (header.timestamps) {
        segment[kHeader] = segment[kHeader + 1] = kNothing;
        write_timestamps(&segment[kHeader + 2], *header.timestamps);
    }
    copy_bytes(payload, segment.data() + length);
    finish(packet, segment, header);
    return packet;
}

Bytes rewrite(const Segment& segment, const Header& header) {
    Bytes packet(segment.packet.begin(), segment.packet.end());
    const MutableBytes bytes = MutableBytes(packet).last(segment.bytes.size());
    each_option(
        bytes.first(bytes.size() - segment.payload.size()).from(kHeader), [&](MutableBytes option) {
            if (option[0] == kSack && header.ack != segment.ack)
                std::fill(option.begin(), option.end(), kNothing);
            if (option[0] == kTimestamps && option.size() == kTimestampsLength && header.timestamps)
                write_timestamps(option.data(), *header.timestamps);
        });
    finish(packet, bytes, header);
    return packet;
}

} // namespace surelink::tcp
