// Faults that could leave a working link unused. test/simulation draws them at random.
#include "test/core/pair.hh"

namespace surelink::test {
namespace {

struct Recovery : testing::Test, Pair {
    // Another machine with the key and the settings of `end`.
    static End twin(const End& end, const char* where) {
        End made(where, 7);
        made.private_key = end.private_key;
        made.settings = end.settings;
        return made;
    }
    std::vector<Datagram> calls_of(const End& end) const {
        return sent([&](const Datagram& d) {
            return d.from == end.address && d.is(MessageType::initiation);
        });
    }
};

TEST_F(Recovery, AnAbandonedSessionsStragglerDoesNotPassForTheNewest) {
    for (const bool stamped : {true, false}) {
        Sessions sessions;
        std::array<SessionPointer, 2> both{std::make_shared<Session>(),
                                           std::make_shared<Session>()};
        for (const uint32_t n : {0, 1}) { // the peer's own, and then ours
            both[n]->in.emplace(SaKeys::derive(kFirstSpi + n, Key()));
            both[n]->hello = Hello();
            both[n]->hello->run = stamped;
            both[n]->hello->serial = stamped * (1 + n);
            both[n]->initiated = n;
            both[n]->asked = both[n]->made = now + (2 - n) * 1ms;
        }
        sessions.add(both[1]);
        sessions.add(both[0]);
        EXPECT_TRUE(sessions.note_first_use(both[1], now + 5ms) && sessions.admit_cell(*both[1]));
        EXPECT_FALSE(sessions.note_first_use(both[0], now + 6ms) || sessions.admit_cell(*both[0]));
        EXPECT_EQ(sessions.newest_used(), both[1].get());
    }
}

TEST_F(Recovery, OneOfTwoMachinesWithAKeyIsServedSteadilyAndTheOtherWhenThatStops) {
    b.settings.endpoint.reset();
    start();
    run(2s);
    End clone = twin(a, "203.0.113.1:4500");
    others.push_back(&clone);
    clone.start(now);
    run(20s);
    EXPECT_TRUE(clone.up());
    EXPECT_EQ(b.control->statistics.handshakes, 2U);
    EXPECT_EQ(b.control->statistics.rival, a.address);
    EXPECT_GT(b.drops[Drop::key_in_use], 30);
    clone.stop();
    run(2s);
    EXPECT_TRUE(flowing());
}

TEST_F(Recovery, ACallerStaysWithAFloatingAddressAndNotWithItsLastHolder) {
    b.settings.endpoint.reset();
    End standby = twin(b, "203.0.113.2:4500");
    others.push_back(&standby);
    start();
    standby.start(now);
    run(2s);
    End *holder = &b, *other = &standby;
    for (int move = 0; move < 3; ++move, std::swap(holder, other)) {
        std::swap(holder->address, other->address);
        holder->control->addresses.handle_route_change(std::nullopt, now);
        run(2500ms);
        EXPECT_EQ(a.control->remote(), a.settings.endpoint);
        const uint64_t handshakes = a.control->statistics.handshakes;
        run(10s);
        EXPECT_TRUE(a.up() && other->up());
        EXPECT_EQ(a.control->statistics.handshakes, handshakes);
    }
}

TEST_F(Recovery, AFloodOfRecordingsDoesNotKeepThePeerOut) {
    b.settings.endpoint.reset();
    a.start(now);
    run(500s);
    std::vector<Datagram> recorded = calls_of(a);
    for (const bool of_stranger : {false, true}) {
        const PublicKey peer = b.settings.peer;
        if (of_stranger) { // its key is no longer the peer's
            seeded(77)(a.private_key);
            b.settings.peer = KeyPair(a.private_key).public_key();
            EXPECT_NE(b.settings.peer, peer);
        }
        a.stop();
        b.start(now);
        for (size_t n = 0; n < 6000; ++n) {
            if (n == 2000)
                a.start(now);
            Datagram replayed = recorded[n % recorded.size()];
            replayed.from = *Endpoint::parse("203.0.113.9:53");
            inject(replayed);
            run(500us);
        }
        EXPECT_TRUE(a.up() && b.up());
    }
}

TEST_F(Recovery, ADevicesMtuBoundsTheSearchFromTheStart) {
    a.settings.mtu_interval = 2s;
    start();
    a.control->sizes.search.set_ceiling(1300, now);
    run(10s);
    EXPECT_TRUE(flowing());
    EXPECT_EQ(sent([&](const Datagram& d) {
                  return d.from == a.address &&
                         (d.bytes.size() + 28 > 1280 || d.is(MessageType::size_probe));
              }).size(),
              0U);
    a.control->sizes.search.set_ceiling(1500, now);
    run(3s);
    EXPECT_EQ(a.control->cell_size, 1400U);
}

} // namespace
} // namespace surelink::test
