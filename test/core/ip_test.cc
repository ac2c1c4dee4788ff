#include "core/net/offload.hh"
#include "core/net/prefix_table.hh"
#include "test/core/support.hh"

namespace surelink::test {
namespace {

// The checksum as its definition has it.
uint16_t plain_sum(ByteView bytes, uint32_t total = 0) {
    for (size_t i = 0; i < bytes.size(); ++i)
        total += i % 2 ? bytes[i] : bytes[i] << 8;
    while (total >> 16)
        total = (total & 0xffff) + (total >> 16);
    return total;
}

Bytes tcp_segment(bool ipv6, uint16_t port, uint16_t id, uint32_t sequence, ByteView data,
                  uint8_t flags = 0x10) {
    const size_t ip = ipv6 ? 40 : 20;
    Bytes packet(ip + 32 + data.size());
    packet[0] = ipv6 ? 0x60 : 0x45;
    packet[ipv6 ? 6 : 9] = ip::kTcp;
    std::fill(&packet[ipv6 ? 8 : 12], &packet[ip], 0xa7);
    if (!ipv6)
        store16(&packet[4], id);
    ip::set_length(packet);
    store16(&packet[ip], port);
    store32(&packet[ip + 4], sequence);
    packet[ip + 12] = 8 << 4;
    packet[ip + 13] = flags;
    copy_bytes(data, packet.data() + ip + 32);
    const ByteView from_addresses = ByteView(packet).from(ipv6 ? 8 : 12);
    store16(&packet[ip + 16], ~plain_sum(from_addresses, ip::kTcp + packet.size() - ip));
    return packet;
}

Bytes udp_datagram(bool ipv6, uint16_t id, ByteView data) {
    const size_t ip = ipv6 ? 40 : 20;
    Bytes packet(ip + 8 + data.size());
    packet[0] = ipv6 ? 0x60 : 0x45;
    packet[ipv6 ? 6 : 9] = ip::kUdp;
    std::fill(&packet[ipv6 ? 8 : 12], &packet[ip + 4], 0xa7);
    if (!ipv6)
        store16(&packet[4], id);
    ip::set_length(packet);
    store16(&packet[ip + 4], packet.size() - ip);
    copy_bytes(data, packet.data() + ip + 8);
    const ByteView from_addresses = ByteView(packet).from(ipv6 ? 8 : 12);
    store16(&packet[ip + 6], ~plain_sum(from_addresses, ip::kUdp + packet.size() - ip));
    return packet;
}

struct Device {
    std::vector<Bytes> packets; // as the kernel would cut them up again
    std::vector<size_t> writes;
    Coalescer::Sink sink = [this](const OffloadHeader& header, ByteView packet, size_t segments) {
        writes.push_back(segments);
        const auto allocate = [this](size_t size) {
            return MutableBytes(packets.emplace_back(size));
        };
        EXPECT_EQ(segment(header, packet, allocate, [] {}), std::nullopt);
    };
    void write(const std::vector<Bytes>& all) {
        Coalescer coalescer;
        coalescer.joins_udp = true;
        for (const Bytes& packet : all)
            coalescer.handle_packet(packet, sink);
        coalescer.flush(sink);
    }
};

TEST(Offload, JoinsARunAndCutsItUpAgain) {
    for (const bool ipv6 : {false, true}) {
        std::vector<Bytes> packets;
        for (uint32_t i = 0; i < 70; ++i) // across a wrap of both ID and sequence number
            packets.push_back(tcp_segment(ipv6, 1, 65530 + i, i * 1001 - 5000,
                                          Bytes(i < 69 ? 1001 : 7, i), i < 69 ? 0x10 : 0x18));
        Device device;
        device.write(packets);
        EXPECT_EQ(device.writes, (std::vector<size_t>{65, 5}));
        EXPECT_TRUE(device.packets == packets);
    }
}

TEST(Offload, JoinsDatagramsUnlessTheyAreDamagedOrDiffer) {
    for (const bool ipv6 : {false, true}) {
        std::vector<Bytes> packets;
        for (uint16_t i = 0; i < 80; ++i)
            packets.push_back(udp_datagram(ipv6, i, Bytes(i == 69 ? 5 : 37, i)));
        packets[75].back() ^= 1;
        Device device;
        device.write(packets);
        EXPECT_EQ(device.writes, (std::vector<size_t>{64, 6, 5, 1, 4}));
        EXPECT_TRUE(device.packets == packets);
    }
}

TEST(Offload, NeverChangesOrReordersAFlowsPackets) {
    std::mt19937 random(1);
    for (int round = 0; round < 100; ++round) {
        const bool ipv6 = round % 2;
        std::vector<Bytes> packets;
        std::array<uint32_t, 12> sequence{}, id{};
        for (size_t flow = 0; packets.size() < 300;) {
            flow = random() % 4 ? flow : random() % sequence.size();
            const Bytes data(random() % 8 ? 200 : between(random, 0, 300), random());
            const uint8_t flags = random() % 8 ? 0x10 : random();
            Bytes& packet = packets.emplace_back(
                tcp_segment(ipv6, flow, id[flow]++, sequence[flow], data, flags));
            sequence[flow] += data.size() + (random() % 20 == 0);
            if (random() % 20 == 0)
                packet[between(random, ipv6 ? 44 : 24, packet.size() - 1)] ^= 0x41;
        }
        Device device;
        device.write(packets);
        EXPECT_LT(device.writes.size(), 250U);
        const auto by_flow = [&](const Bytes& a, const Bytes& b) {
            return a[ipv6 ? 41 : 21] < b[ipv6 ? 41 : 21];
        };
        std::stable_sort(packets.begin(), packets.end(), by_flow);
        std::stable_sort(device.packets.begin(), device.packets.end(), by_flow);
        ASSERT_TRUE(device.packets == packets);
    }
}

TEST(Offload, CutsAPacketInStepsWithTheSameResult) {
    const Bytes packet = tcp_segment(false, 1, 0, 0, Bytes(64'000, 7));
    const OffloadHeader header{1, OffloadHeader::kTcp4, 52, 8, 20, 16};
    std::vector<Bytes> at_once, in_steps;
    const auto into = [](std::vector<Bytes>& all) {
        return [&all](size_t size) { return MutableBytes(all.emplace_back(size)); };
    };
    ASSERT_FALSE(segment(header, packet, into(at_once), [] {}));
    ASSERT_EQ(at_once.size(), 8000U);
    size_t next = 0;
    do {
        const size_t before = in_steps.size();
        ASSERT_FALSE(segment_some(header, packet, next, 64, into(in_steps), [] {}));
        ASSERT_EQ(in_steps.size() - before, 64U);
    } while (next != 0);
    EXPECT_TRUE(in_steps == at_once);
}

TEST(Offload, RefusesHeadersThatDoNotFit) {
    const Bytes packet = tcp_segment(false, 1, 0, 0, Bytes(100));
    for (const OffloadHeader& header : std::vector<OffloadHeader>{{1, 0, 0, 0, 150, 6},
                                                                  {1, 1, 52, 0, 20, 16},
                                                                  {1, 4, 52, 10, 20, 16},
                                                                  {1, 3, 52, 10, 20, 16},
                                                                  {1, 1, 52, 10, 24, 16},
                                                                  {0, 1, 52, 10, 20, 16}})
        EXPECT_EQ(segment(header, packet, nullptr, nullptr), Drop::bad_offload);
}

TEST(Ip, AMarkKeepsTheChecksumRight) {
    std::mt19937 random(2);
    for (int i = 0; i < 100'000; ++i) {
        Bytes packet = random_packet(random, 20);
        ip::mark_congestion(packet);
        ASSERT_EQ(packet[1] & 3, 3);
        ASSERT_EQ(plain_sum(packet), 0xffff);
    }
}

TEST(Ip, TheFlowHashSeesPortsExceptInFragments) {
    const auto hash = [](const Bytes& packet) { return ip::flow_hash(ip::flow_of(packet), 5); };
    for (const bool ipv6 : {false, true}) {
        EXPECT_EQ(hash(tcp_segment(ipv6, 1, 0, 0, Bytes(5))),
                  hash(tcp_segment(ipv6, 1, 9, 9, Bytes(9))));
        EXPECT_NE(hash(tcp_segment(ipv6, 1, 0, 0, {})), hash(tcp_segment(ipv6, 2, 0, 0, {})));
    }
    Bytes first = tcp_segment(false, 1, 0, 0, {}), later = tcp_segment(false, 2, 0, 0, {});
    first[6] = 0x20;
    later[7] = 0x10;
    EXPECT_EQ(hash(first), hash(later));

    const Bytes plain = tcp_segment(true, 1, 0, 0, {});
    Bytes with_options = plain;
    with_options.insert(with_options.begin() + 40, {ip::kTcp, 0, 0, 0, 0, 0, 0, 0});
    with_options[6] = 60;
    EXPECT_EQ(hash(with_options), hash(plain));
}

TEST(Address, TheLongestPrefixWins) {
    PrefixTable table;
    int value = 0;
    for (const char* text : {"0.0.0.0/0", "10.0.0.0/8", "10.1.2.3", "fd00::/7", "fd00:1::/33"})
        EXPECT_TRUE(table.insert(*Prefix::parse(text), value++));
    EXPECT_FALSE(table.insert(*Prefix::parse("10.0.0.0/8"), 9));
    table.build();
    for (const auto& [text, expected] :
         std::vector<std::pair<const char*, int>>{{"11.0.0.0", 0},
                                                  {"10.1.2.2", 1},
                                                  {"10.1.2.3", 2},
                                                  {"fd00:1:8000::", 3},
                                                  {"fd00:1:7fff::", 4},
                                                  {"a01:203::", -1}}) {
        const Address address = *Address::parse(text);
        EXPECT_EQ(table.lookup(ByteView(address.bytes).last(address.is_v4() ? 4 : 16)), expected)
            << text;
    }
}

TEST(Address, ATableAgreesWithASearchOfAllPrefixes) {
    std::mt19937 random(1);
    const auto draw = [&] { return uint32_t(random() & 0xe0030003) ^ (random() % 2 ? ~0U : 0); };
    const auto mask = [](unsigned length) { return uint32_t(~uint64_t{0} << (32 - length)); };
    std::array<uint8_t, 4> bytes{};
    for (int round = 0; round < 50; ++round) {
        PrefixTable table;
        std::map<std::pair<unsigned, uint32_t>, int> all; // the longest last
        for (int value = 0; value < 4 * round; ++value) {
            const unsigned length = random() % 33;
            store32(bytes.data(), draw() & mask(length));
            EXPECT_EQ(table.insert({Address::v4(bytes.data()), length}, value),
                      all.try_emplace({length, load32(bytes.data())}, value).second);
        }
        table.build();
        for (int i = 0; i < 300; ++i) {
            store32(bytes.data(), draw());
            int expected = PrefixTable::kNoMatch;
            for (const auto& [prefix, value] : all)
                if ((load32(bytes.data()) & mask(prefix.first)) == prefix.second)
                    expected = value;
            ASSERT_EQ(table.lookup(bytes), expected);
        }
    }
}

TEST(Ip, TheChecksumOfAnyLengthAtAnyAlignment) {
    std::mt19937 random(1);
    Bytes bytes(400);
    std::generate(bytes.begin(), bytes.end(), random);
    for (size_t size = 0; size < 300; ++size) {
        const ByteView part = ByteView(bytes).slice(size % 7, size);
        ASSERT_EQ(ip::fold(ip::sum(part)), plain_sum(part));
    }
}

TEST(Ip, TheChecksumOfTheLargestPacketWithTheMostCarries) {
    Bytes bytes(65535, 0xff);
    bytes[40000] = 0xfe;
    EXPECT_EQ(ip::fold(ip::sum(bytes)), plain_sum(bytes));
}

TEST(Address, ReadsOnlyWhatIsWellFormed) {
    for (const char* text : {"192.0.2.1:4500", "[2001:db8::1]:1"})
        EXPECT_EQ(Endpoint::parse(text)->text(), text);
    for (const char* text :
         {"", ":1", "192.0.2.1", "192.0.2.1:0", "192.0.2.1:65536", "::1:4500", "[]:1", "a:1"})
        EXPECT_FALSE(Endpoint::parse(text)) << text;
    EXPECT_EQ(Rate::parse("9.6Mbps"), Rate(9'600'000));
    EXPECT_EQ(Rate::parse("1 MBps"), Rate(8'000'000));
    for (const char* text :
         {"", "10", "Mbps", "1.2.3Mbps", "-1Mbps", "0Mbps", "101Gbps", "10mbps", ".Mbps"})
        EXPECT_FALSE(Rate::parse(text)) << text;
}

} // namespace
} // namespace surelink::test
