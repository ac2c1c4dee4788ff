// What a LAN host, the kernel or a peer can put in inner packets.
#include "core/dispersion/scrambler.hh"
#include "core/dispersion/shares.hh"
#include "core/mobility/compression.hh"
#include "core/net/offload.hh"
#include "core/mobility/persist/persistence.hh"
#include "test/fuzz/fuzz.hh"

namespace surelink::fuzz {
namespace {

const Target shares("shares", [](Input input) {
    constexpr size_t kMostBytes = 20'000;
    static Packager packager;
    Gatherer gatherer;
    gatherer.set_limits(5s, kMostBytes);
    for (Time now(1000s); input; now += input.pause()) {
        const Bytes packet = input.packet();
        Bytes whole;
        if (const auto header = packet.empty() ? std::nullopt : ShareHeader::read(packet))
            gatherer.handle_share(*header, ByteView(packet).from(kShareHeader), now, whole);
        if (!whole.empty()) {
            Scrambler(Scrambler::start_for(Key())).descramble(whole);
            REQUIRE(!packager.open(whole));
        }
        gatherer.handle_time(now);
        REQUIRE(gatherer.bytes() <= kMostBytes);
    }
});

const Target decompression("decompression", [](Input input) {
    const Bytes packet = input.packet();
    if (packet.empty())
        return;
    ip::flow_of(packet);
    if (ip::is_compressed(packet)) {
        Bytes whole(expanded_length(packet));
        REQUIRE(whole.empty() || !expand(packet, whole) || is_whole_packet(whole));
        return;
    }
    Bytes wrapper(packet.size()), restored(packet.size());
    wrapper.resize(compress(packet, wrapper));
    if (!wrapper.empty())
        REQUIRE(expanded_length(wrapper) == packet.size() && expand(wrapper, restored) &&
                restored == packet);
});

// A segment of one of four connections, with a right checksum and any options.
Bytes segment_of(Input& input, uint8_t choices, bool local) {
    const Bytes rest = input.take(16 + input.number());
    Bytes packet(kIpv4Header + 4);
    packet.insert(packet.end(), rest.begin(), rest.end());
    packet.resize(std::max<size_t>(packet.size(), 40));
    packet[0] = 0x45;
    packet[9] = ip::kTcp;
    packet[local ? 15 : 19] = 1;
    packet[local ? 21 : 23] = choices >> 6;
    ip::set_length(packet);
    const MutableBytes own = MutableBytes(packet).from(kIpv4Header);
    store16(&own[16], 0);
    store16(&own[16], ~ip::fold(ip::sum(own, ip::pseudo_header_sum(packet, ip::kTcp, own.size()))));
    return packet;
}

const Target tcp_options("tcp", [](Input input) {
    struct : tcp::Output {
        void to_lan(ByteView packet) override { REQUIRE(is_whole_packet(packet)); }
        void to_tunnel(ByteView packet) override { REQUIRE(is_whole_packet(packet)); }
    } output;
    tcp::Persistence persistence(1);
    persistence.configure({60s, 3, input.number() * size_t{64}, false}, output);
    for (Time now(1000s); input; now += input.pause()) {
        const uint8_t choices = input.number();
        const bool local = choices & 1;
        if (choices & 2)
            persistence.handle_tunnel(choices & 4, now);
        const Bytes packet = choices & 8 ? input.packet() : segment_of(input, choices, local);
        if (packet.empty())
            continue;
        if (const auto segment = tcp::Segment::read(packet))
            REQUIRE(is_whole_packet(tcp::rewrite(*segment, {1, 2, tcp::kAck, 3, {{4, 5}}})));
        local ? persistence.handle_local(packet, now) : persistence.handle_remote(packet, now);
        if (persistence.deadline() <= now)
            persistence.handle_time(now);
        REQUIRE(persistence.flows() <= 3);
    }
});

const Target offload("offload", [](Input input) {
    static Coalescer coalescer;
    coalescer.joins_udp = input.number() & 1;
    size_t given = 0, taken = 0;
    const Coalescer::Sink sink = [&](const OffloadHeader& header, ByteView joined, size_t count) {
        Bytes piece;
        const auto allocate = [&](size_t size) { return MutableBytes(piece = Bytes(size)); };
        const size_t before = taken;
        REQUIRE(!segment(header, joined, allocate, [&] { ++taken; }) && taken - before == count);
    };
    while (input) {
        OffloadHeader header;
        copy_bytes(input.exactly(sizeof header), reinterpret_cast<uint8_t*>(&header));
        Bytes piece;
        const auto allocate = [&](size_t size) { return MutableBytes(piece = Bytes(size)); };
        if (const Bytes handed = input.piece(); !handed.empty())
            segment(header, handed, allocate, [&] {
                if (ByteView packet = piece; !ip::trim(packet)) {
                    ++given;
                    coalescer.handle_packet(packet, sink);
                }
            });
    }
    coalescer.flush(sink);
    REQUIRE(given == taken);
});

} // namespace
} // namespace surelink::fuzz
