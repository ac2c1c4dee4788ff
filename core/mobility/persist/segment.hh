// TCP segments: reading them, changing them, and making new ones.
#pragma once

#include "core/net/ip.hh"

#include <optional>

namespace surelink::tcp {

constexpr uint8_t kFin = 1, kSyn = 2, kRst = 4, kPush = 8, kAck = 16, kUrgent = 32;

// Of sequence numbers and timestamps, which wrap.
constexpr bool before(uint32_t a, uint32_t b) {
    return static_cast<int32_t>(a - b) < 0;
}
constexpr uint32_t later(uint32_t a, uint32_t b) {
    return before(a, b) ? b : a;
}

struct Timestamps {
    uint32_t value = 0, echo = 0;
};

struct Header {
    uint32_t sequence = 0, ack = 0;
    uint8_t flags = kAck;
    uint16_t window = 0; // as on the wire, so unscaled
    std::optional<Timestamps> timestamps;
};

struct Segment : Header {
    ByteView packet, bytes, payload; // the IP packet, its TCP part, and the data
    std::optional<uint8_t> scale;
    bool got_twice = false; // its SACK says that a segment came twice, not that one is missing
    bool signed_ = false;   // with TCP-MD5 or TCP-AO, so that none can be made up
    bool multipath = false; // its data means nothing without its options

    bool has(uint8_t flag) const { return flags & flag; }
    uint32_t end() const { return sequence + payload.size() + has(kSyn) + has(kFin); }
    bool checksum_is_right() const;

    // Nothing for a fragment or another protocol. The packet must have passed ip::trim.
    static std::optional<Segment> read(ByteView packet);
};

// The same flow, seen from its other end.
ip::Flow reversed(const ip::Flow& flow);

Bytes make(const ip::Flow& flow, const Header& header, ByteView payload = {});

// The segment with other numbers, window and timestamps. A new ack makes its SACK blocks void.
Bytes rewrite(const Segment& segment, const Header& header);

} // namespace surelink::tcp
