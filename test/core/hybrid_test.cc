// The hybrid handshake: with OpenSSL's ML-KEM where there is one, and otherwise with a stand-in.
#include "test/core/pair.hh"
#include "test/core/stand_in_kem.hh"

#include <numeric>

namespace surelink::test {
namespace {

const Kem* some_kem() {
    return ml_kem_768() ? ml_kem_768() : &kStandInKem;
}

struct HybridPair : Pair {
    explicit HybridPair(size_t packet_size = 1400) {
        for (End* end : {&a, &b}) {
            end->settings.kem = some_kem();
            end->settings.packet_size = packet_size;
        }
        b.settings.endpoint.reset();
    }
};

bool is_hybrid(const End& end) {
    return end.control->sessions.sending() && end.control->sessions.sending()->hybrid;
}

bool is_piece(const Datagram& datagram) {
    return datagram.is(MessageType::kem_piece);
}

Duration time_to_first_cell(Pair& pair) {
    pair.start();
    pair.run(3s);
    return pair.sent([](auto& d) { return !is_message(d.bytes); }).at(0).sent - kStart;
}

TEST(Hybrid, TakesOneMoreRoundTripAndChangesNoSizeOrTime) {
    for (const size_t size : {256, 576, 1400, 9000}) {
        HybridPair hybrid(size), classical(size);
        hybrid.delay = classical.delay = 100ms;
        classical.a.settings.kem = nullptr;
        const Duration more = time_to_first_cell(hybrid) - time_to_first_cell(classical);
        const Duration turn = hybrid.a.settings.lowest_rate.time_for(size);
        EXPECT_GT(more, 200ms);
        EXPECT_LE(more, 202ms + turn * hybrid.sent(is_piece).size() + 5ms) << size;
        EXPECT_TRUE(is_hybrid(hybrid.a) && is_hybrid(hybrid.b) && hybrid.a.up() && hybrid.b.up());
        EXPECT_TRUE(!is_hybrid(classical.a) && classical.a.up() && classical.b.up());

        // A rekey only takes the place of cells.
        const auto after_a_rekey = [](Pair& pair) {
            pair.wire.clear();
            pair.a.control->rekey_wanted = true;
            pair.run(2s);
            std::vector<std::pair<Time, size_t>> seen;
            for (const Datagram& datagram : pair.wire)
                seen.emplace_back(datagram.sent, datagram.bytes.size());
            EXPECT_EQ(pair.b.control->statistics.handshakes, 2U);
            return seen;
        };
        EXPECT_EQ(after_a_rekey(hybrid), after_a_rekey(classical));
    }
}

TEST(Hybrid, LosingEveryPieceTalksNobodyDown) {
    HybridPair pair;
    pair.lose = is_piece;
    pair.start();
    pair.run(20s);
    EXPECT_TRUE(pair.sent([](auto& d) { return !is_message(d.bytes); }).empty());
    pair.lose = [](const Datagram&) { return false; };
    pair.run(1s);
    EXPECT_TRUE(pair.flowing() && is_hybrid(pair.a) && is_hybrid(pair.b));
}

TEST(Hybrid, SmallCellsGetThroughHeavyLoss) {
    for (unsigned seed = 0; seed < 20; ++seed) {
        HybridPair pair(256);
        std::minstd_rand draws(seed + 1);
        pair.lose = [&](const Datagram& datagram) {
            return is_piece(datagram) && draws() % 10 < 3;
        };
        pair.start();
        pair.run(10s);
        EXPECT_TRUE(is_hybrid(pair.a) && is_hybrid(pair.b)) << seed;
    }
}

TEST(Hybrid, RequiredRefusesAClassicalPeerInEitherRole) {
    for (const bool caller_requires : {true, false}) {
        HybridPair pair;
        End &strict = caller_requires ? pair.a : pair.b, &old = caller_requires ? pair.b : pair.a;
        strict.settings.requires_kem = true;
        old.settings.kem = nullptr;
        pair.start();
        pair.run(5s);
        EXPECT_TRUE(pair.sent([](auto& d) { return !is_message(d.bytes); }).empty());
        EXPECT_GT(strict.drops[Drop::not_post_quantum], 5);
    }
}

TEST(Hybrid, ChangedAndReplayedPiecesDoNothing) {
    HybridPair pair(256);
    pair.lose = [&](const Datagram& datagram) {
        for (const size_t place : {12, 17, 18, 40, 227})
            if (Datagram changed = datagram; is_piece(datagram)) {
                changed.bytes[place] ^= 1;
                pair.inject(changed);
                pair.inject(datagram);
            }
        return false;
    };
    pair.start();
    pair.run(1s);
    EXPECT_EQ(pair.sent(is_piece).size(), 8U + 7U);
    EXPECT_EQ(pair.b.drops[Drop::bad_icv], 5 * 8);
    EXPECT_TRUE(is_hybrid(pair.a) && pair.a.up() && pair.b.up());
}

TEST(Hybrid, ABusyGatewaySendsWhatAnIdleOneDoes) {
    const auto times = [](Duration busy_for) {
        HybridPair pair(256);
        pair.a.busy_for = pair.b.busy_for = busy_for;
        pair.start();
        pair.run(1s);
        std::vector<Time> found;
        for (const Datagram& piece : pair.sent(is_piece))
            found.push_back(piece.sent);
        return found;
    };
    EXPECT_EQ(times(0s), times(End::kGuard));
}

TEST(Hybrid, MlKemAgreesWithItselfAndRefusesABadKey) {
    if (!ml_kem_768())
        GTEST_SKIP() << "this OpenSSL has no ML-KEM";
    const Random counting = [](MutableBytes bytes) { std::iota(bytes.begin(), bytes.end(), 0); };
    const Kem::Pair pair = ml_kem_768()->generate(counting);
    const auto sent = ml_kem_768()->encapsulate(pair.public_key, counting);
    EXPECT_EQ(pair.decapsulate(sent->ciphertext), sent->secret);
    EXPECT_FALSE(ml_kem_768()->encapsulate(Bytes(Kem::kPublicKey, 0xff), counting));
}

} // namespace
} // namespace surelink::test
