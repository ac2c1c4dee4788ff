// A path that an IKE daemon keys.
#include "core/keys/ike_keys.hh"
#include "core/path/path_control.hh"
#include "core/wire/aggfrag.hh"
#include "test/core/support.hh"

namespace surelink::test {
namespace {

const Endpoint kPeer = *Endpoint::parse("192.0.2.1:4500"), kOther = *Endpoint::parse("192.0.2.9:7");

SaKeys keys_for(uint32_t spi, size_t size = 36) {
    return *SaKeys::of(spi, Bytes(size, spi));
}

Bytes ike_message(bool response) {
    Bytes message(4 + 28);
    message[4] = 9;
    message[4 + 17] = 0x20;
    message[4 + 19] = response ? 0x20 : 0;
    message.back() = 28;
    return message;
}

struct Ike : testing::Test, KeyedPath::Observer {
    Ike() { control.exchange.reset(&keys); }
    void on_session(const SaKeys&, const SaKeys&, const Endpoint&) override {}
    void on_rejection(Drop) override { ++rejected; }

    // A turn every 10 ms: the SPI of each cell, 1 for a message, and 0 for nothing.
    std::vector<uint32_t> turns(int count) {
        std::vector<uint32_t> uses;
        for (; count > 0; --count, now += 10ms) {
            const Turn turn = control.poll_turn(now, now - 1ms);
            uses.push_back(turn.sa ? turn.sa->keys().spi : turn.message.has_value());
        }
        return uses;
    }

    Time now = kStart;
    int rejected = 0;
    PathControl control{{}, *this, seeded(1)};
    IkeKeys& keys = *new IkeKeys(control, "peer");
};

using Uses = std::vector<uint32_t>;

TEST_F(Ike, WhatShowsOnTheWanWaitsUntilItIsDue) {
    keys.send(ike_message(true), kPeer, now + 15ms);
    keys.use_outbound(keys_for(300), kPeer, kNever, now + 35ms, seeded(2));
    EXPECT_EQ(turns(6), (Uses{0, 0, 1, 0, 300, 300}));
    keys.remove_outbound(300, now + 5ms);
    EXPECT_EQ(turns(3), (Uses{300, 0, 0}));
}

TEST_F(Ike, TheOldSaRunsOutItsNoticeEvenIfItIsDeleted) {
    keys.use_outbound(keys_for(300), kPeer, kNever, now - 1s, seeded(2));
    turns(1);
    keys.use_outbound(keys_for(301, 20), kPeer, now + 95ms, now - 1s, seeded(2));
    keys.remove_outbound(300, now - 1s);
    EXPECT_EQ(turns(11), (Uses{300, 300, 300, 300, 300, 300, 300, 301, 301, 301, 0}));
}

TEST_F(Ike, TheOlderOfTwoSasGoesOnWhereItLeftOffIfTheNewerIsDeleted) {
    keys.use_outbound(keys_for(300), kPeer, kNever, now - 1s, seeded(2));
    turns(1);
    const uint32_t sequence = control.outbound()->reserve();
    keys.use_outbound(keys_for(301), kPeer, kNever, now - 1s, seeded(2));
    EXPECT_EQ(turns(10).back(), 301);
    keys.remove_outbound(301, now - 1s);
    EXPECT_EQ(turns(2), (Uses{300, 300}));
    EXPECT_EQ(control.outbound()->reserve(), sequence + 1);
    keys.end_all_by(now + 5ms);
    EXPECT_EQ(turns(2), (Uses{300, 0}));
}

TEST_F(Ike, StrangersGetFewTurnsAndLittleRoom) {
    keys.use_outbound(keys_for(300), kPeer, kNever, now - 1s, seeded(2));
    turns(1);
    for (int i = 0; i < 100; ++i)
        rejected += bool(keys.send(ike_message(true), kOther, now - 1s));
    EXPECT_FALSE(keys.send(ike_message(true), kPeer, now - 1s));
    const Uses uses = turns(200);
    EXPECT_EQ(Uses(uses.begin(), uses.begin() + 5), (Uses{1, 300, 300, 300, 1}));
    EXPECT_EQ(std::count(uses.begin(), uses.end(), 1), 17);
    EXPECT_EQ(rejected, 84);
}

TEST_F(Ike, AnUnansweredRequestMakesThePathSilent) {
    keys.add_inbound(keys_for(400), now + 20s);
    keys.use_outbound(keys_for(300), kPeer, kNever, now - 1s, seeded(2));
    turns(1000);
    EXPECT_EQ(keys.state(), PathState::up);
    keys.send(ike_message(false), kPeer, now);
    turns(600);
    control.statistics.last_cell = now; // which does not show that the peer hears us
    EXPECT_EQ(keys.state(), PathState::silent);
    keys.note_answer(now);
    EXPECT_EQ(keys.state(), PathState::up);
    turns(500);
    EXPECT_FALSE(control.inbound(400));
}

TEST(IkeMessages, AreToldFromOursAndFromEsp) {
    const Bytes marked = ike_message(false), bare(marked.begin() + 4, marked.end());
    EXPECT_TRUE(is_ike(marked, 4500) && is_ike(bare, 500));
    EXPECT_FALSE(is_ike(bare, 4500) || is_ike(ByteView(marked).first(31), 4500));
    EXPECT_FALSE(is_ike(Bytes(1372), 4500));
}

} // namespace
} // namespace surelink::test
