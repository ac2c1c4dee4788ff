// The fixed share of turns that a path keeps for messages, if its peer asks.
#include "test/core/pair.hh"

namespace surelink::test {
namespace {

// `b` asks, at 4 Mbit/s.
struct Guarded : Pair {
    explicit Guarded(bool asks = true) {
        a.settings.lowest_rate = b.settings.lowest_rate = Rate(4'000'000);
        b.settings.options = asks ? kOptionWantsReserve : 0;
        a.settings.rekey_after = b.settings.rekey_after = 4s;
        start();
        run(1s);
        wire.clear();
    }

    std::vector<Time> cells_of_a() const {
        std::vector<Time> times;
        for (const Datagram& d : wire)
            if (d.from == a.address && !is_message(d.bytes))
                times.push_back(d.sent);
        return times;
    }

    // A router gives each of b's cells another source port.
    void meddle() {
        lose = [this, port = uint16_t{0}](const Datagram& d) mutable {
            if (!(d.from == b.address) || is_message(d.bytes))
                return false;
            Datagram changed = d;
            changed.from.port = 5000 + ++port % 8;
            inject(changed);
            return true;
        };
    }
};

TEST(Reserve, TheWanCannotMoveTheRoomForData) {
    for (const bool asks : {true, false}) {
        Guarded calm(asks), meddled(asks);
        meddled.meddle();
        calm.run(10s);
        meddled.run(10s);
        EXPECT_EQ(calm.cells_of_a() == meddled.cells_of_a(), asks);
        EXPECT_GE(calm.a.control->statistics.handshakes, 3U);
        EXPECT_TRUE(calm.a.drops.empty() && calm.b.drops.empty());
    }
}

TEST(Reserve, BothEndsKnowItsShareWhichIsLargerOnASlowPath) {
    for (const auto& [bps, reserve] : {std::pair(4'000'000, 32U), {200'000, 17U}, {16'000, 4U}}) {
        Pair pair;
        pair.a.settings.lowest_rate = pair.b.settings.lowest_rate = Rate(bps);
        pair.b.settings.options = kOptionWantsReserve;
        pair.b.settings.least_receive_rate = Rate(10'000); // as under a data cap
        pair.start();
        pair.run(10s);
        pair.wire.clear();
        pair.run(130s);
        EXPECT_EQ(pair.b.control->peer_reserve(), reserve);
        EXPECT_EQ(pair.b.control->own_reserve(), 0U);
        EXPECT_EQ(pair.a.control->statistics.handshakes, 2U);
        const auto all = pair.sent([&](const Datagram& d) { return d.from == pair.a.address; });
        const auto is_reserved = [](const Datagram& d) { return is_message(d.bytes); };
        const size_t first = std::find_if(all.begin(), all.end(), is_reserved) - all.begin();
        for (size_t i = 0; i < all.size(); ++i) {
            ASSERT_EQ(is_reserved(all[i]), i % reserve == first);
            ASSERT_EQ(all[i].bytes.size(), 1372U);
        }
    }
}

TEST(Reserve, ASlowPathStillMovesRekeysAndFindsItsMtu) {
    for (const bool both : {false, true}) {
        Pair pair;
        pair.a.settings.lowest_rate = pair.b.settings.lowest_rate = Rate(200'000);
        pair.a.settings.options = both ? kOptionWantsReserve : 0;
        pair.b.settings.options = kOptionWantsReserve;
        pair.start();
        pair.run(2s);
        pair.b.address = *Endpoint::parse("203.0.113.1:777");
        pair.run(4s);
        EXPECT_EQ(pair.a.control->remote(), pair.b.address);

        const uint32_t spi = pair.a.control->outbound()->keys().spi;
        pair.a.control->rekey_wanted = pair.b.control->rekey_wanted = true;
        pair.run(8s);
        EXPECT_NE(pair.a.control->outbound()->keys().spi, spi);
        EXPECT_FALSE(pair.a.control->rekey_wanted || pair.b.control->rekey_wanted);

        pair.lose = [](const Datagram& d) { return d.bytes.size() + 28 > 1300; };
        pair.run(30s);
        EXPECT_EQ(pair.a.control->cell_size, 1280U);
        EXPECT_EQ(pair.b.control->cell_size, 1280U);
        EXPECT_TRUE(pair.a.up() && pair.b.up());
    }
}

} // namespace
} // namespace surelink::test
