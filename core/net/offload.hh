// Segmentation and coalescing of TCP and UDP, so that one system call on a TUN device moves many packets.
#pragma once

#include "core/base/bytes.hh"
#include "core/base/drops.hh"

#include <functional>

namespace surelink {

// The header before each packet on such a device: Linux's virtio_net_hdr, in host byte order.
struct OffloadHeader {
    static constexpr uint8_t kNeedsChecksum = 1;
    static constexpr uint8_t kWhole = 0, kTcp4 = 1, kTcp6 = 4, kUdp = 5;

    uint8_t flags = 0;
    uint8_t type = kWhole;
    uint16_t header_length = 0;
    uint16_t segment_size = 0;
    uint16_t checksum_start = 0;
    uint16_t checksum_offset = 0;
};
static_assert(sizeof(OffloadHeader) == 10);

constexpr size_t kMaxOffloadPacket = 65535;

// Turns what the device handed over into ordinary packets with valid checksums. Each is written
// into the bytes that `allocate` returns (none if out of memory), and then `finish` is called.
Rejection segment(const OffloadHeader& header, ByteView packet,
                  const std::function<MutableBytes(size_t)>& allocate,
                  const std::function<void()>& finish);

// The same for at most `most` packets, from number `next` on. It moves `next` on, or back to zero
// once all are done. One packet may be cut into tens of thousands.
Rejection segment_some(const OffloadHeader& header, ByteView packet, size_t& next, size_t most,
                       const std::function<MutableBytes(size_t)>& allocate,
                       const std::function<void()>& finish);

// Joins consecutive packets of a flow. Segmenting the result gives the same packets again.
class Coalescer {
  public:
    // `segments` says how many packets were joined.
    using Sink = std::function<void(const OffloadHeader&, ByteView packet, size_t segments)>;

    Coalescer();

    bool joins_udp = false; // Linux takes that from 6.2 on

    // Takes a packet that has passed ip::trim. The packets of a flow keep their order.
    void handle_packet(ByteView packet, const Sink& sink);
    void flush(const Sink& sink);
    bool empty() const {
        return std::all_of(runs_.begin(), runs_.end(),
                           [](const Run& r) { return r.packet.empty(); });
    }

  private:
    static constexpr size_t kRuns = 8; // flows that can be joined at once

    struct Run {
        Bytes packet; // empty when unused
        size_t header_length = 0, segment_size = 0, segments = 0;
    };

    size_t joinable_headers(ByteView packet) const;
    static bool continues(const Run& run, ByteView packet, size_t header_length);
    static void flush(Run& run, const Sink& sink);

    std::array<Run, kRuns> runs_;
    size_t next_victim_ = 0;
};

} // namespace surelink
