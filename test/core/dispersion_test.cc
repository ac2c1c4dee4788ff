#include "core/dispersion/scrambler.hh"
#include "core/dispersion/shares.hh"
#include "test/core/support.hh"

#include <deque>
#include <gtest/gtest.h>
#include <numeric>

namespace surelink::test {
namespace {

// Figure 9 of the paper, word for word: XOR the whole buffer, and shift the plain byte into it.
Bytes scramble_literally(const Scrambler::Start& start, const Bytes& plain) {
    std::deque<uint8_t> buffer(start.begin(), start.end());
    Bytes out;
    for (const uint8_t byte : plain) {
        out.push_back(std::accumulate(buffer.begin(), buffer.end(), byte, std::bit_xor<uint8_t>()));
        buffer.pop_front();
        buffer.push_back(byte);
    }
    return out;
}

TEST(Scrambler, TheFastFormEqualsTheLiteralOneAndComesBack) {
    const Random random = seeded(1);
    Scrambler::Start start{};
    random(start);
    Scrambler scrambler(start);
    for (size_t size = 9000; size != SIZE_MAX; size = size > 300 ? size / 2 : size - 1) {
        Bytes plain(size);
        random(plain);
        Bytes bytes = plain;
        scrambler.scramble(bytes);
        ASSERT_EQ(bytes, scramble_literally(start, plain)) << size;
        scrambler.descramble(bytes);
        ASSERT_EQ(bytes, plain) << size;
    }
}

TEST(Packager, AnyChangedBitOrLengthIsFound) {
    Packager packager;
    Bytes package(100 + Packager::kOverhead, 7);
    packager.seal(package, seeded(2));
    for (size_t bit = 0; bit < 8 * package.size(); ++bit) {
        Bytes changed = package;
        changed[bit / 8] ^= 1 << bit % 8;
        ASSERT_FALSE(packager.open(changed)) << bit;
    }
    for (size_t size = 0; size < package.size(); ++size) {
        Bytes cut(package.data(), package.data() + size);
        ASSERT_FALSE(packager.open(cut));
    }
    ASSERT_TRUE(packager.open(package));
    EXPECT_EQ(Bytes(package.begin(), package.begin() + 100), Bytes(100, 7));
}

TEST(Shares, SizesAddUpAndStayWithinTheirLimitsWhateverTheRates) {
    std::mt19937 random(3);
    for (int round = 0; round < 20'000; ++round) {
        std::vector<double> weights(between(random, 2, kMaxShares));
        for (double& weight : weights)
            weight = std::pow(10, between(random, 0, 8));
        std::vector<size_t> sizes(weights.size());
        const size_t total = round % 2 ? 9048 : between(random, 32 * sizes.size(), 9048);
        divide(total, weights, sizes);
        ASSERT_EQ(std::accumulate(sizes.begin(), sizes.end(), size_t{0}), total);
        ASSERT_GE(*std::min_element(sizes.begin(), sizes.end()), 32U);
        ASSERT_LE(*std::max_element(sizes.begin(), sizes.end()), 8980U);
    }
    std::vector<size_t> sizes(2);
    const std::vector<double> weights{3, 1};
    divide(1000, weights, sizes);
    EXPECT_EQ(sizes, (std::vector<size_t>{750, 250}));
}

TEST(Gatherer, IsBoundedInTimeAndBytesAndRefusesWhatCannotFit) {
    Gatherer gatherer;
    gatherer.set_limits(1s, 100'000);
    Bytes whole;
    const auto give = [&](uint32_t number, uint8_t index, uint8_t count, size_t size) {
        return gatherer.handle_share({number, Scheme::split, index, count}, Bytes(size, index),
                                     kStart, whole);
    };
    EXPECT_EQ(
        (std::vector{give(1, 1, 2, 2), give(1, 1, 2, 2), give(1, 0, 3, 1), give(1, 0, 2, 9047),
                     give(2, 0, 1, 9), give(2, 2, 2, 9), give(2, 0, 17, 9), give(2, 0, 2, 0)}),
        (std::vector<Rejection>{{},
                                Drop::duplicate,
                                Drop::bad_share,
                                Drop::bad_share,
                                Drop::bad_share,
                                Drop::bad_share,
                                Drop::bad_share,
                                Drop::bad_share}));
    give(1, 0, 2, 1);
    EXPECT_EQ(whole, (Bytes{0, 1, 1}));
    for (uint32_t number = 0; number < 1000; ++number) {
        give(number, 0, 2, 500);
        ASSERT_LE(gatherer.bytes(), 100'000U);
    }
    gatherer.handle_time(kStart + 1s);
    EXPECT_EQ(std::pair(gatherer.bytes(), gatherer.take_given_up()),
              std::pair(size_t{0}, uint64_t{1000}));
}

} // namespace
} // namespace surelink::test
