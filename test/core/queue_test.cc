#include "core/shaping/packet_queue.hh"
#include "test/core/support.hh"

#include <map>

namespace surelink::test {
namespace {

struct Item {
    int flow = 0;
    Time sent;
    bool ecn = false;
    explicit operator bool() const { return flow != 0; }
};

// A queue that is emptied at one 1500-byte packet a millisecond.
struct Bench {
    PacketQueue<Item> queue;
    Time now = kStart;
    std::map<Drop, int> drops;
    std::map<int, int> dropped, served; // by flow
    std::map<int, Duration> worst;
    int marks = 0;

    explicit Bench(QueueSettings settings = {}) : queue(settings, 1) {
        queue.set_rate(Rate(12'000'000), 1ms);
    }

    bool mark(Item& item) {
        marks += item.ecn;
        return item.ecn;
    }
    void drop(Item item, Drop reason) {
        ++drops[reason];
        ++dropped[item.flow];
    }
    void offer(int flow, int count = 1, uint32_t size = 1500, bool ecn = false) {
        while (count--)
            queue.enqueue({flow, now, ecn}, size, flow, now, *this);
    }
    void tick() {
        now += 1ms;
        if (const Item item = queue.dequeue(now, *this)) {
            ++served[item.flow];
            worst[item.flow] = std::max(worst[item.flow], now - item.sent);
        }
    }
};

// The share of the turns that a transfer gets, while `flows` others offer three times the rate.
double share_in_a_flood(int flows, uint32_t size) {
    Bench bench;
    int next = 0, sent = 0;
    for (int ms = 0; ms < 9000; ++ms) {
        for (int i = 0; i < 2 && sent - bench.served[1] - bench.dropped[1] < 4; ++i, ++sent)
            bench.offer(1);
        for (uint32_t bytes = 0; ms >= 1000 && bytes < 4500; bytes += size)
            bench.queue.enqueue({2, bench.now}, size, (next++ % flows + 1) * 2654435761U, bench.now,
                                bench);
        bench.now += 1ms;
        const auto small = [&] { return bench.served[2] * size; };
        while (bench.served[1] * 1500U + small() < ms * 1500U && bench.queue.packets() != 0)
            ++bench.served[bench.queue.dequeue(bench.now, bench).flow];
    }
    return (bench.served[1] - 1000) / 8000.0;
}

TEST(PacketQueue, AFloodOfManyFlowsLeavesAnEstablishedOneHalf) {
    for (const int flows : {50, 1000, 1'000'000})
        for (const uint32_t size : {40, 1500})
            EXPECT_NEAR(share_in_a_flood(flows, size), 0.5, 0.05) << flows << " of " << size;
}

TEST(PacketQueue, FlowsThatBackOffAreNoFlood) {
    Bench bench;
    std::map<int, int> sent;
    for (int ms = 0; ms < 4000; ++ms, bench.tick()) {
        for (int flow = 1; flow <= 40; ++flow)
            if (sent[flow] == bench.served[flow] + bench.dropped[flow] && ++sent[flow])
                bench.offer(flow, 1, 1500, true);
        ASSERT_TRUE(ms < 3000 || !bench.queue.flooded());
    }
}

QueueSettings with(Discipline discipline) {
    QueueSettings settings;
    settings.discipline = discipline;
    return settings;
}

TEST(Queue, IsBoundedByDelayAtTheCurrentRate) {
    for (const Discipline discipline :
         {Discipline::fq_codel, Discipline::red, Discipline::drop_tail}) {
        Bench bench(with(discipline));
        bench.offer(1, 500);
        EXPECT_EQ(bench.queue.packets(), 100U);
        EXPECT_EQ(bench.drops, (std::map<Drop, int>{{Drop::overflow, 400}}));
        bench.queue.set_rate(Rate(24'000'000), 1ms);
        bench.offer(1, 500);
        EXPECT_EQ(bench.queue.packets(), 200U);
    }
}

TEST(Queue, HoldsAFewPacketsAtAnyRateAndNoMoreThanItsCapacity) {
    Bench bench;
    bench.queue.set_rate(Rate(16'000), 1ms);
    bench.offer(1, 10, 9000);
    EXPECT_EQ(bench.queue.packets(), 4U);
    bench.queue.set_rate(kHighestRate, 1ms);
    for (int flow = 1; flow < 30'000; ++flow)
        bench.offer(flow, 1, 40);
    EXPECT_EQ(bench.queue.packets(), 16384U);
}

TEST(Queue, ASparseFlowPassesAFlood) {
    Bench bench;
    for (int ms = 0; ms < 2000; ++ms) {
        bench.offer(1, 5);
        bench.offer(2, ms % 20 == 10, 100);
        bench.tick();
    }
    EXPECT_EQ(bench.served[2], 100);
    EXPECT_LE(bench.worst[2], 2ms);
}

TEST(Queue, FloodsShareEqually) {
    Bench bench;
    for (int ms = 0; ms < 3000; ++ms) {
        bench.offer(1, 9);
        bench.offer(2, 1);
        bench.offer(3, 3);
        bench.tick();
    }
    for (const int flow : {1, 2, 3})
        EXPECT_NEAR(bench.served[flow], 1000, 10);
}

TEST(Queue, CodelSignalsAStandingQueueEverFaster) {
    Bench bench;
    bench.offer(1, 20, 1500, true);
    std::vector<int> times;
    for (int ms = 0; ms < 350; ++ms) {
        bench.offer(1, 1, 1500, true);
        const int before = bench.marks;
        bench.tick();
        if (bench.marks > before)
            times.push_back(ms + 1);
    }
    EXPECT_EQ(times, (std::vector{105, 205, 276, 334})); // gaps of 100 ms over the root of 1, 2, 3
    EXPECT_TRUE(bench.drops.empty());
}

TEST(Queue, CodelDropsWhatItCannotMarkUntilTheQueueIsShort) {
    Bench bench;
    bench.offer(1, 20);
    for (int ms = 0; ms < 3000; ++ms) {
        bench.offer(1);
        bench.tick();
    }
    EXPECT_EQ(bench.drops, (std::map<Drop, int>{{Drop::codel, 17}}));
}

TEST(Queue, RedDropsEarlyAndDropTailDoesNot) {
    Bench red(with(Discipline::red)), tail(with(Discipline::drop_tail));
    for (Bench* bench : {&red, &tail})
        for (int ms = 0; ms < 10'000; ++ms) {
            bench->offer(1, 1 + (ms % 20 == 0));
            bench->tick();
        }
    EXPECT_EQ(red.drops.count(Drop::overflow), 0U);
    EXPECT_NEAR(red.queue.packets(), 25, 10); // where it drops 5%
    EXPECT_EQ(tail.drops.count(Drop::red), 0U);
    EXPECT_GE(tail.queue.packets(), 99U);
}

TEST(Queue, NoCallDropsMoreThanItsShareHoweverFarTheRateFalls) {
    QueueSettings settings;
    settings.drops_at_once = 8;
    Bench bench(settings);
    const auto drops_in = [&](const auto& step) {
        bench.drops.clear();
        step();
        return bench.drops[Drop::overflow] + bench.drops[Drop::codel];
    };
    for (int i = 0; i < 4 * 4000; ++i)
        bench.offer(1 + i % 4000, 1, 9);
    bench.queue.set_rate(Rate(200'000), 1ms);
    EXPECT_EQ(drops_in([&] { bench.offer(1); }), 8);
    while (bench.queue.is_over_limit())
        ASSERT_LE(drops_in([&] { bench.queue.shed(bench); }), 8);
    EXPECT_LE(bench.queue.bytes(), bench.queue.limit());
}

TEST(Queue, NorDoesCodelWhenItHasMuchToCatchUpOn) {
    QueueSettings settings;
    settings.drops_at_once = 8;
    settings.delay = 60s;
    Bench bench(settings);
    for (int flow = 1; flow <= 10; ++flow)
        bench.offer(flow, 1000);
    int most = 0;
    for (int i = 0; i < 3000; ++i, bench.now += 1s) {
        bench.drops.clear();
        bench.tick();
        most = std::max(most, bench.drops[Drop::codel]);
    }
    EXPECT_EQ(most, 8);
}

} // namespace
} // namespace surelink::test
