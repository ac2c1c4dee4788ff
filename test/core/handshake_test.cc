#include "test/core/pair.hh"

#include <openssl/evp.h>
#include <set>

namespace {
int agreements_in_turns = 0, agreements = 0;
}

// Every Diffie-Hellman operation passes through here on its way to OpenSSL.
extern "C" int EVP_PKEY_derive_set_peer(EVP_PKEY_CTX* context, EVP_PKEY* peer) {
    ++agreements;
    agreements_in_turns += surelink::test::End::in_turn;
    return EVP_PKEY_derive_set_peer_ex(context, peer, 1);
}

namespace surelink::test {
namespace {

struct Handshake : testing::Test, Pair {
    std::vector<Datagram> messages(MessageType type) const {
        return sent([=](const Datagram& d) { return d.is(type); });
    }
    size_t bytes_to(const Endpoint& endpoint, Time since = kStart) const {
        size_t total = 0;
        for (const Datagram& d : wire)
            total += d.to == endpoint && d.sent >= since ? d.bytes.size() : 0;
        return total;
    }
    // A well-formed initiation for b, from a key that it does not know.
    Datagram strangers_initiation(const Endpoint& from) {
        Bytes bytes = start_message(MessageType::initiation, 999);
        noise::Initiator::start(prologue(), stranger, a.settings.peer, KeyPair::generate(random),
                                Hello().encode(100), bytes);
        append_macs(bytes, a.settings.peer, std::nullopt);
        return {now, from, b.address, bytes};
    }

