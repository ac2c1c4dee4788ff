// What the tunnel reads from, and changes in, inner IP packets.
#pragma once

#include "core/base/bytes.hh"
#include "core/base/drops.hh"
#include "core/net/sizes.hh"

namespace surelink::ip {

constexpr uint8_t kTcp = 6;
constexpr uint8_t kUdp = 17;
constexpr uint8_t kCompressed = 253;
constexpr size_t kWrapperHeader = 4; // of a compressed packet; it starts with the true protocol

inline unsigned version(ByteView packet) {
    return packet[0] >> 4;
}

inline size_t v4_header_length(ByteView packet) {
    return (packet[0] & 0x0f) * size_t{4};
}

// What the first bytes of a packet say about its length.
struct Length {
    size_t bytes = 0; // zero if rejected, or if the length field has not come yet
    Rejection rejection;
};
inline Length declared_length(ByteView start) {
    size_t bytes = 0;
    if (start.empty())
        return {};
    if (version(start) == 4) {
        if (start.size() < 4)
            return {};
        bytes = load16(&start[2]);
        if (v4_header_length(start) < kIpv4Header || bytes < v4_header_length(start))
            return {0, Drop::bad_length};
    } else if (version(start) == 6) {
        if (start.size() < 6)
            return {};
        bytes = kIpv6Header + load16(&start[4]);
    } else {
        return {0, Drop::not_ip};
    }
    if (bytes > kMaxInnerPacket)
        return {0, Drop::too_long};
    return {bytes, {}};
}

// Checks that `data` starts with a whole IP packet that the tunnel can carry, and cuts off what
// follows it. The functions below take only packets that have passed.
inline Rejection trim(ByteView& data) {
    const Length length = declared_length(data);
    if (length.rejection)
        return length.rejection;
    if (length.bytes == 0 || length.bytes > data.size())
        return Drop::truncated;
    data = data.first(length.bytes);
    return {};
}

inline ByteView source(ByteView packet) {
    return version(packet) == 4 ? packet.slice(12, 4) : packet.slice(8, 16);
}
inline ByteView destination(ByteView packet) {
    return version(packet) == 4 ? packet.slice(16, 4) : packet.slice(24, 16);
}

// The same as copy_bytes(), and several times as fast.
inline void copy_address(ByteView four_or_sixteen, uint8_t* to) {
    if (four_or_sixteen.size() == 4)
        std::memcpy(to, four_or_sixteen.data(), 4);
    else if (four_or_sixteen.size() == 16)
        std::memcpy(to, four_or_sixteen.data(), 16);
}

// No router forwards a packet that has no hops left, so no LAN host can send one of these.
inline bool is_compressed(ByteView packet) {
    return version(packet) == 4 ? packet[9] == kCompressed && packet[8] == 0
                                : packet[6] == kCompressed && packet[7] == 0;
}

// What follows the IP header and any extension headers.
struct Transport {
    uint8_t protocol;
    ByteView header; // empty in a fragment
};
Transport find_transport(ByteView packet);

// Addresses, ports, protocol and IP version. All fragments of a datagram have the same, without
// ports. This takes any bytes: of a packet that is cut short it uses what is there, and what has no
// IP header is the flow of all zeros. A compressed packet has the flow that it had before.
using Flow = std::array<uint8_t, 40>;
constexpr size_t kFlowProtocol = 36; // its place in a Flow
Flow flow_of(ByteView packet);

// Quick, and no PRF.
uint32_t flow_hash(const Flow& flow, uint64_t seed);

struct FlowHasher {
    uint64_t seed = 0;
    size_t operator()(const Flow& flow) const { return flow_hash(flow, seed); }
};

bool is_syn(ByteView packet);
bool ecn_capable(ByteView packet);
void mark_congestion(MutableBytes packet);

// The Internet checksum. Sums are kept unfolded; only the last range may have an odd length.
uint64_t sum(ByteView bytes, uint64_t start = 0);
uint16_t fold(uint64_t sum);
uint64_t pseudo_header_sum(ByteView packet, uint8_t protocol, size_t length);

// Writes the length field, and for IPv4 the header checksum, for a packet of this size.
void set_length(MutableBytes packet);

} // namespace surelink::ip
