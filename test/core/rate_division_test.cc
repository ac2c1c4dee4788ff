#include "core/limits/rate_division.hh"

#include <gtest/gtest.h>

#include <random>

namespace surelink {
namespace {

using Kbps = std::vector<uint64_t>;

RateDivision division_of(uint64_t total, const Kbps& tops) {
    std::vector<RateDivision::Share> shares;
    for (const uint64_t top : tops)
        shares.push_back({Rate(200'000), Rate(1000 * top)});
    return {Rate(1000 * total), shares};
}

// Each path sends what its link carries, or its share. A link of zero is a peer that is away.
Kbps after(RateDivision& division, const Kbps& links, int divisions) {
    for (; divisions > 0; --divisions) {
        for (size_t i = 0; i < links.size(); ++i)
            if (links[i] == 0)
                division.note_away(i);
            else
                division.note_sending(
                    i, std::min(Rate(1000 * links[i]), division.shares()[i].granted));
        division.divide();
    }
    Kbps granted;
    for (const RateDivision::Share& share : division.shares())
        granted.push_back((share.granted.bps() + 500) / 1000);
    return granted;
}

TEST(RateDivision, SharesFollowTheRatesAndThenTheWan) {
    constexpr uint64_t kWide = 1'000'000;
    RateDivision division = division_of(12'000, {20'000, 10'000, 10'000});
    EXPECT_EQ(after(division, {kWide, kWide, kWide}, 20), (Kbps{6000, 3000, 3000}));
    EXPECT_EQ(after(division, {0, kWide, kWide}, 1), (Kbps{200, 5900, 5900}));
    EXPECT_EQ(after(division, {0, 1600, kWide}, 20), (Kbps{200, 2000, 9800}));
    EXPECT_EQ(after(division, {kWide, 1600, kWide}, 1), (Kbps{6667, 2000, 3333}));
    EXPECT_EQ(after(division, {kWide, kWide, kWide}, 1), (Kbps{6000, 3000, 3000}));
}

TEST(RateDivision, TheSumHoldsAndAPathThatUsesItsShareRegainsWhatIsAssured) {
    std::mt19937_64 random(1);
    for (int trial = 0; trial < 200; ++trial) {
        Kbps tops(1 + random() % 40), links(tops.size());
        for (uint64_t& top : tops)
            top = 200 << random() % 19;
        const uint64_t total = 200 * tops.size() + (random() % 1000 << random() % 16);
        RateDivision division = division_of(total, tops);
        for (int step = 0; step < 10; ++step) {
            for (uint64_t& link : links)
                link = random() % 3 == 0 ? 0 : 200 << random() % 19;
            after(division, links, 1);
            uint64_t sum = 0;
            for (const RateDivision::Share& share : division.shares()) {
                sum += share.granted.bps();
                ASSERT_FALSE(share.granted < share.floor || share.top < share.granted);
            }
            ASSERT_LE(sum, 1000 * total);
        }
        links[0] = tops[0];
        after(division, links, 20);
        ASSERT_GE(division.shares()[0].granted.bps() + 2000, division.shares()[0].assured.bps());
    }
}

} // namespace
} // namespace surelink
