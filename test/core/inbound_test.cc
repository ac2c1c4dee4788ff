#include "core/shaping/playout.hh"
#include "core/shaping/shuffle.hh"
#include "test/core/support.hh"

#include <set>

namespace surelink::test {
namespace {

using Deliveries = std::vector<std::pair<Time, uint32_t>>;

// Cell n leaves n ms after the start, on a clock that is about to wrap.
Deliveries play(uint32_t cells, const std::function<Duration(uint32_t)>& transit) {
    std::multimap<Time, uint32_t> arrivals;
    for (uint32_t n = 1; n <= cells; ++n)
        arrivals.emplace(kStart + n * 1ms + transit(n), n);
    Playout<uint32_t> playout(seeded(1));
    playout.set_delay(20ms);
    Deliveries out;
    const auto run_until = [&](Time end) {
        for (Time due; (due = playout.deadline()) < end;)
            playout.handle_time(due, [&](uint32_t n) { out.emplace_back(due, n); });
    };
    for (const auto& [time, n] : arrivals) {
        run_until(time);
        playout.handle_cell({1, n}, UINT32_MAX - 500'000 + n * 1000, n, time);
    }
    run_until(kNever);
    return out;
}

TEST(Playout, HidesDelayAndOrderWithinItsReach) {
    std::mt19937 random(1);
    const Deliveries steady = play(20'000, [](uint32_t) { return 30ms; });
    ASSERT_EQ(steady.size(), 20'000U);
    EXPECT_EQ(steady[99].second, 100U);
    EXPECT_NEAR(to_seconds(steady[99].first - kStart), 0.15125, 0.00125);
    EXPECT_TRUE(steady == play(20'000, [&](uint32_t n) {
                    return 30ms + (n > 1 ? between(random, 0, 18'000) : 0) * 1us;
                }));
}

TEST(Playout, DropsWhatIsLateAndFollowsANewRouteInWholeSteps) {
    const Deliveries out = play(30'000, [](uint32_t n) { return n < 4000 ? 30ms : 133ms; });
    std::set<Duration> delays;
    for (const auto& [time, n] : out)
        delays.insert((time - kStart - n * 1ms) / 5ms * 5ms); // less the dither
    EXPECT_EQ(delays, (std::set<Duration>{50ms, 150ms}));
    EXPECT_NEAR(out.size(), 24'000, 200);
}

TEST(Playout, AFewCellsThatAreHeldBackMoveNothing) {
    const Deliveries out =
        play(80'000, [](uint32_t n) { return n % 100 || n > 15000 ? 30ms : 60s; });
    EXPECT_EQ(out.size(), 79'850U);
    for (const auto& [time, n] : out)
        ASSERT_LT(time - kStart - n * 1ms, 53ms);
}

TEST(Playout, FollowsClocksThatDrift) {
    for (const int ppm : {-1000, 1000})
        EXPECT_EQ(play(100'000, [=](int64_t n) { return 200ms + n * ppm * 1ns; }).size(), 100'000U);
}

struct Rounding : testing::Test {
    static constexpr unsigned kWindow = 16;

    // Sends one window, a cell a millisecond, and returns the places of those that come out.
    std::vector<unsigned> send(const std::set<unsigned>& lost_turns) {
        std::vector<unsigned> places(kWindow), out;
        std::iota(places.begin(), places.end(), 0);
        shuffle_secretly(places, random);
        const auto deliver = [&](unsigned place, bool after_gap) {
            if (!out.empty()) {
                EXPECT_EQ(after_gap, place != out.back() + 1);
            }
            out.push_back(place);
        };
        for (unsigned turn = 0; turn < kWindow; ++turn, now += 1ms) {
            if (++sequence; lost_turns.count(turn))
                continue;
            EXPECT_FALSE(rounder.handle_cell({1, sequence}, kWindow + places[turn], places[turn],
                                             now, deliver));
        }
        wait = rounder.deadline() - now;
        rounder.handle_time(now += 1s, deliver);
        return out;
    }

    Random random = seeded(1);
    LossRounder<unsigned> rounder{seeded(2)};
    uint32_t sequence = 0;
    Time now = kStart;
    Duration wait{};
};

TEST_F(Rounding, LossesBecomeAPowerOfTwo) {
    std::set<unsigned> lost;
    for (const unsigned expected : {0, 1, 2, 4, 4, 8, 8, 8, 8, 16, 16}) {
        const std::vector<unsigned> out = send(lost);
        EXPECT_EQ(kWindow - out.size(), expected);
        EXPECT_TRUE(std::is_sorted(out.begin(), out.end()));
        lost.insert(lost.size());
    }
    EXPECT_EQ(send({}).size(), kWindow);
    EXPECT_EQ(rounder.lost(), 55U);
    EXPECT_EQ(rounder.take_rounded(), 20U);
    EXPECT_EQ(rounder.held(), 0U);
}

TEST_F(Rounding, NeitherPlacesNorTimesShowWhichCellsWereLost) {
    rounder.set_margin(20ms);
    for (const std::set<unsigned>& lost : {std::set<unsigned>{0, 1, 2}, {12, 13, 14, 15}}) {
        std::array<int, kWindow> survivals{};
        Duration total{};
        for (int i = 0; i < 2000; ++i, total += wait)
            for (const unsigned place : send(lost))
                ++survivals[place];
        for (const int count : survivals)
            EXPECT_NEAR(count, 1500, 70);
        EXPECT_NEAR(to_seconds(total) / 2000, 0.029, 0.0005);
    }
}

TEST_F(Rounding, AWindowMaySpanLongSlots) {
    unsigned delivered = 0;
    const auto deliver = [&](unsigned, bool) { ++delivered; };
    rounder.set_margin(20ms);
    for (uint32_t n = 0; n < 100 * kWindow; ++n) {
        rounder.handle_time(now += n % 11 ? 1us : 100ms, deliver);
        rounder.handle_cell({1, n + 1}, kWindow + n % kWindow, n, now, deliver);
    }
    rounder.handle_time(now + 1s, deliver);
    EXPECT_GE(delivered, 99 * kWindow); // the first may end before any pause has been seen
}

TEST_F(Rounding, HoldsLittleWhenNoWindowFills) {
    const auto deliver = [](unsigned, bool) { ADD_FAILURE(); };
    for (uint32_t window = 0; window < 1000; ++window) {
        rounder.handle_cell({1, window * kWindow + 1}, kWindow, 0, now, deliver);
        rounder.handle_time(now, deliver);
        ASSERT_LT(rounder.held(), 16U);
    }
    EXPECT_EQ(rounder.handle_cell({1, 2}, kWindow + 1, 0, now, deliver), Drop::late);
}

} // namespace
} // namespace surelink::test
