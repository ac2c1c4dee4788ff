#include "core/base/duty_limit.hh"

#include <gtest/gtest.h>

namespace surelink::test {
namespace {

// The CPU time in each of a few seconds, of a thread that wants this much of every 100 us.
std::vector<Duration> run(Duration wanted) {
    DutyLimit limit;
    std::vector<Duration> seconds(4);
    for (Duration now = 1s, used{}; now < 5s; now += 100us) {
        used += wanted;
        seconds[now / 1s - 1] += wanted;
        if (limit.is_due(now) && limit.review(now, used))
            now += DutyLimit::kRest;
    }
    return seconds;
}

TEST(DutyLimit, HoldsAThreadUnder85PercentAndLeavesALighterOneAlone) {
    for (const Duration used : run(100us))
        EXPECT_TRUE(used > 820ms && used < 850ms) << used.count();
    EXPECT_EQ(run(82us), std::vector<Duration>(4, 820ms));
}

} // namespace
} // namespace surelink::test
