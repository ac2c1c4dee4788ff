// RFC 9347 aggregation and fragmentation. We send sub-type 0.
//
//   sub-type 8 | reserved 8 | BlockOffset 16 | blocks
//
// BlockOffset counts the data bytes before the next new block. A block's first nibble is 4 or 6
// for an IP packet, or 0 for padding to the end. Sub-type 1 has 20 more bytes before the blocks, for a
// congestion control that we do not take part in.
#pragma once

#include "core/base/bytes.hh"
#include "core/base/drops.hh"
#include "core/wire/format.hh"

#include <functional>

namespace surelink {

inline size_t aggfrag_header_size(ByteView payload) {
    return !payload.empty() && payload[0] == 1 ? 24 : kAggfragHeader;
}

// Such a payload may come between two fragments.
inline bool is_all_padding(ByteView payload) {
    const size_t header = aggfrag_header_size(payload);
    return payload.size() >= header && payload[0] <= 1 && load16(&payload[2]) == 0 &&
           (payload.size() == header || payload[header] >> 4 == 0);
}

class Packer {
  public:
    // Gives the next whole IP packet, or nothing. The bytes must stay valid until its next call.
    using Source = std::function<ByteView()>;

    static constexpr size_t kUnlimited = SIZE_MAX;

    // Fills all of `payload`, and returns how many of its bytes are inner packets. No packet is
    // started that needs more than `room` data bytes, counted from the start of this payload.
    size_t fill(MutableBytes payload, const Source& source, size_t room = kUnlimited);

    // Sends a half-sent packet again from its start: a packet must not span two SAs.
    void restart() { sent_ = 0; }

  private:
    ByteView packet_;
    size_t sent_ = 0;
};

class Unpacker {
  public:
    struct Sink {
        virtual ~Sink() = default;
        virtual void on_packet(ByteView packet) = 0;
        virtual void on_rejection(Drop reason) = 0;
    };

    Unpacker() { partial_.reserve(kMaxInnerPacket); }

    // Takes the payloads of one SA in order, and gives `sink` each packet that they complete.
    void handle_payload(ByteView payload, Sink& sink);

    // Says that payloads are missing before the next one.
    void handle_gap(Sink& sink) { abandon(Drop::incomplete, sink); }

  private:
    void extend(ByteView data, size_t offset, Sink& sink);
    void abandon(Drop reason, Sink& sink);

    Bytes partial_;
};

} // namespace surelink
