#include "core/shaping/schedule.hh"
#include "test/core/support.hh"

namespace surelink::test {
namespace {

std::vector<int> next_slots(Schedule& schedule, size_t size, int cells) {
    std::vector<int> slots;
    for (int i = 0; i < cells; ++i) {
        slots.push_back((schedule.next_slot() - kStart) / 1ms);
        schedule.spend(size);
    }
    return slots;
}

TEST(Schedule, TheFractionCarriesOver) {
    Schedule fast(Rate(20'000'000), 1ms, kStart), slow(Rate(3'200'000), 1ms, kStart);
    EXPECT_EQ(next_slots(fast, 1000, 11), (std::vector{0, 1, 1, 2, 2, 2, 3, 3, 4, 4, 4}));
    EXPECT_EQ(next_slots(slow, 1000, 5), (std::vector{0, 3, 5, 8, 10}));
}

TEST(Schedule, DoesNotDrift) {
    Schedule schedule(Rate(7'000'003), 50us, kStart);
    for (int i = 0; i < 7'000'003; ++i)
        schedule.spend(1399);
    EXPECT_EQ(schedule.next_slot(), kStart + 1399 * 8s);
}

TEST(Schedule, IdleTimeIsNotSavedUp) {
    Schedule schedule(Rate(8'000'000), 1ms, kStart);
    for (int i = 0; i < 50; ++i)
        schedule.pass();
    EXPECT_EQ(next_slots(schedule, 1000, 3), (std::vector{50, 51, 52}));
}

TEST(Schedule, AStallLeavesTheLaterCellsWhereTheyWere) {
    std::mt19937 random(1);
    for (int round = 0; round < 300; ++round) {
        const Rate rate(between(random, 100'000, 200'000'000));
        Schedule steady(rate, 1ms, kStart), stalled = steady;
        steady.spend(1400);
        stalled.spend(1400);
        const Time resume = kStart + between(random, 1, 300'000) * 1us;
        uint64_t slots = 0;
        for (Time last; steady.next_slot() < resume; steady.spend(1400))
            slots += std::exchange(last, steady.next_slot()) != steady.next_slot();
        ASSERT_EQ(stalled.skip_until(resume), slots);
        ASSERT_EQ(next_slots(stalled, 1400, 100), next_slots(steady, 1400, 100));
    }
}

TEST(Schedule, StartsThatAreMissedStayApart) {
    for (const Duration place : {0ms, 28ms, 56ms}) {
        Schedule schedule(Rate(100'000), 1ms, kStart + place, 112ms);
        schedule.skip_until(kStart + 100ms);
        schedule.skip_until(kStart + 300ms);
        EXPECT_EQ(schedule.next_slot(), kStart + 336ms + place);
    }
}

TEST(Schedule, SurvivesAYearsStallAtTheHighestRate) {
    Schedule schedule(kHighestRate, 1ms, kStart);
    schedule.spend(256);
    schedule.skip_until(kStart + 8760h);
    EXPECT_EQ(schedule.next_slot(), kStart + 8760h);
}

} // namespace
} // namespace surelink::test