    Random random = seeded(9);
    KeyPair stranger = KeyPair::generate(random);
    const Endpoint victim = *Endpoint::parse("203.0.113.9:53");
};

TEST_F(Handshake, EveryPacketHasTheCellsSize) {
    b.settings.endpoint.reset();
    start();
    run(100ms);
    EXPECT_TRUE(flowing());
    EXPECT_EQ(sent([](const Datagram& d) { return d.bytes.size() != 1372; }).size(), 0U);
    EXPECT_EQ(sent([](const Datagram& d) { return is_message(d.bytes); }).size(), 2U);
}

TEST(Collision, BothEndsSettleOnOneSessionWhateverIsLost) {
    for (const Duration offset : {-15ms, -5ms, 0ms, 5ms, 15ms})
        for (unsigned losses = 0; losses < 64; ++losses) {
            SCOPED_TRACE(testing::Message() << offset.count() << " ns, losses " << losses);
            Pair pair;
            pair.lose = [rest = losses](const Datagram&) mutable {
                return std::exchange(rest, rest >> 1) & 1;
            };
            pair.a.start(kStart + 20ms);
            pair.b.start(kStart + 20ms + offset);
            pair.run(1900ms);
            ASSERT_TRUE(pair.flowing());
            const size_t settled = pair.wire.size();
            pair.run(1500ms);
            for (size_t i = settled; i < pair.wire.size(); ++i)
                ASSERT_FALSE(is_message(pair.wire[i].bytes));
        }
}

TEST(Collision, LosesNoCellAtUnequalRatesOrInARekey) {
    for (const auto& [at_a, at_b] : {std::pair(100, 5000), {5000, 100}, {1000, 5000}, {1000, 1000}})
        for (Duration offset = -150ms; offset <= 150ms; offset += 7ms) {
            SCOPED_TRACE(testing::Message() << at_a << " " << at_b << " " << offset.count());
            Pair pair;
            pair.a.settings.lowest_rate = Rate(at_a * 1000);
            pair.b.settings.lowest_rate = Rate(at_b * 1000);
            pair.a.start(kStart + 150ms);
            pair.b.start(kStart + 150ms + offset);
            pair.run(2s);
            (offset < 0s ? pair.b : pair.a).control->rekey_wanted = true;
            pair.run(std::chrono::abs(offset));
            (offset < 0s ? pair.a : pair.b).control->rekey_wanted = true;
            pair.run(3s);
            for (End* end : {&pair.a, &pair.b}) {
                ASSERT_EQ(end->drops[Drop::unknown_spi], 0);
                ASSERT_TRUE(end->up());
            }
        }
}

TEST_F(Handshake, TheLowerKeyWinsACollision) {
    start();
    run(1s);
    const Datagram own = sent([&](const Datagram& d) { return d.from == a.address; }).front();
    EXPECT_EQ(b.control->outbound()->keys().spi, initiator_spi(own.bytes));
    EXPECT_EQ(messages(MessageType::initiation).size(), 2U);
}

TEST_F(Handshake, RetriesAreFreshAndAlternateInSize) {
    a.start(now);
    run(2s);
    std::vector<size_t> sizes;
    std::set<Bytes> ephemerals;
    for (const Datagram& d : wire) {
        sizes.push_back(d.bytes.size() + 28);
        ephemerals.insert(copy(noise_part(d.bytes).first(32)));
    }
    EXPECT_EQ(sizes, (std::vector<size_t>{1400, 256, 1400, 256}));
    EXPECT_EQ(ephemerals.size(), 4U);
}

TEST_F(Handshake, WorksOverARoundTripOfThreeSeconds) {
    delay = 1500ms;
    start();
    run(12s);
    EXPECT_TRUE(flowing());
}

TEST_F(Handshake, RekeysOnTheClockWithNoticeAndLosesNothing) {
    b.settings.endpoint.reset();
    start();
    run(365s);
    std::vector<int> seconds;
    for (const Datagram& d : messages(MessageType::initiation)) {
        EXPECT_EQ(d.from, a.address);
        seconds.push_back((d.sent - kStart) / 1s);
    }
    EXPECT_EQ(seconds, (std::vector{0, 120, 240, 360}));
    for (const End* end : {&a, &b}) {
        EXPECT_TRUE(end->drops.empty());
        for (uint32_t left = 1; left <= 7; ++left) // 7 cells hold 9000 bytes
            EXPECT_EQ(std::count(end->notices.begin(), end->notices.end(), left), 3);
    }
}

TEST_F(Handshake, NoTurnDoesDiffieHellman) {
    a.settings.rekey_after = b.settings.rekey_after = 1s;
    agreements = agreements_in_turns = 0;
    start();
    run(5s);
    EXPECT_GE(a.control->statistics.handshakes, 5U);
    EXPECT_GE(agreements, 5 * 8);
    EXPECT_EQ(agreements_in_turns, 0);
}

TEST_F(Handshake, RekeysByCellCount) {
    a.settings.rekey_cells = 1000;
    start();
    run(60s);
    EXPECT_EQ(sent([](const Datagram& d) {
                  return !is_message(d.bytes) && load32(&d.bytes[4]) > 1020;
              }).size(),
              0U);
    EXPECT_TRUE(flowing());
}

TEST_F(Handshake, KeysExpire) {
    start();
    run(1s);
    lose = [](const Datagram& d) { return is_message(d.bytes); };
    run(190s);
    const Time last = sent([](const Datagram& d) { return !is_message(d.bytes); }).back().sent;
    EXPECT_NEAR(to_seconds(last - kStart), 180, 0.1);
}

TEST_F(Handshake, ASlowPathIsNotMistakenForASilentOne) {
    b.settings.lowest_rate = Rate(8000);
    start();
    run(20s);
    const size_t before = messages(MessageType::initiation).size();
    run(80s);
    EXPECT_TRUE(a.up() && b.up());
    EXPECT_EQ(messages(MessageType::initiation).size(), before);
}

TEST(Restart, TrafficIsBackWithinTwoSecondsAndRecordingsStayDead) {
    for (const bool caller : {true, false})
        for (const Duration down : {0ms, 700ms, 20'000ms}) {
            Pair pair;
            pair.b.settings.endpoint.reset();
            pair.start();
            pair.run(3s);
            const std::vector<Datagram> recorded = pair.wire;
            End& end = caller ? pair.a : pair.b;
            end.stop();
            pair.run(down);
            end.start(pair.now);
            pair.run(1200ms);
            ASSERT_TRUE(pair.flowing());

            const uint32_t spi = end.control->outbound()->keys().spi;
            end.drops.clear();
            int cells = 0;
            for (const Datagram& d : recorded)
                if (d.to == end.address) {
                    pair.inject(d);
                    cells += !is_message(d.bytes);
                }
            pair.run(1s);
            EXPECT_EQ(end.drops[Drop::unknown_spi], cells);
            EXPECT_EQ(end.control->outbound()->keys().spi, spi);
            EXPECT_TRUE(pair.flowing());
        }
}

TEST_F(Handshake, AReplayCannotAimTheStreamAtAThirdParty) {
    b.settings.endpoint.reset();
    a.start(now);
    run(20s); // 40 initiations that b has never seen
    std::vector<Datagram> recorded = wire;
    b.start(now);
    run(1s);
    size_t replayed = 0;
    for (int round = 0; round < 2; ++round)
        for (Datagram& d : recorded) {
            d.from = victim;
            inject(d);
            replayed += round ? 0 : d.bytes.size();
            run(200ms);
        }
    run(5s);
    EXPECT_EQ(bytes_to(victim), replayed);
    EXPECT_EQ(b.drops, (std::map<Drop, int>{{Drop::replayed_handshake, 40}}));
    EXPECT_EQ(b.control->remote(), a.address);
    EXPECT_TRUE(flowing());
}

TEST_F(Handshake, ASilentLearnedAddressGetsLessAndThenNothing) {
    b.settings.endpoint.reset();
    start();
    run(1s);
    a.stop();
    const Time gone = now;
    run(200s);
    const auto count = [&](Duration from, Duration to) {
        return sent([&](const Datagram& d) { return d.sent > gone + from && d.sent < gone + to; })
            .size();
    };
    EXPECT_NEAR(count(19s, 29s), 893, 1);
    EXPECT_NEAR(count(31s, 179s), 147, 2);
    EXPECT_EQ(count(181s, 200s), 0U);
    EXPECT_EQ(b.control->exchange->state(), PathState::listening);
}

TEST_F(Handshake, APeerThatMovesIsFoundAgain) {
    b.settings.endpoint.reset();
    start();
    run(1s);
    a.address = *Endpoint::parse("[2001:db8::7]:999");
    run(1200ms);
    EXPECT_TRUE(flowing());
    EXPECT_EQ(wire.back().bytes.size() + wire.back().to.overhead(), 1400U);
}

TEST_F(Handshake, AStrangerGetsNoReply) {
    b.settings.endpoint.reset();
    b.start(now);
    Datagram wrong_mac = strangers_initiation(victim);
    wrong_mac.bytes[50] ^= 1;
    inject(wrong_mac);
    inject(strangers_initiation(victim));
    run(1s);
    EXPECT_TRUE(wire.empty());
    EXPECT_EQ(b.drops, (std::map<Drop, int>{{Drop::bad_mac, 1}, {Drop::unknown_peer, 1}}));
    EXPECT_EQ(b.admission->last_stranger(), stranger.public_key());
}

TEST_F(Handshake, UnderLoadThePeerGetsInWithACookie) {
    b.settings.endpoint.reset();
    b.start(now);
    for (int i = 0; i < 400; ++i) {
        if (i == 200)
            a.start(now);
        for (int burst = 0; burst < (i ? 1 : 40); ++burst)
            inject(strangers_initiation(victim));
        run(23ms);
    }
    EXPECT_TRUE(a.up() && b.up());
    EXPECT_LE(b.drops[Drop::unknown_peer], 32 + 20 * 9.2);
    const std::vector<Datagram> calls = messages(MessageType::initiation);
    ASSERT_EQ(calls.size(), 2U);
    EXPECT_NE(copy(ByteView(calls[1].bytes).last(16)), Bytes(16));
    EXPECT_LT(bytes_to(victim), 439 * strangers_initiation(victim).bytes.size());
}

TEST_F(Handshake, AWrongPresharedKeyShowsAtTheCaller) {
    b.settings.endpoint.reset();
    b.settings.psk[0] = 1;
    start();
    run(1200ms);
    EXPECT_EQ(a.drops, (std::map<Drop, int>{{Drop::wrong_psk, 3}}));
    EXPECT_EQ(a.notices.size() + b.notices.size(), 0U);
}

TEST(Rule, ABusyGatewaySendsExactlyWhatAnIdleOneDoes) {
    std::vector<std::vector<Datagram>> wires;
    for (const Duration busy : {Duration(0), End::kGuard}) {
        Pair pair;
        pair.a.busy_for = pair.b.busy_for = busy;
        pair.a.settings.lowest_rate = pair.b.settings.lowest_rate = Rate(11'200'000);
        pair.a.settings.rekey_after = pair.b.settings.rekey_after = 1s;
        pair.delay = 9800us;
        pair.start();
        pair.run(4s);
        pair.b.start(pair.now);
        pair.run(2s);
        wires.push_back(pair.wire);
    }
    EXPECT_GT(wires[0].size(), 10'000U);
    EXPECT_TRUE(wires[0] == wires[1]);
}

} // namespace
} // namespace surelink::test
