#include "core/net/ip.hh"

#include <arpa/inet.h>

namespace surelink::ip {
namespace {

constexpr uint8_t kHopByHop = 0, kDccp = 33, kRouting = 43, kFragment = 44, kAuthentication = 51,
                  kOptions = 60, kShim6 = 140, kSctp = 132, kUdpLite = 136;
constexpr int kMaxExtensionHeaders = 8;

void set_v4_checksum(MutableBytes packet) {
    store16(&packet[10], 0);
    store16(&packet[10], ~fold(sum(packet.first(v4_header_length(packet)))));
}

// Zero if the protocol is no IPv6 extension header.
size_t extension_length(uint8_t protocol, size_t length_field) {
    if (protocol == kFragment)
        return 8;
    if (protocol == kAuthentication)
        return (length_field + 2) * 4;
    const bool usual =
        protocol == kHopByHop || protocol == kRouting || protocol == kOptions || protocol == kShim6;
    return usual ? (length_field + 1) * 8 : 0;
}

bool has_ports(uint8_t protocol) {
    return protocol == kTcp || protocol == kUdp || protocol == kDccp || protocol == kSctp ||
           protocol == kUdpLite;
}

uint64_t mix(uint64_t state, uint32_t word) {
    state = (state ^ word) * 0x9e3779b97f4a7c15; // 2^64 over the golden ratio
    return state ^ state >> 29;
}

uint32_t word_at(const uint8_t* bytes) {
    uint32_t word;
    std::memcpy(&word, bytes, 4);
    return word;
}

// Adds whole blocks as words of 32 bits, two to a lane of the vectors. The sum of the pairs wraps
// round, but less the high words it is the sum of the low ones.
constexpr size_t kSumBlock = 32;
template <class Vector>
[[gnu::always_inline]] inline uint64_t sum_in(const uint8_t* bytes, size_t blocks) {
    Vector pairs{}, high{};
    for (const uint8_t* end = bytes + blocks * kSumBlock; bytes != end; bytes += sizeof pairs) {
        Vector next;
        std::memcpy(&next, bytes, sizeof next);
        pairs += next;
        high += next >> 32;
    }
    const Vector both = pairs - (high << 32) + high;
    uint64_t total = 0;
    for (size_t lane = 0; lane < sizeof both / sizeof total; ++lane)
        total += both[lane];
    return total;
}

using TwoLanes [[gnu::vector_size(16)]] = uint64_t;

#if defined(__x86_64__) && defined(__GLIBC__)
using FourLanes [[gnu::vector_size(32)]] = uint64_t;

[[gnu::target("avx2")]] uint64_t sum_with_avx2(const uint8_t* bytes, size_t blocks) {
    return sum_in<FourLanes>(bytes, blocks);
}

uint64_t sum_blocks(const uint8_t* bytes, size_t blocks) {
    return __builtin_cpu_supports("avx2") ? sum_with_avx2(bytes, blocks)
                                          : sum_in<TwoLanes>(bytes, blocks);
}
#else
uint64_t sum_blocks(const uint8_t* bytes, size_t blocks) {
    return sum_in<TwoLanes>(bytes, blocks);
}
#endif

} // namespace

Transport find_transport(ByteView packet) {
    if (version(packet) == 4) {
        const bool fragment = load16(&packet[6]) & 0x3fff;
        return {packet[9], fragment ? ByteView() : packet.from(v4_header_length(packet))};
    }
    Transport at{packet[6], packet.from(kIpv6Header)};
    for (int i = 0; i < kMaxExtensionHeaders && at.header.size() >= 8; ++i) {
        if (at.protocol == kFragment && (load16(&at.header[2]) & 0xfff9) != 0)
            return {at.header[0], {}};
        const size_t length = extension_length(at.protocol, at.header[1]);
        if (length == 0)
            break;
        at = {at.header[0], at.header.from(length)};
    }
    return at;
}

Flow flow_of(ByteView packet) {
    Flow flow{};
    const unsigned v = packet.empty() ? 0 : version(packet);
    if ((v != 4 && v != 6) || packet.size() < (v == 4 ? kIpv4Header : kIpv6Header))
        return flow;
    Transport transport = find_transport(packet);
    if (is_compressed(packet) && !transport.header.empty())
        transport = {transport.header[0], transport.header.from(kWrapperHeader)};
    copy_address(source(packet), &flow[0]);
    copy_address(destination(packet), &flow[16]);
    if (has_ports(transport.protocol) && transport.header.size() >= 4)
        std::memcpy(&flow[32], transport.header.data(), 4);
    flow[kFlowProtocol] = transport.protocol;
    flow[37] = v;
    return flow;
}

uint32_t flow_hash(const Flow& flow, uint64_t seed) {
    const size_t step = flow[37] == 4 ? 16 : 4; // the rest of an IPv4 flow's addresses is zero
    for (size_t i = 0; i < flow.size(); i += i < 32 ? step : 4)
        seed = mix(seed, load32(&flow[i]));
    return seed >> 32;
}

bool is_syn(ByteView packet) {
    const Transport transport = find_transport(packet);
    return transport.protocol == 6 && transport.header.size() > 13 && transport.header[13] & 2;
}

bool ecn_capable(ByteView packet) {
    return packet[1] & (version(packet) == 4 ? 0x03 : 0x30);
}

void mark_congestion(MutableBytes packet) {
    if (version(packet) == 6) {
        packet[1] |= 0x30;
        return;
    }
    // An incremental update (RFC 1624), so that a damaged header stays recognisable.
    const uint16_t before = load16(&packet[0]);
    packet[1] |= 0x03;
    const uint32_t total = uint16_t(~load16(&packet[10])) + uint16_t(~before) + load16(&packet[0]);
    const uint32_t once = (total & 0xffff) + (total >> 16);
    store16(&packet[10], ~(once + (once >> 16)));
}

// Words are added in the machine's byte order, which fold() corrects (RFC 1071, section 2).
uint64_t sum(ByteView bytes, uint64_t start) {
    size_t at = bytes.size() / kSumBlock * kSumBlock;
    if (at != 0)
        start += sum_blocks(bytes.data(), at / kSumBlock);
    for (; at + 4 <= bytes.size(); at += 4)
        start += word_at(&bytes[at]);
    uint8_t tail[4] = {};
    for (size_t i = 0; i < 3 && at + i < bytes.size(); ++i)
        tail[i] = bytes[at + i];
    return at == bytes.size() ? start : start + word_at(tail);
}

uint16_t fold(uint64_t sum) {
    while (sum >> 16)
        sum = (sum & 0xffff) + (sum >> 16);
    return ntohs(static_cast<uint16_t>(sum));
}

uint64_t pseudo_header_sum(ByteView packet, uint8_t protocol, size_t length) {
    return sum(source(packet), sum(destination(packet), htonl(protocol + length)));
}

void set_length(MutableBytes packet) {
    if (version(packet) == 6) {
        store16(&packet[4], packet.size() - kIpv6Header);
        return;
    }
    store16(&packet[2], packet.size());
    set_v4_checksum(packet);
}

} // namespace surelink::ip
