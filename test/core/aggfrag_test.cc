#include "core/wire/aggfrag.hh"
#include "core/shaping/reorder.hh"
#include "test/core/support.hh"

#include <set>

namespace surelink::test {
namespace {

struct Collector : Unpacker::Sink {
    std::vector<Bytes> packets;
    std::vector<Drop> drops;
    void on_packet(ByteView packet) override { packets.push_back(copy(packet)); }
    void on_rejection(Drop reason) override { drops.push_back(reason); }
};

struct Packed {
    std::vector<Bytes> cells;
    std::vector<std::pair<size_t, size_t>> spans; // the first and last cell of each packet
};

Packed pack(const std::vector<Bytes>& packets, size_t cell_size) {
    Packed packed;
    Packer packer;
    size_t next = 0, position = 0;
    const size_t data = cell_size - kAggfragHeader;
    for (const Bytes& packet : packets) {
        packed.spans.emplace_back(position / data, (position + packet.size() - 1) / data);
        position += packet.size();
    }
    while (packed.cells.size() * data < position)
        packer.fill(packed.cells.emplace_back(cell_size, 0xee),
                    [&] { return next < packets.size() ? ByteView(packets[next++]) : ByteView(); });
    return packed;
}

Collector unpack(const std::vector<Bytes>& cells) {
    Collector out;
    Unpacker unpacker;
    for (const Bytes& cell : cells)
        unpacker.handle_payload(cell, out);
    return out;
}

TEST(Aggfrag, OffsetsOfTheWorkedExample) {
    std::mt19937 random(1);
    std::vector<Bytes> packets;
    for (const size_t size : {750, 750, 60, 240, 3000})
        packets.push_back(random_packet(random, size));
    const Packed packed = pack(packets, 1404);
    std::vector<int> offsets;
    for (const Bytes& cell : packed.cells)
        offsets.push_back(load16(&cell[2]));
    EXPECT_EQ(offsets, (std::vector{0, 100, 2000, 600}));
    EXPECT_EQ(copy(ByteView(packed.cells[3]).from(604)), Bytes(800, 0));
    EXPECT_EQ(unpack(packed.cells).packets, packets);
}

TEST(Aggfrag, PaddingMayComeBetweenFragments) {
    std::mt19937 random(2);
    const std::vector<Bytes> packets{random_packet(random, 100), random_packet(random, 60, true)};
    std::vector<Bytes> cells;
    for (const Bytes& cell : pack(packets, 7).cells)
        cells.insert(cells.end(), {cell, Bytes(50, 0), Bytes(4, 0)});
    const Collector out = unpack(cells);
    EXPECT_EQ(out.packets, packets);
    EXPECT_TRUE(out.drops.empty());
}

TEST(Aggfrag, StartsNoPacketThatWouldCrossABoundary) {
    std::mt19937 random(3);
    const Bytes packet = random_packet(random, 150);
    int pulls = 0;
    const auto source = [&] { return pulls++ ? ByteView() : ByteView(packet); };
    Packer packer;
    Bytes cell(104);
    EXPECT_EQ(packer.fill(cell, source, 100), 0U);
    EXPECT_EQ(cell, Bytes(104, 0));
    EXPECT_EQ(packer.fill(cell, source), 100U);
    packer.restart();
    EXPECT_EQ(packer.fill(cell, source), 100U);
    EXPECT_EQ(load16(&cell[2]), 0);
    EXPECT_EQ(packer.fill(cell, source), 50U);
}

TEST(Aggfrag, NamesWhatIsWrongWithACell) {
    const std::vector<std::pair<std::vector<Bytes>, Drop>> cases = {
        {{{0, 0, 0}}, Drop::truncated},
        {{{2, 0, 0, 0, 0}}, Drop::unknown_subtype},
        {{{1, 0, 0, 0, 0}}, Drop::truncated},
        {{{0, 0, 0, 0, 0x55, 0, 0, 20}}, Drop::not_ip},
        {{{0, 0, 0, 0, 0x45, 0, 0, 0}}, Drop::bad_length},
        {{{0, 0, 0, 0, 0x45, 0, 0, 19}}, Drop::bad_length},
        {{{0, 0, 0, 0, 0x46, 0, 0, 23}}, Drop::bad_length},
        {{{0, 0, 0, 0, 0x44, 0, 0, 40}}, Drop::bad_length},
        {{{0, 0, 0, 0, 0x45, 0, 0x23, 0x29}}, Drop::too_long},
        {{{0, 0, 0, 0, 0x45, 0}, {0, 0, 0, 17, 0, 19}}, Drop::bad_length},
        {{{0, 0, 0, 0, 0x45, 0, 0, 40}, {0, 0, 0, 35, 1}}, Drop::bad_offset},
        {{{0, 0, 0, 0, 0x60}, {0, 0, 0, 1, 0}}, Drop::bad_offset},
        {{{0, 0, 0, 0, 0x60}, {0, 0, 0xff, 0xff, 0}}, Drop::bad_offset},
    };
    for (const auto& [cells, reason] : cases) {
        const Collector out = unpack(cells);
        EXPECT_EQ(out.drops, std::vector{reason}) << name_of(reason);
        EXPECT_TRUE(out.packets.empty());
    }
}

TEST(Aggfrag, RandomCellsYieldOnlyWellFormedPackets) {
    std::mt19937 random(4);
    std::vector<Bytes> cells;
    for (int i = 0; i < 200'000; ++i)
        for (uint8_t& byte : cells.emplace_back(between(random, 0, 90)))
            byte = std::array{0, 0, 0, 0x45, 0x60, 20, 41}[random() % 7];
    const Collector out = unpack(cells);
    EXPECT_GT(out.packets.size(), 100U);
    for (const Bytes& packet : out.packets)
        ASSERT_EQ(ip::declared_length(packet).bytes, packet.size());
}

// Whatever the network does, exactly the packets whose cells were all delivered come out, in order.
// And where the window and the time suffice, every cell that arrived is delivered.
TEST(Aggfrag, AnyLossDuplicationAndReordering) {
    for (unsigned seed = 0; seed < 1500; ++seed) {
        SCOPED_TRACE(seed);
        std::mt19937 random(seed);
        const size_t cell_size = between(random, 5, std::array{12, 200, 9100}[seed % 3]);
        const size_t same_size =
            seed % 5 == 0 ? std::clamp<size_t>(2 * (cell_size - 4), 40, 9000) : 0;
        std::vector<Bytes> packets(between(random, 1, 30));
        for (Bytes& packet : packets) {
            const size_t most = std::min<size_t>(9000, cell_size * 20);
            const size_t size = same_size ? same_size : between(random, 20, most);
            packet = random_packet(random, size, size >= 40 && random() % 2);
        }
        const Packed packed = pack(packets, cell_size);

        const size_t loss = between(random, 0, 15), jitter = between(random, 0, 30);
        std::multimap<size_t, uint32_t> arrivals;
        std::set<uint32_t> arrived, delivered;
        for (uint32_t i = 0; i < packed.cells.size(); ++i)
            for (int copies = random() % 100 < loss ? 0 : 1 + (random() % 8 == 0); copies;
                 --copies) {
                arrivals.emplace(i + between(random, 0, jitter), i);
                arrived.insert(i);
            }

        const bool roomy = seed % 2;
        Reorderer<uint32_t> reorderer(roomy ? 64 : between(random, 0, 8), roomy ? 40ms : 2ms);
        Unpacker unpacker;
        Collector out;
        const auto deliver = [&](uint32_t i, bool after_gap) {
            ASSERT_TRUE(delivered.empty() || i > *delivered.rbegin());
            delivered.insert(i);
            if (after_gap)
                unpacker.handle_gap(out);
            unpacker.handle_payload(packed.cells[i], out);
        };
        for (const auto& [when, i] : arrivals) {
            reorderer.handle_time(kStart + when * 1ms, deliver);
            reorderer.handle_cell({7, i + 1}, i, kStart + when * 1ms, deliver);
            ASSERT_LE(reorderer.held(), roomy ? 64U : 8U);
        }
        reorderer.handle_time(kStart + 1h, deliver);

        std::vector<Bytes> expected;
        for (size_t i = 0; i < packets.size(); ++i) {
            const auto [first, last] = packed.spans[i];
            if (size_t(std::distance(delivered.lower_bound(first), delivered.upper_bound(last))) ==
                last - first + 1)
                expected.push_back(packets[i]);
        }
        ASSERT_TRUE(out.packets == expected);
        ASSERT_TRUE(!roomy || delivered == arrived);
    }
}

struct Reordering : testing::Test {
    Reorderer<int> reorderer{3, 20ms};
    std::vector<int> out; // negative after a gap
    std::function<void(int, bool)> deliver = [this](int id, bool gap) {
        out.push_back(gap ? -id : id);
    };

    Rejection arrive(uint16_t epoch, uint32_t sequence, Duration at = 0s) {
        return reorderer.handle_cell({epoch, sequence}, epoch % 10 * 100 + sequence % 100,
                                     kStart + at, deliver);
    }
};

TEST_F(Reordering, GivesUpOnTime) {
    arrive(0, 1);
    arrive(0, 3, 5ms);
    EXPECT_EQ(arrive(0, 3, 6ms), Drop::duplicate);
    EXPECT_EQ(reorderer.deadline(), kStart + 25ms);
    reorderer.handle_time(kStart + 25ms, deliver);
    EXPECT_EQ(arrive(0, 2, 26ms), Drop::late);
    EXPECT_EQ(out, (std::vector{1, -3}));
    EXPECT_EQ(reorderer.lost(), 1U);
}

TEST_F(Reordering, GivesUpWhenTheWindowIsFull) {
    for (const int sequence : {1, 4, 5, 6, 7})
        arrive(0, sequence);
    EXPECT_EQ(out, (std::vector{1, -4, 5, 6, 7}));
    EXPECT_EQ(reorderer.lost(), 2U);
}

TEST_F(Reordering, TheOldKeysLastCellMayComeAfterTheNewKeysFirst) {
    arrive(65535, 1);
    arrive(1, 1);
    arrive(65535, 2);
    reorderer.handle_time(kStart + 20ms, deliver);
    EXPECT_EQ(arrive(65535, 3), Drop::late);
    EXPECT_EQ(out, (std::vector{501, 502, -101}));
    EXPECT_EQ(reorderer.lost(), 0U);
}

TEST_F(Reordering, WaitsLongerOnASlowPath) {
    for (int i = 1; i <= 30; ++i)
        arrive(0, i, i * 500ms);
    arrive(0, 32, 16s);
    EXPECT_GT(reorderer.deadline(), kStart + 16s + 900ms);
}

} // namespace
} // namespace surelink::test
