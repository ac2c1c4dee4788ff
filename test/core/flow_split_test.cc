#include "core/routing/flow_split.hh"
#include "test/core/support.hh"

#include <numeric>

namespace surelink::test {
namespace {

constexpr size_t kPaths = 100;

// They differ in few bits, as the flows of one site do.
std::vector<size_t> paths_of_flows(FlowSplit& split, uint32_t flows) {
    Bytes packet{0x45, 0, 0, 24, 0,  0, 0, 0, 64, ip::kTcp, 0, 0,
                 10,   1, 0, 0,  10, 2, 0, 2, 0,  0,        1, 187};
    std::vector<size_t> paths;
    for (uint32_t i = 0; i < flows; ++i) {
        packet[15] = i >> 14;
        store16(&packet[20], 49152 + i % 16384);
        paths.push_back(split.path_for(ip::flow_of(packet)));
    }
    return paths;
}

Key key(unsigned seed) {
    Key made;
    seeded(seed)(made);
    return made;
}

TEST(FlowShares, AMillionFlowsFollowTheWeights) {
    for (const double step : {0.0, 0.01}) {
        std::vector<double> weights, counts(kPaths);
        weights.reserve(kPaths);
        for (size_t i = 0; i < kPaths; ++i)
            weights.push_back(1 + step * i);
        FlowSplit split(key(1));
        split.set_weights(weights);
        for (const size_t path : paths_of_flows(split, 1'000'000))
            ++counts[path];
        const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
        double worst = 0;
        for (size_t i = 0; i < kPaths; ++i)
            worst = std::max(worst, std::abs(counts[i] / 1e6 / (weights[i] / total) - 1));
        EXPECT_LT(worst, 0.05);
        printf("weights from 1 to %g: the worst share is off by %.1f%%\n", weights.back(),
               worst * 100);
    }
}

TEST(FlowSplit, OneWeightMovesOnlyThatPathsFlows) {
    FlowSplit split(key(2));
    std::vector<double> weights(kPaths, 1);
    split.set_weights(weights);
    const std::vector<size_t> before = paths_of_flows(split, 100'000);
    for (const double weight : {0.0, 3.0, 1.0}) {
        weights[17] = weight;
        split.set_weights(weights);
        const std::vector<size_t> after = paths_of_flows(split, 100'000);
        for (size_t i = 0; i < before.size(); ++i)
            ASSERT_TRUE(after[i] == before[i] || (weight == 0 ? before : after)[i] == 17);
        EXPECT_NEAR(std::count(after.begin(), after.end(), 17), 1e5 * weight / (99 + weight),
                    100 * weight);
        EXPECT_EQ(after == before, weight == 1);
    }
}

TEST(FlowSplit, TheCacheForgetsOldWeightsAndTheKeyDecides) {
    FlowSplit one(key(1)), other(key(2));
    one.set_weights({1, 0});
    EXPECT_EQ(paths_of_flows(one, 100), std::vector<size_t>(100, 0));
    one.set_weights({0, 1e-6});
    EXPECT_EQ(paths_of_flows(one, 100), std::vector<size_t>(100, 1));
    one.set_weights({1, 1});
    other.set_weights({1, 1});
    EXPECT_NE(paths_of_flows(one, 100), paths_of_flows(other, 100));
}

TEST(FlowSplit, AnyBytesAreAFlow) {
    std::mt19937 random(3);
    for (int i = 0; i < 20'000; ++i) {
        const Bytes whole = random_packet(random, 120, i % 2);
        const Bytes cut = copy(ByteView(whole).first(between(random, 0, 120)));
        const ip::Flow flow = ip::flow_of(cut);
        EXPECT_EQ(flow == ip::Flow{}, cut.size() < (i % 2 ? kIpv6Header : kIpv4Header));
    }
}

} // namespace
} // namespace surelink::test
