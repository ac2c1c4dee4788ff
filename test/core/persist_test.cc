#include "core/mobility/persist/persistence.hh"
#include "test/core/support.hh"

#include <gtest/gtest.h>

namespace surelink::test {
namespace {

using namespace tcp;

constexpr uint32_t kMss = 1000, kFar = 5000;

// A local sender whose numbers are about to wrap, and a far receiver with a scale of 2.
struct Gateway : Output {
    explicit Gateway(size_t buffer = 0, int version = 4, size_t flows = 100) {
        flow[0] = 10, flow[16] = 11, flow[33] = 1, flow[35] = 2, flow[36] = ip::kTcp;
        flow[37] = version;
        table.configure({60s, flows, buffer, true}, *this);
    }

    void to_lan(ByteView packet) override { keep(lan, packet); }
    void to_tunnel(ByteView packet) override { keep(tunnel, packet); }
    void keep(std::vector<Segment>& list, ByteView packet) {
        list.push_back(*Segment::read(packets.emplace_back(packet.begin(), packet.end())));
        EXPECT_TRUE(list.back().checksum_is_right());
    }

    // The scale goes where make() puts two no-ops and the timestamps.
    Bytes opening(const ip::Flow& way, Header header) {
        header.timestamps = Timestamps();
        Bytes packet = make(way, header);
        const uint8_t options[12] = {3, 3, 2};
        copy_bytes({options, sizeof options}, &packet[packet.size() - sizeof options]);
        return packet;
    }
    void open() {
        table.handle_local(opening(flow, {first - 1, 0, kSyn, 9000, {}}), now);
        run(20ms);
        table.handle_remote(opening(reversed(flow), {kFar - 1, first, kSyn | kAck, 9000, {}}), now);
        local(0, 0);
        remote(0);
    }

    static Bytes content(uint32_t offset, size_t size) {
        Bytes data(size);
        for (size_t i = 0; i < size; ++i)
            data[i] = (offset + i) % 251;
        return data;
    }
    bool local(uint32_t offset, size_t size, uint8_t flags = kAck) {
        const Header header{first + offset, kFar, flags, 700, Timestamps{clock(), 77}};
        return table.handle_local(make(flow, header, content(offset, size)), now);
    }
    bool remote(uint32_t acked, uint16_t window = 5000, uint8_t flags = kAck, uint32_t echo = 0) {
        const Header header{kFar, first + acked, flags, window, Timestamps{77, echo}};
        return table.handle_remote(make(reversed(flow), header), now);
    }
    uint32_t clock() const { return (now - kStart) / 1ms + 1; }

    void run(Duration duration) {
        const Time end = now + duration;
        for (; table.deadline() <= end; table.handle_time(now))
            now = std::max(now, table.deadline());
        now = end;
    }
    void set_tunnel(bool up) {
        table.handle_tunnel(up, now);
        run(0s);
    }

    // Of the last segment for the local host.
    std::pair<uint32_t, uint16_t> told() const {
        return {lan.back().ack - first, lan.back().window};
    }

