#include "test/core/bottleneck.hh"

namespace surelink::test {
namespace {

double jain(double a, double b) {
    return (a + b) * (a + b) / (2 * (a * a + b * b));
}

// The seconds until the gateway sends at that rate; 60 if it never does.
double time_to_reach(Bottleneck& net, const Gateway& gateway, double rate) {
    const Time start = net.now;
    while (gateway.rate() < rate && net.now - start < 60s)
        net.run(50ms);
    return to_seconds(net.now - start);
}

// The percentage of cells that the peer reports lost during that time.
double loss_during(Bottleneck& net, Gateway& gateway, Duration time) {
    gateway.feedback.reset_counts();
    net.measure(time);
    const FeedbackStatistics& counts = gateway.feedback.statistics();
    return 100.0 * static_cast<double>(counts.lost) / static_cast<double>(counts.reported);
}

// Runs `test(net, return_share)` at each round trip, with a full and a twentieth return rate.
template <class Test>
void on_each_path(const Test& test) {
    for (const Duration rtt : {2ms, 40ms, 200ms})
        for (const double back : {1.0, 0.05}) {
            SCOPED_TRACE(testing::Message() << rtt / 1ms << " ms, return share " << back);
            Bottleneck net(rtt);
            test(net, back);
        }
}

TEST(Feedback, MeasuresLossAndRttWhateverTheClocksSay) {
    Bottleneck net(40ms);
    net.out.loss = 0.02;
    net.back.loss = 0.3;
    Gateway& a = net.tunnel(8, 0.4, "off");
    a.peer->offset = 100h + 17us;
    net.run(1s);
    const double reported = loss_during(net, a, 30s);
    EXPECT_NEAR(reported, 100 * a.meter.loss(), 0.3);
    EXPECT_NEAR(100 * a.meter.loss(), 2, 0.5);
    EXPECT_NEAR(to_seconds(*a.feedback.statistics().rtt), 0.0428, 0.001); // with two cells' time
    EXPECT_EQ(a.rate(), 8);
}

TEST(Feedback, WhenItStopsTheRateFallsAndWhenItReturnsSoDoesTheRate) {
    for (const char* controller : {"delay", "loss"})
        for (Link Bottleneck::*cut : {&Bottleneck::out, &Bottleneck::back}) {
            Bottleneck net(20ms);
            Gateway& a = net.tunnel(8, 8, controller);
            EXPECT_EQ(a.rate(), 0.204);
            EXPECT_LT(time_to_reach(net, a, 8), 4);
            (net.*cut).loss = 1;
            net.run(700ms);
            EXPECT_EQ(a.rate(), 0.204);
            net.run(20s);
            (net.*cut).loss = 0;
            EXPECT_LT(time_to_reach(net, a, 8), 4);
            EXPECT_EQ(a.feedback.statistics().outages, 1U);
        }
}

TEST(Feedback, AStallOfOurOwnIsNoQueueButLossStillCounts) {
    Bottleneck net(10ms);
    Gateway& a = net.tunnel(8, 8);
    net.run(5s);
    a.late_by = 30ms;
    net.measure(500ms);
    EXPECT_EQ(a.rate(), 8);
    EXPECT_GE(a.meter.sent, 8e6 / 8 / kCell * 0.465); // all but the last 30 ms
    net.out.rate = mbps(2);
    net.run(3s);
    EXPECT_LT(a.rate(), 3);
}

TEST(Feedback, EndlessShortStallsChangeNeitherTheRateNorTheQueue) {
    const auto behind_a_slower_link = [](Duration stall) {
        Bottleneck net(10ms);
        Gateway& a = net.tunnel(8, 8);
        net.run(5s);
        a.late_by = stall;
        net.out.rate = mbps(4);
        net.run(10s);
        net.measure(10s);
        return std::pair(double(a.meter.sent),
                         to_seconds(a.meter.delay - stall * a.meter.received) /
                             double(a.meter.received));
    };
    const auto [sent, delay] = behind_a_slower_link(0s);
    const auto [sent_in_stalls, delay_in_stalls] = behind_a_slower_link(1ms);
    EXPECT_NEAR(sent_in_stalls, sent, sent / 200);
    EXPECT_NEAR(delay_in_stalls, delay, 0.002);
}

TEST(Feedback, AfterAMoveItStartsAtHalfItsLastGoodRate) {
    for (const bool works : {true, false}) {
        Bottleneck net(10ms);
        Gateway& a = net.tunnel(8, 8);
        net.run(5s);
        net.out.loss = net.back.loss = 1;
        net.run(3s);
        net.out.loss = net.back.loss = !works;
        for (Gateway* end : {&a, a.peer})
            end->feedback.restart(net.now);
        while (a.rate() < 1)
            net.run(1ms);
        EXPECT_EQ(a.rate(), 4);
        net.run(1s);
        EXPECT_EQ(a.rate(), works ? 8 : 0.204);
    }
}

TEST(Feedback, SurvivesARestartOfThePeerWithAnotherClock) {
    for (uint64_t seed = 1; seed < 20; ++seed) {
        Bottleneck net(20ms);
        Gateway& a = net.tunnel(8, 8);
        net.run(3s);
        a.peer->feedback = Feedback(seed * 0x2545f4914f6cdd1d);
        a.peer->offset = 3s + seed * 130ms;
        net.run(3s);
        EXPECT_EQ(loss_during(net, a, 2s), 0);
        EXPECT_NEAR(a.meter.rate(net.now), 8, 0.3);
    }
}

TEST(Feedback, TheReceiversOwnOverflowIsNotTheWansLoss) {
    Bottleneck net(20ms);
    Gateway& a = net.tunnel(8, 8);
    net.run(3s);
    for (int i = 0; i < 20; ++i) {
        a.peer->overflowing = true;
        net.run(30ms);
        a.peer->overflowing = false;
        net.run(100ms);
        ASSERT_EQ(a.rate(), 8);
    }
    EXPECT_EQ(a.feedback.statistics().lost, 0);
}

TEST(Feedback, NorDoesItPassForALinkWithoutLoss) {
    for (const char* controller : {"delay", "loss"}) {
        Bottleneck net(20ms);
        net.out.queue = 0;
        Gateway& a = net.tunnel(20, 1, controller);
        net.run(8s);
        for (int i = 0; i < 1000; ++i, net.run(5ms))
            ++a.peer->overflows;
        EXPECT_LT(a.rate(), 12);
    }
}

TEST(LossController, TakesMarksForLoss) {
    Bottleneck net(20ms);
    net.out.queue = 1000;
    net.out.mark_above = 10ms;
    const Gateway& a = net.tunnel(20, 1, "loss");
    net.run(5s);
    net.measure(20s);
    EXPECT_LT(a.meter.mean_delay(), 25ms);
}

TEST(DelayController, IsSoonBackAfterTheRouteGrowsLonger) {
    for (const Duration more : {5ms, 15ms, 80ms}) {
        Bottleneck net(20ms);
        net.out.rate = mbps(100);
        const Gateway& a = net.tunnel(80, 4);
        net.run(5s);
        net.out.delay += more;
        net.run(2s);
        net.measure(5s);
        EXPECT_GT(a.meter.rate(net.now), 70) << more / 1ms;
    }
}

TEST(Feedback, ABusyGatewayChoosesExactlyTheRatesOfAnIdleOne) {
    for (const char* controller : {"delay", "loss"}) {
        std::vector<std::vector<double>> traces;
        for (const Duration busy : {Duration(0), Gateway::kGuard - 1us}) {
            Bottleneck net(10ms);
            Gateway& a = net.tunnel(20, 20, controller);
            a.busy_for = a.peer->busy_for = busy;
            traces.emplace_back();
            for (int ms = 0; ms < 8000; ++ms, net.run(1ms))
                traces.back().push_back(a.rate());
        }
        EXPECT_TRUE(traces[0] == traces[1]);
        EXPECT_GT(std::set(traces[0].begin(), traces[0].end()).size(), 50U);
    }
}

TEST(Feedback, NoReportCanMoveTheRateOutOfItsLimits) {
    std::mt19937 random(1);
    for (const auto& [name, factory] : controllers()) {
        Feedback feedback(1);
        feedback.set_controller(factory);
        Shim lie;
        for (Time now = kStart; now < kStart + 200s; now += 1ms) {
            const Rate rate = feedback.poll_rate(now, now - 2ms, {mbps(1), mbps(10), kCell});
            ASSERT_TRUE(!(rate < mbps(1)) && !(mbps(10) < rate)) << name;
            lie.newest = feedback.next_shim(now).sequence - random() % 3;
            lie.reporting = true;
            ++lie.sequence;
            lie.received += 1 + random() % 2;
            lie.marked += random() % 500 == 0;
            lie.time += random() % 50 ? 1000 : random();
            lie.delay = random() % 50 ? lie.delay : random();
            lie.hold = random() % 50 ? 0 : random();
            feedback.handle_arrival({lie, now});
        }
    }
}

TEST(LossController, FollowsAlgorithmOne) {
    const std::unique_ptr<Controller> controller = controllers().at("loss")();
    Sending sending{1e6, kStart, 2e5, 1e7, 1e4}; // 100 cells a second, so 4 in an observation
    Time now = kStart;
    const auto report = [&](Duration age, uint32_t sent, int32_t lost) {
        now += 10ms;
        const double rate = controller->on_sample({now, now - age, sent, lost}, sending);
        if (rate != sending.rate)
            sending.rate_since = now;
        return sending.rate = rate;
    };
    EXPECT_EQ(report(5ms, 3, 0), 1e6);
    EXPECT_EQ(report(5ms, 1, 0), 1.2e6);
    EXPECT_EQ(report(20ms, 2, 0), 1.2e6);  // one raise a round
    EXPECT_EQ(report(30ms, 2, 2), 0.75e6); // loss at the old rate overturns it: 2 of 8
    EXPECT_EQ(report(30ms, 2, 2), 0.75e6); // one cut a round
    EXPECT_EQ(report(5ms, 1, 1), 0.75e6);  // the new round's first cell starts the observation
    EXPECT_EQ(report(5ms, 5, -1), 0.95e6); // reordering is no loss
}

TEST(DelayController, TwoTunnelsShareTheLinkWithoutLossAlsoWhenOneStartsLate) {
    for (const double goal : {8.16, 20.0})
        for (const double back : {4.08, 8.16})
            for (const Duration late : {0s, 5s}) {
                Bottleneck net(500us);
                Gateway& first = net.tunnel(goal, back);
                net.run(late);
                const Gateway& second = net.tunnel(goal, back);
                net.run(3s);
                EXPECT_LT(loss_during(net, first, 12s), 0.2);
                EXPECT_GT(jain(first.meter.rate(net.now), second.meter.rate(net.now)), 0.98);
                EXPECT_GT(first.meter.rate(net.now) + second.meter.rate(net.now), 9.8);
                EXPECT_LT(first.meter.mean_delay(), 17ms);
            }
}

TEST(DelayController, FollowsADropInCapacityAndItsReturn) {
    for (const auto& [rtt, queue] : {std::pair(2ms, 20), {40ms, 20}, {40ms, 200}, {200ms, 20}}) {
        Bottleneck net(rtt);
        net.out.rate = net.back.rate = mbps(100);
        net.out.queue = queue;
        Gateway& a = net.tunnel(100, 5);
        net.run(3s);
        net.out.rate = mbps(5);
        net.run(2s);
        EXPECT_LT(loss_during(net, a, 4s), 1);
        EXPECT_GT(a.meter.rate(net.now), 4);
        net.out.rate = mbps(100);
        EXPECT_LT(time_to_reach(net, a, 90), 10);
    }
}

TEST(DelayController, SharesWithCubic) {
    on_each_path([](Bottleneck& net, double back) {
        const Gateway& a = net.tunnel(10, 10 * back);
        net.run(3s);
        net.tcp.emplace(net.out);
        net.run(5s);
        net.measure(25s);
        EXPECT_GT(a.meter.rate(net.now), 2.5);
        EXPECT_GT(net.tcp->meter.rate(net.now), 2.5);
    });
}

TEST(DelayController, IsNotStarvedByCubicInADeepQueue) {
    Bottleneck net(40ms);
    net.out.queue = 170;
    const Gateway& a = net.tunnel(10, 10);
    net.run(3s);
    net.tcp.emplace(net.out);
    net.run(5s);
    net.measure(30s);
    EXPECT_GT(a.meter.rate(net.now), 2); // five cells of 170 would be 0.3
}

TEST(DelayController, KeepsADeepQueueOfItsOwnShort) {
    on_each_path([](Bottleneck& net, double back) {
        net.out.queue = 1000;
        const Gateway& a = net.tunnel(20, 10 * back);
        net.run(5s);
        net.measure(40s);
        EXPECT_GT(a.meter.rate(net.now), 9.5);
        EXPECT_LT(a.meter.mean_delay() - net.out.delay, 15ms);
    });
}

TEST(DelayController, StaysNearAPolicersRate) {
    on_each_path([](Bottleneck& net, double back) {
        net.out.queue = 0;
        Gateway& a = net.tunnel(40, 10 * back);
        net.run(3s);
        EXPECT_LT(loss_during(net, a, 20s), 3);
        EXPECT_GT(a.meter.rate(net.now), 9);
    });
}

TEST(DelayController, IgnoresRandomLoss) {
    on_each_path([](Bottleneck& net, double back) {
        net.out.loss = net.back.loss = 0.01;
        const Gateway& a = net.tunnel(8, 8 * back);
        net.run(4s);
        net.measure(20s);
        EXPECT_GT(a.meter.rate(net.now), 0.9 * 8);
    });
}

TEST(DelayController, LearnsOfLossThatNoCutEnds) {
    for (const double loss : {0.03, 0.1})
        for (const Duration clean : {0s, 4s})
            on_each_path([&](Bottleneck& net, double back) {
                net.out.rate = mbps(100);
                const Gateway& a = net.tunnel(10, 10 * back);
                net.run(clean);
                net.out.loss = loss;
                net.run(5s);
                net.measure(20s);
                EXPECT_GT(a.meter.rate(net.now), 8.5 * (1 - loss)) << loss;
            });
}

TEST(DelayController, TakesLossBeyondAnyRadiosForCongestion) {
    Bottleneck net(40ms);
    net.out.rate = mbps(100);
    const Gateway& a = net.tunnel(10, 10);
    net.run(4s);
    net.out.loss = 0.5;
    net.run(10s);
    net.measure(10s);
    EXPECT_LT(a.meter.rate(net.now), 1);
}

TEST(DelayController, TunnelsThatShareAPolicerDoNotExcuseEachOthersLoss) {
    Bottleneck net(40ms);
    net.out.queue = 0;
    net.tunnel(40, 1);
    net.tunnel(40, 1);
    Gateway& a = net.tunnel(40, 1);
    net.run(5s);
    EXPECT_LT(loss_during(net, a, 30s), 6);
}

TEST(DelayController, JitterAndDriftAreNoQueue) {
    const std::vector<std::function<void(Link&, Gateway&)>> faults{
        [](Link& link, Gateway&) { link.jitter = 20ms; },
        [](Link& link, Gateway&) { link.wander = 20ms; },
        [](Link& link, Gateway&) { link.jitter = 20ms, link.reorders = true; },
        [](Link&, Gateway& end) { end.peer->drift = 500e-6; }};
    for (const auto& fault : faults)
        for (const double loss : {0.0, 0.01}) {
            Bottleneck net(40ms);
            net.out.rate = mbps(100);
            net.out.loss = loss;
            Gateway& a = net.tunnel(20, 2);
            fault(net.out, a);
            net.run(3s);
            net.measure(15s);
            EXPECT_GT(a.meter.rate(net.now), 18.5) << &fault - faults.data() << ", " << loss;
        }
}

TEST(DelayController, EmptiesADeepQueueSoonAfterATenfoldDrop) {
    for (const Duration rtt : {2ms, 40ms}) {
        Bottleneck net(rtt);
        net.out.rate = mbps(11);
        net.out.queue = 700;
        const Gateway& a = net.tunnel(10, 1);
        net.run(10s);
        net.out.rate = mbps(1.1);
        net.run(1500ms);
        net.measure(8s);
        EXPECT_GT(a.meter.rate(net.now), 1);
        EXPECT_LT(a.meter.mean_delay() - net.out.delay, 80ms);
    }
}

TEST(Feedback, NamesALinkThatIsSlowerThanTheMinimum) {
    for (const size_t queue : {20, 700}) {
        Bottleneck net(40ms);
        net.out.queue = queue;
        const Gateway& a = net.tunnel(10, 1);
        net.run(10s);
        EXPECT_FALSE(a.feedback.statistics().carried);
        net.out.rate = mbps(0.1);
        net.run(60s);
        EXPECT_NEAR(a.feedback.statistics().carried.value_or(Rate()).bps(), 100'000, 10'000);
        net.out.rate = mbps(10);
        net.run(90s); // what is queued in this model keeps the old rate
        EXPECT_FALSE(a.feedback.statistics().carried);
    }
}

TEST(DelayController, StartsQuicklyAtAnyRate) {
    for (const double rate : {0.1, 1.0, 100.0, 3000.0}) {
        Bottleneck net(20ms);
        net.out.rate = mbps(rate);
        net.back.rate = mbps(1000);
        net.out.queue = std::max(20.0, 2 * rate);
        Gateway& a = net.tunnel(2 * rate, std::max(0.1, rate / 100));
        a.limits.min = mbps(std::min(0.2, rate / 4));
        EXPECT_LT(time_to_reach(net, a, 0.9 * rate), 2.5) << rate;
    }
}

TEST(DelayController, ToleratesDriftAndRouteChanges) {
    for (const double drift : {-200e-6, 200e-6}) {
        Bottleneck net(20ms);
        net.out.queue = 300;
        Gateway& a = net.tunnel(20, 1);
        a.peer->drift = drift;
        for (const Duration delay : {10ms, 90ms, 20ms}) {
            net.out.delay = delay;
            net.run(30s);
            net.measure(100s); // over which the drift adds up to more than the target
            EXPECT_GT(a.meter.rate(net.now), 9.5);
            EXPECT_LT(a.meter.mean_delay() - delay, 15ms);
        }
    }
}

TEST(DelayController, AnswersEcnMarks) {
    Bottleneck net(20ms);
    net.out.mark_above = 3ms;
    Gateway& a = net.tunnel(20, 1);
    net.run(3s);
    EXPECT_EQ(loss_during(net, a, 20s), 0);
    EXPECT_GT(a.feedback.statistics().marked, 0U);
    EXPECT_LT(a.meter.mean_delay() - net.out.delay, 4ms); // unmarked, it would keep 8 ms queued
    EXPECT_GT(a.meter.rate(net.now), 8.5);
}

} // namespace
} // namespace surelink::test
