#include "core/keys/installed_keys.hh"
#include "core/path/path_control.hh"
#include "test/core/support.hh"

namespace surelink::test {
namespace {

struct InstalledPath : KeyedPath::Observer {
    InstalledPath() { control.exchange = std::make_unique<InstalledKeys>(control, true); }
    bool install(uint32_t spi, bool outbound, unsigned seed = 1) {
        return static_cast<InstalledKeys&>(*control.exchange)
            .install(SaKeys::derive(spi, Key()), outbound, seeded(seed));
    }
    uint64_t first_iv() {
        Bytes packet(sealed_size(4));
        control.outbound()->seal(packet, 4, kNextHeaderNone);
        return load64(&packet[8]);
    }
    void on_session(const SaKeys&, const SaKeys&, const Endpoint&) override {}
    void on_rejection(Drop) override {}

    PathControl control{KeyingSettings(), *this, seeded(0)};
};

TEST(InstalledKeys, AnSaStartsItsIvsAtRandomAndCannotBeRestarted) {
    InstalledPath first, second;
    EXPECT_TRUE(first.install(300, true, 1));
    EXPECT_TRUE(second.install(300, true, 2));
    EXPECT_NE(first.first_iv(), second.first_iv());
    EXPECT_FALSE(first.install(300, true, 3));
    EXPECT_EQ(first.control.exchange->state(), PathState::unkeyed);
    EXPECT_TRUE(first.install(300, false));
    EXPECT_FALSE(first.install(300, false));
    EXPECT_EQ(first.control.exchange->state(), PathState::keyed);
}

TEST(InstalledKeys, TheLastFourStayValidAndEveryTurnIsACellHoweverLongThePeerIsSilent) {
    InstalledPath path;
    path.install(300, true);
    for (uint32_t spi = 301; spi <= 306; ++spi)
        path.install(spi, false);
    for (Time now = kStart; now < kStart + 1h; now += 1s) {
        const Turn turn = path.control.poll_turn(now, now);
        ASSERT_TRUE(turn.sa && !turn.message);
    }
    for (uint32_t spi = 301; spi <= 306; ++spi)
        EXPECT_EQ(path.control.inbound(spi) != nullptr, spi >= 303);
}

} // namespace
} // namespace surelink::test