    const uint32_t first = UINT32_MAX - 2500;
    ip::Flow flow{};
    Time now = kStart;
    std::deque<Bytes> packets;
    std::vector<Segment> lan, tunnel;
    Persistence table{1};
};

using Told = std::pair<uint32_t, uint16_t>;

TEST(Persist, HoldsASenderAndRestartsItWithItsOldestSegment) {
    for (const int version : {4, 6}) {
        Gateway g(0, version);
        g.open();
        for (uint32_t n = 0; n < 5; ++n)
            EXPECT_TRUE(g.local(n * kMss, kMss));
        EXPECT_TRUE(g.remote(2 * kMss));
        EXPECT_TRUE(g.lan.empty() && g.tunnel.empty() && g.table.pool().used == 0);

        g.set_tunnel(false);
        EXPECT_EQ(g.told(), Told(2 * kMss, 0));
        g.run(10s);
        const uint32_t waited_since = g.clock();
        EXPECT_FALSE(g.local(2 * kMss, kMss));
        EXPECT_FALSE(g.local(5 * kMss - 1, 0)); // a keepalive
        EXPECT_FALSE(g.local(5 * kMss, 0));     // an ack, which wants none
        ASSERT_EQ(g.lan.size(), 3U);
        EXPECT_EQ(std::tuple(g.lan[2].sequence, g.lan[2].timestamps->value, g.told()),
                  std::tuple(kFar, 77U, Told(2 * kMss, 0)));

        g.run(10s);
        g.set_tunnel(true);
        EXPECT_EQ(g.told(), Told(2 * kMss, 5000));
        g.run(250ms); // the first is lost
        ASSERT_EQ(g.tunnel.size(), 2U);
        EXPECT_EQ(g.tunnel[1].sequence, g.first + 2 * kMss);
        EXPECT_EQ(Bytes(g.tunnel[1].payload.begin(), g.tunnel[1].payload.end()),
                  g.content(2 * kMss, kMss));
        EXPECT_FALSE(g.remote(3 * kMss, 5000, kAck, waited_since));
        EXPECT_EQ(std::pair(g.told(), g.lan.back().timestamps->echo),
                  std::pair(Told(3 * kMss, 5000), 0U));
        EXPECT_TRUE(g.local(3 * kMss, kMss));
        EXPECT_TRUE(g.remote(4 * kMss, 5000, kAck, g.clock()));
        g.run(30s);
        EXPECT_EQ(std::pair(g.tunnel.size(), g.table.pool().used), std::pair(size_t{2}, size_t{0}));
    }
}

TEST(Persist, PromisesAfterARoundTripAndWithinItsShare) {
    Gateway g(11'000);
    g.open();
    g.local(0, kMss);
    g.run(30ms);
    g.set_tunnel(false);
    EXPECT_EQ(g.told(), Told(kMss, 9 * kMss / 4));
    for (uint32_t n = 1; n < 13; ++n)
        g.local(n * kMss, kMss);
    g.run(19ms);
    EXPECT_EQ(g.told().first, kMss);
    g.run(2ms);
    EXPECT_EQ(g.told(), Told(10 * kMss, 0));
}

// The far host takes what comes in order, and the way there and back loses some.
TEST(Persist, WhatWasPromisedArrivesWholeOrTheConnectionIsReset) {
    for (unsigned seed = 0; seed < 40; ++seed) {
        std::mt19937 random(seed);
        const size_t loss = seed < 38 ? seed % 4 * 5 : 100;
        Gateway g(1'000'000);
        g.open();
        g.set_tunnel(false);
        uint32_t total = 0;
        for (int n = 0; n < 200; ++n) {
            const size_t size = between(random, 1, kMss);
            g.local(total, size, n == 199 ? kAck | kFin : kAck);
            total += size;
        }
        g.run(5s);
        ASSERT_EQ(g.told().first, total + 1);
        g.set_tunnel(true);
        uint32_t got = 0;
        size_t next = 0;
        for (int step = 0; step < 10'000 && g.table.flows() && got <= total; ++step) {
            const size_t sent = g.tunnel.size();
            g.run(20ms);
            for (; next < sent; ++next) {
                const Segment s = g.tunnel[next];
                if (between(random, 0, 99) < loss)
                    continue;
                EXPECT_LE(s.end() - g.first, got + 20'000 + kMss); // the far host's window
                if (s.sequence == g.first + got) {
                    EXPECT_EQ(Bytes(s.payload.begin(), s.payload.end()),
                              g.content(got, s.payload.size()));
                    got = s.end() - g.first;
                }
                if (got > total || between(random, 0, 99) >= loss)
                    g.remote(got);
            }
        }
        EXPECT_EQ(got, loss == 100 ? 0 : total + 1) << seed;
        EXPECT_EQ(g.lan.back().has(kRst), loss == 100);
        EXPECT_EQ(g.table.pool().used, 0U);
        for (const Segment& s : g.lan) // it never takes a promise back
            EXPECT_TRUE(s.has(kRst) || &s == &g.lan[0] || !before(s.ack, (&s - 1)->ack));
    }
}

TEST(Persist, SegmentsThatTheFarHostHadAlreadyAreNotTakenForLoss) {
    Gateway g(1'000'000);
    g.open();
    g.set_tunnel(false);
    for (uint32_t n = 0; n < 200; ++n)
        g.local(n * kMss, kMss);
    g.run(1s);
    g.set_tunnel(true);
    uint32_t got = 10 * kMss;
    for (size_t next = 0; g.table.pool().used != 0; g.run(20ms))
        for (const size_t sent = g.tunnel.size(); next < sent; ++next)
            g.remote(got = std::max(got, g.tunnel[next].end() - g.first));
    EXPECT_LE(g.tunnel.size(), 200U);
}

TEST(Persist, WhatWasPromisedArrivesThoughItsSenderIsGone) {
    Gateway g(100'000);
    g.open();
    g.set_tunnel(false);
    g.local(0, kMss, kAck | kFin);
    g.run(1s);
    EXPECT_FALSE(g.local(kMss + 1, 0, kRst));
    g.set_tunnel(true);
    g.remote(kMss + 1);
    ASSERT_EQ(g.tunnel.size(), 1U);
    EXPECT_EQ(g.tunnel[0].end(), g.first + kMss + 1);
    EXPECT_EQ(g.table.flows(), 0U);
}

TEST(Persist, AStrayOrDamagedSegmentPassesAndChangesNothing) {
    Gateway g;
    g.open();
    g.local(0, kMss);
    const ip::Flow back = reversed(g.flow);
    EXPECT_TRUE(g.table.handle_remote(
        make(back, {kFar + 9'000'000, g.first, kAck, 1, Timestamps{9999, 0}}), g.now));
    g.set_tunnel(false);
    Bytes damaged = make(back, {kFar, g.first + kMss, kAck, 1, {}}, Bytes(10));
    ++damaged.back();
    EXPECT_TRUE(g.table.handle_remote(damaged, g.now));
    g.local(0, kMss);
    EXPECT_EQ(std::tuple(g.lan.back().sequence, g.lan.back().timestamps->value, g.told()),
              std::tuple(kFar, 77U, Told(0, 0)));
}

TEST(Persist, AResetAfterItsTimeOutsIsRepeatedUntilTheFarHostAnswers) {
    Gateway g(100'000);
    g.open();
    g.set_tunnel(false);
    g.local(0, kMss);
    g.run(1s);
    g.set_tunnel(true); // but it carries nothing
    g.run(120s);
    ASSERT_TRUE(g.lan.back().has(kRst));
    g.tunnel.clear();
    g.run(1s);
    ASSERT_EQ(g.tunnel.size(), 1U);
    EXPECT_FALSE(g.remote(500));
    EXPECT_TRUE(g.tunnel.back().has(kRst) && g.tunnel.back().sequence == g.first + 500);
    g.remote(0, 0, kRst);
    EXPECT_EQ(g.table.flows(), 0U);
}

TEST(Persist, ResetsAfterItsLimitAndThenStandsAside) {
    Gateway g;
    g.open();
    g.set_tunnel(false);
    g.run(59s);
    EXPECT_TRUE(g.lan.empty());
    g.run(2s);
    ASSERT_EQ(g.lan.size(), 1U);
    EXPECT_EQ(std::pair(g.lan[0].flags, g.lan[0].sequence), std::pair(kRst, kFar));
    EXPECT_TRUE(g.local(0, kMss));
}

TEST(Persist, ALocalResetWaitsForTheTunnelAndABlindOneIsIgnored) {
    Gateway g;
    g.open();
    EXPECT_TRUE(g.local(1'000'000, 0, kRst));
    g.set_tunnel(false);
    EXPECT_FALSE(g.local(0, 0, kRst));
    g.set_tunnel(true);
    EXPECT_EQ(std::pair(g.tunnel.at(0).flags, g.tunnel[0].sequence), std::pair(kRst, g.first));
    EXPECT_EQ(g.table.flows(), 0U);
}

TEST(Persist, ForgetsClosedConnectionsAndPassesThoseThatDoNotFit) {
    Gateway g(0, 4, 1);
    g.open();
    ++g.flow[33];
    g.open();
    g.set_tunnel(false);
    EXPECT_TRUE(g.local(0, kMss));
    EXPECT_EQ(g.table.untracked(), 4U);
    g.set_tunnel(true);
    --g.flow[33];
    g.local(0, 0, kAck | kFin);
    g.remote(1, 5000, kAck | kFin);
    g.table.handle_local(make(g.flow, {g.first + 1, kFar + 1, kAck, 700, {}}), g.now);
    EXPECT_EQ(g.table.flows(), 0U);
}

TEST(Persist, BuffersOnlyWhereTheNextNetworkIsLikelyNoSlower) {
    Gateway g(100'000);
    std::vector<bool> choices;
    for (const Duration rtt : {90ms, 80ms, 70ms, 60ms, 10ms, 75ms, 200ms}) {
        g.table.handle_network(rtt);
        choices.push_back(g.table.pool().buffering);
    }
    EXPECT_EQ(choices, (std::vector{true, true, true, true, false, true, true}));
}

TEST(Persist, AWholeBufferIsFreedAFewSegmentsAtATime) {
    constexpr size_t kSegments = 10'000, kCost = 1 + Held::kBookkeeping;
    for (const uint8_t flags : {kAck, kRst}) {
        Gateway g(kSegments * kCost);
        g.open();
        for (uint32_t n = 0; n < kSegments; ++n)
            g.local(n, 1);
        ASSERT_EQ(g.table.pool().used, kSegments * kCost);
        g.remote(kSegments, 5000, flags);
        EXPECT_EQ(g.table.pool().used, 0U);
        for (size_t left = kSegments; left != 0; g.table.handle_time(g.now)) {
            left -= std::min(left, Pool::kFreedAtOnce);
            ASSERT_EQ(g.table.pool().unfreed, left);
            ASSERT_EQ(g.table.deadline() == kNever, left == 0);
        }
    }
}

TEST(Persist, AnySegmentsKeepItWithinItsLimits) {
    std::mt19937 random(1);
    Gateway g(20'000, 4, 4);
    for (int step = 0; step < 200'000; ++step) {
        g.flow[33] = between(random, 0, 5);
        const uint32_t offset = between(random, 0, 30) * 500;
        const uint8_t flags = between(random, 0, 50) ? kAck : between(random, 0, 63);
        switch (between(random, 0, 40)) {
        case 0:
            g.open();
            break;
        case 1:
            g.set_tunnel(between(random, 0, 1));
            break;
        case 2:
            g.run(between(random, 0, 300) * 1ms);
            break;
        case 3:
        case 4:
            g.remote(offset, between(random, 0, 3) * 1000, flags);
            break;
        default:
            g.local(offset, between(random, 0, 1500), flags);
        }
        ASSERT_LE(g.table.pool().used, 20'000U + 4 * 1600);
        ASSERT_LE(g.table.held(), g.table.flows());
        g.lan.clear(), g.tunnel.clear(), g.packets.clear();
    }
    g.set_tunnel(false);
    g.run(61s);
    EXPECT_EQ(g.table.flows() + g.table.pool().used + g.table.pool().holders, 0U);
}

} // namespace
} // namespace surelink::test
