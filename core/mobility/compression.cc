#include "core/mobility/compression.hh"

#include <lz4.h>

namespace surelink {
namespace {

constexpr size_t kPlain = ip::kWrapperHeader + 4; // the ports stay readable, for hashing
constexpr size_t kSmallest = 100;

// The paper's for each flow, and OpenVPN's for a whole tunnel.
constexpr Duration kFlowSample = 200ms, kFirstPause = 2s, kLongestPause = 16s;
constexpr Duration kTunnelSample = 2s, kTunnelPause = 60s;
constexpr uint64_t kLeastSavingPercent = 5;

constexpr Duration kIdle = 30s;
constexpr int kBucketsAtOnce = 2; // that each new flow looks through for idle ones

struct Fields {
    size_t header, protocol, hops; // the first is a length, and the others are offsets
};

Fields fields_of(ByteView packet) {
    return ip::version(packet) == 4 ? Fields{(packet[0] & 0x0f) * size_t{4}, 9, 8}
                                    : Fields{kIpv6Header, 6, 7};
}

// Expanding works the checksum out anew: a bad one would come out good, and 0xffff as 0.
bool keeps_its_checksum(ByteView header) {
    return ip::version(header) != 4 ||
           (ip::fold(ip::sum(header)) == 0xffff && load16(&header[10]) != 0xffff);
}

} // namespace

size_t compress(ByteView packet, MutableBytes out) {
    const Fields at = fields_of(packet);
    const ByteView body = packet.from(at.header);
    // Behind extension headers and in fragments, the wrapper would hash as another flow.
    if (body.size() <= kPlain + 1 || ip::find_transport(packet).header.data() != body.data() ||
        !keeps_its_checksum(packet.first(at.header)))
        return 0;
    const ByteView rest = body.from(4);
    const MutableBytes room = out.slice(at.header + kPlain, body.size() - kPlain - 1);
    const int size = LZ4_compress_default(
        reinterpret_cast<const char*>(rest.data()), reinterpret_cast<char*>(room.data()),
        static_cast<int>(rest.size()), static_cast<int>(room.size()));
    if (size <= 0)
        return 0;
    copy_bytes(packet.first(at.header), out.data());
    out[at.header] = std::exchange(out[at.protocol], ip::kCompressed);
    out[at.header + 1] = std::exchange(out[at.hops], 0);
    store16(&out[at.header + 2], packet.size());
    copy_bytes(body.first(4), &out[at.header + ip::kWrapperHeader]);
    ip::set_length(out.first(at.header + kPlain + size));
    return at.header + kPlain + size;
}

size_t expanded_length(ByteView wrapper) {
    const size_t header = fields_of(wrapper).header;
    const size_t length = wrapper.size() > header + kPlain ? load16(&wrapper[header + 2]) : 0;
    return length > wrapper.size() && length <= kMaxInnerPacket ? length : 0;
}

bool expand(ByteView wrapper, MutableBytes out) {
    const Fields at = fields_of(wrapper);
    const ByteView block = wrapper.from(at.header + kPlain);
    const MutableBytes rest = out.from(at.header + 4);
    const int size = LZ4_decompress_safe(
        reinterpret_cast<const char*>(block.data()), reinterpret_cast<char*>(rest.data()),
        static_cast<int>(block.size()), static_cast<int>(rest.size()));
    if (size < 0 || size_t(size) != rest.size())
        return false;
    copy_bytes(wrapper.first(at.header), out.data());
    out[at.protocol] = wrapper[at.header];
    out[at.hops] = wrapper[at.header + 1];
    copy_bytes(wrapper.slice(at.header + ip::kWrapperHeader, 4), &out[at.header]);
    ip::set_length(out);
    return true;
}

CompressionChooser::Entry* CompressionChooser::choose(ByteView packet, Time now) {
    if (packet.size() < kSmallest)
        return nullptr;
    if (mode_ == Mode::always)
        return &shared_;
    const bool by_flow = mode_ == Mode::flow;
    Entry& entry = by_flow ? entry_for(packet, now) : shared_;
    entry.seen_ = now;
    if (now >= entry.until_) {
        const bool poor = 100 * entry.after_ > (100 - kLeastSavingPercent) * entry.before_;
        if (entry.on_ && poor)
            entry.pause_ =
                by_flow ? std::clamp(2 * entry.pause_, kFirstPause, kLongestPause) : kTunnelPause;
        else if (entry.on_)
            entry.pause_ = 0s;
        entry.on_ = !poor;
        entry.until_ = now + (poor ? entry.pause_ : by_flow ? kFlowSample : kTunnelSample);
        entry.before_ = entry.after_ = 0;
    }
    return entry.on_ ? &entry : nullptr;
}

CompressionChooser::Entry& CompressionChooser::entry_for(ByteView packet, Time now) {
    const ip::Flow flow = ip::flow_of(packet);
    if (const auto found = flows_.find(flow); found != flows_.end())
        return found->second;
    forget_idle(now);
    if (flows_.size() < most_flows_)
        return flows_[flow];
    ++overflowed_;
    return shared_;
}

void CompressionChooser::forget_idle(Time now) {
    for (int i = 0; i < kBucketsAtOnce && !flows_.empty(); ++i) {
        const size_t bucket = next_bucket_++ % flows_.bucket_count();
        const auto idle =
            std::find_if(flows_.begin(bucket), flows_.end(bucket),
                         [now](const auto& e) { return now - e.second.seen_ > kIdle; });
        if (idle != flows_.end(bucket))
            flows_.erase(ip::Flow(idle->first));
    }
}

} // namespace surelink
