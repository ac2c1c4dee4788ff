#include "core/shaping/jitter.hh"
#include "test/core/support.hh"

namespace surelink::test {
namespace {

TEST(Jitter, OffsetAndLatenessTogetherKeepTheirMeanAndVariance) {
    Jitter jitter;
    std::normal_distribution<> noise;
    std::mt19937 random(2);
    for (const size_t worst_us : {0, 200, 40}) {
        constexpr int kDraws = 50'000;
        double sum = 0, squares = 0;
        for (int i = 0; i < kDraws; ++i) {
            const Duration lateness = between(random, 0, worst_us) * 1us;
            const double total = to_seconds(jitter.offset(100us, noise(random)) + lateness) * 1e6;
            jitter.handle_lateness(lateness, 100us);
            sum += total;
            squares += total * total;
        }
        const double mean = sum / kDraws;
        EXPECT_NEAR(mean, 400, 1.5);
        EXPECT_NEAR(std::sqrt(squares / kDraws - mean * mean), 100, 1.5); // 115 uncompensated
    }
}

TEST(Jitter, TheNoiseDoesNotAverageOut) {
    SecretNoise noise(seeded(1));
    constexpr int kWindows = 1000, kDraws = 200;
    double squares = 0, squared_means = 0;
    for (int window = 0; window < kWindows; ++window) {
        double sum = 0;
        for (int i = 0; i < kDraws; ++i) {
            const double draw = noise.draw();
            sum += draw;
            squares += draw * draw;
        }
        squared_means += sum * sum / kDraws / kDraws;
    }
    EXPECT_NEAR(squares / kWindows / kDraws, 1, 0.1);
    EXPECT_NEAR(squared_means / kWindows, 0.47, 0.1); // independent draws would give 0.005
}

TEST(Jitter, IsBoundedAndNothingWhenOff) {
    Jitter jitter;
    EXPECT_EQ(jitter.offset(100us, -9), 0s);
    EXPECT_NEAR(to_seconds(jitter.offset(100us, 9)), 800e-6, 1e-8);
    jitter.handle_lateness(1s, 100us);
    EXPECT_NEAR(to_seconds(jitter.offset(100us, 1)), 500e-6, 1e-8);
    for (int i = 0; i < 100; ++i)
        jitter.handle_lateness(i % 2 * 400us, 100us);
    EXPECT_NEAR(to_seconds(jitter.offset(100us, 1) - jitter.offset(100us, 0)), 50e-6, 1e-8);
    EXPECT_EQ(jitter.offset(0s, 3), 0s);
}

TEST(SecretPauses, AreRareAndShortAndTheirFrequencyWanders) {
    for (const auto& [interval, mean] : {std::pair(400us, 19.5), {10'000us, 19.5}, {50us, 2.5}}) {
        SecretPauses pauses(seeded(1));
        double sum = 0, squares = 0;
        for (int block = 0; block < 200; ++block) {
            int count = 0;
            for (int i = 0; i < 2500; ++i) {
                const Duration pause = pauses.draw(interval);
                ASSERT_TRUE(pause == 0s || (pause >= 100us && pause <= 800us));
                count += pause != 0s;
            }
            sum += count, squares += count * count;
        }
        EXPECT_NEAR(sum / 200, mean, mean / 5);
        if (mean > 10) { // independent draws would have a variance equal to their mean
            EXPECT_GT(squares / 200 - std::pow(sum / 200, 2), 2 * mean);
        }
    }
}

} // namespace
} // namespace surelink::test
