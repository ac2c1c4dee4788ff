// Lanes: one thread at a time inside, and only messages between them.
#include <click/config.h>

#include "elements/runtime/lane.hh"

#include "test/runtime/graph.hh"

#include <future>
#include <numeric>
#include <thread>

namespace surelink {
namespace {

using Numbers = std::vector<int>;

constexpr int kMaxWaiting = 8192;

Numbers first(size_t count) {
    Numbers numbers(count);
    std::iota(numbers.begin(), numbers.end(), 0);
    return numbers;
}

template <class Work>
auto on_another_thread(Work work) {
    return std::async(std::launch::async, work).get();
}

bool free_for_others(Lane& lane, Duration patience = 0s) {
    return on_another_thread([&] { return bool(Lane::Lock(&lane, patience)); });
}

// It notes the port of each push, and leaves the packet to its sender.
struct Mailbox : Element, LaneMember {
    const char* class_name() const override { return "Mailbox"; }
    void push(int port, Packet*) override { ports.push_back(port); }
    void count_overflow(uint64_t packets) override { overflows += packets; }
    void selected(int descriptor, int) override {
        if (lane->is_alarm(descriptor)) {
            const Lane::Lock lock(lane);
        }
    }

    Lane* lane = nullptr;
    Numbers ports;
    uint64_t overflows = 0;
};
EXPORT_ELEMENT(Mailbox)

TEST(Lane, LetsInOneThreadAtATime) {
    Lane lane(0);
    int count = 0;
    const auto work = [&] {
        for (int i = 0; i < 100; ++i) {
            const Lane::Lock lock(&lane);
            const int before = count;
            std::this_thread::yield();
            count = before + 1;
        }
    };
    std::thread threads[] = {std::thread(work), std::thread(work), std::thread(work)};
    for (std::thread& thread : threads)
        thread.join();
    EXPECT_EQ(count, 300);
}

TEST(Lane, IsHeldUntilTheOutermostLockGoes) {
    Lane lane(0);
    {
        const Lane::Lock outer(&lane);
        EXPECT_TRUE(Lane::Lock(&lane, 0s));
        EXPECT_FALSE(free_for_others(lane));
    }
    EXPECT_TRUE(free_for_others(lane));
}

TEST(Lane, NeedsNoLockWhereThereIsNone) {
    EXPECT_TRUE(Lane::Lock(nullptr, 0s));
}

TEST(Lane, IsForeignFromInsideAnother) {
    Lane a(0), b(1);
    const auto foreign = [&] { return std::pair(a.foreign(), b.foreign()); };
    {
        const Lane::Lock in_a(&a);
        EXPECT_EQ(foreign(), std::pair(false, true));
        EXPECT_EQ(on_another_thread(foreign), std::pair(false, false));
        {
            const Lane::Lock in_b(&b);
            EXPECT_EQ(foreign(), std::pair(true, false));
        }
        EXPECT_EQ(foreign(), std::pair(false, true));
    }
    EXPECT_EQ(foreign(), std::pair(false, false));
}

TEST(Lane, IsGivenUpOnOnlyWhenPatienceRunsOut) {
    Lane lane(0);
    const Lane::Lock lock(&lane);
    const auto start = std::chrono::system_clock::now();
    EXPECT_FALSE(free_for_others(lane, 20ms));
    EXPECT_GE(std::chrono::system_clock::now() - start, 20ms);
}

TEST(Lane, GoesToAThreadThatHasThePatience) {
    Lane lane(0);
    std::future<bool> entered;
    {
        const Lane::Lock lock(&lane);
        entered = std::async(std::launch::async, [&] { return bool(Lane::Lock(&lane, 60s)); });
        EXPECT_EQ(entered.wait_for(10ms), std::future_status::timeout);
    }
    EXPECT_TRUE(entered.get());
}

TEST(Lane, RunsAMessageAtOnceIfNobodyIsInside) {
    Lane own(0), other(1);
    const Lane::Lock lock(&own);
    bool ran_inside = false;
    other.call_later([&] { ran_inside = own.foreign() && !free_for_others(other); });
    EXPECT_TRUE(ran_inside);
    EXPECT_TRUE(other.foreign());
}

TEST(Lane, KeepsMessagesUntilItsHolderLeaves) {
    Lane lane(0);
    Mailbox mailbox;
    Numbers calls;
    {
        const Lane::Lock outer(&lane);
        on_another_thread([&] {
            for (int i = 0; i < 10; ++i) {
                EXPECT_TRUE(lane.push_later(&mailbox, i, nullptr));
                lane.call_later([&calls, i] { calls.push_back(i); });
            }
        });
        EXPECT_TRUE(Lane::Lock(&lane)); // a nested lock is in the middle of some work
        EXPECT_TRUE(mailbox.ports.empty() && calls.empty());
    }
    EXPECT_EQ(mailbox.ports, first(10));
    EXPECT_EQ(calls, first(10));
}

TEST(Lane, DeliversInOrderWhileTwoLanesSendToEachOther) {
    Lane lanes[] = {Lane(0), Lane(1)};
    Mailbox mailboxes[2];
    const auto work = [&](int own) {
        for (int i = 0; i < 2000; ++i) {
            const Lane::Lock lock(&lanes[own]);
            EXPECT_TRUE(lanes[1 - own].push_later(&mailboxes[1 - own], i, nullptr));
        }
    };
    std::thread other(work, 1);
    work(0);
    other.join();
    EXPECT_EQ(mailboxes[0].ports, first(2000));
    EXPECT_EQ(mailboxes[1].ports, first(2000));
}

TEST(Lane, RefusesPacketsBeyondItsLimitAndCountsThemByElement) {
    Lane lane(0);
    Mailbox a, b;
    {
        const Lane::Lock lock(&lane);
        on_another_thread([&] {
            for (int i = 0; i < kMaxWaiting + 5; ++i) {
                Mailbox& mailbox = i < kMaxWaiting + 3 ? a : b;
                if (!lane.push_later(&mailbox, i, nullptr))
                    lane.note_overflow(&mailbox);
            }
        });
    }
    EXPECT_EQ(a.ports, first(kMaxWaiting));
    EXPECT_TRUE(lane.push_later(&b, 0, nullptr));
    EXPECT_EQ(b.ports, first(1));
    EXPECT_EQ(std::vector({a.overflows, b.overflows}), std::vector<uint64_t>({3, 2}));
}

TEST(Lane, LeavesMessagesToItsOwnThreadIfItCanWakeThat) {
    const TestGraph graph("mailbox :: Mailbox");
    Lane lane(0);
    auto& mailbox = graph.get<Mailbox>("mailbox");
    mailbox.lane = &lane;
    lane.wake_through(&mailbox);

    for (int i = 0; i < 2; ++i) {
        EXPECT_TRUE(on_another_thread([&] { return lane.push_later(&mailbox, i, nullptr); }));
        EXPECT_EQ(mailbox.ports, first(i));
        graph.loop().poll(-1);
        EXPECT_EQ(mailbox.ports, first(i + 1));
    }
}

} // namespace
} // namespace surelink
