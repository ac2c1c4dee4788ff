#include "core/repair/repairer.hh"
#include "core/shaping/reorder.hh"
#include "test/core/bottleneck.hh"

namespace surelink::test {
namespace {

constexpr size_t kSize = 96;

// It sends a cell on each link every millisecond, and checks what it is given.
struct End : RepairReceiver::Sink {
    End(Events& e, std::deque<Link>& out, uint32_t seed)
        : events(e), links(out), repairer(out.size(), seed) {}

    static Bytes symbol(uint32_t number, size_t size) {
        Bytes bytes(size);
        seeded(number)(bytes);
        store32(bytes.data(), number);
        return bytes;
    }

    void tick() {
        backlog = std::min(backlog + offered, 10.0);
        for (size_t way = 0; way < links.size(); ++way) {
            Bytes cell(size, 0xee);
            if (repairer.start_turn(way, size, events.now) && backlog >= 1) {
                --backlog;
                made.push_back(events.now);
                copy_bytes(symbol(made.size(), size - RepairHeader::kSize),
                           &cell[RepairHeader::kSize]);
                repairer.fill_with_symbol(way, cell, size - RepairHeader::kSize, events.now);
            } else {
                repairer.fill(way, cell, events.now);
            }
            links[way].send([this, way, cell](bool) {
                EXPECT_NE(peer->repairer.handle_cell(way, cell, 0, events.now, *peer),
                          Drop::bad_repair);
                peer->work();
            });
        }
        work();
        events.at(events.now + 1ms, [this] { tick(); });
    }

    void work() {
        while (repairer.receiver.deadline() <= events.now)
            repairer.receiver.work(events.now, *this);
    }

    void on_symbol(ByteView bytes, uint32_t skipped) override {
        const uint32_t number = load32(bytes.data());
        ASSERT_EQ(copy(bytes), symbol(number, bytes.size()));
        ASSERT_GT(number, last);
        untold += last != 0 && skipped == 0 && number != last + 1;
        missed += last ? number - last - 1 : 0;
        last = number;
        delays.push_back(events.now - peer->made[number - 1]);
    }

    Duration quantile(double share) {
        std::sort(delays.begin(), delays.end());
        return delays[static_cast<size_t>(share * static_cast<double>(delays.size() - 1))];
    }

    Events& events;
    std::deque<Link>& links;
    Repairer repairer;
    End* peer = nullptr;
    size_t size = kSize;
    double offered = 0, backlog = 0; // symbols a millisecond
    std::vector<Time> made;
    uint32_t last = 0, missed = 0, untold = 0; // the last: gaps that it was not told of
    std::vector<Duration> delays;
};

struct Stream : Events {
    static std::deque<Link> links(Events& events, const std::vector<Duration>& delays,
                                  unsigned seed) {
        std::deque<Link> made;
        for (const Duration delay : delays) {
            Link& link = made.emplace_back(events, seed++);
            link.rate = mbps(1000);
            link.delay = delay;
        }
        return made;
    }

    explicit Stream(const std::vector<Duration>& delays = {20ms}, unsigned seed = 1)
        : out(links(*this, delays, seed * 100)), back(links(*this, delays, seed * 100 + 50)),
          a(*this, out, UINT32_MAX - 500), b(*this, back, seed) {
        a.peer = &b;
        b.peer = &a;
        a.tick();
        b.tick();
        run(500ms);
    }

    void lose(double loss, double burst = 1) {
        for (auto* direction : {&out, &back})
            for (Link& link : *direction)
                std::tie(link.loss, link.burst) = std::pair(loss, burst);
    }

    // The share of a's turns that then carry new data.
    double fill_for(Duration time) {
        const size_t before = a.made.size();
        a.offered = 10;
        run(time);
        return double(a.made.size() - before) / double(time / 1ms * out.size());
    }

    std::deque<Link> out, back;
    End a, b;
};

TEST(Repair, ACleanLinkPaysNothingAlsoAfterLossHasEnded) {
    Stream stream;
    EXPECT_EQ(stream.fill_for(3s), 1);
    EXPECT_EQ(stream.a.repairer.sent.codes, 0U);
    EXPECT_LT(stream.b.quantile(1), 21ms);
    stream.lose(0.03);
    stream.run(3s);
    stream.lose(0);
    stream.run(6s);
    EXPECT_EQ(stream.fill_for(3s), 1);
}

TEST(Repair, AFullPathGivesUpWhatTheLossCallsForAndLosesNothing) {
    for (const auto& [loss, left] :
         {std::pair(0.01, 0.94), {0.03, 0.88}, {0.1, 0.72}, {0.3, 0.35}}) {
        Stream stream;
        stream.lose(loss);
        stream.b.offered = 10;
        stream.run(2s);
        EXPECT_GT(stream.fill_for(10s), left) << loss;
        EXPECT_EQ(stream.b.missed, 0U) << loss;
        EXPECT_GT(stream.b.repairer.receiver.counts.decoded,
                  stream.b.repairer.receiver.counts.resent);
    }
}

TEST(Repair, SpareCellsOutlastBurstsWithoutARoundTrip) {
    Stream stream({100ms});
    stream.lose(0.05, 3);
    stream.run(2s);
    stream.a.offered = 0.05;
    stream.run(100s);
    EXPECT_EQ(stream.b.missed, 0U);
    EXPECT_LT(stream.b.quantile(0.998), 150ms);
}

TEST(Repair, TheFirstLossIsSentAgain) {
    Stream stream;
    stream.out[0].loss = 1;
    stream.a.backlog = 1;
    stream.run(1ms);
    stream.out[0].loss = 0;
    stream.run(100ms);
    EXPECT_EQ(stream.b.repairer.receiver.counts.resent, 1U);
    EXPECT_LT(stream.b.quantile(1), 70ms);
}

TEST(Repair, ReorderingIsWaitedOutAndCostsNoTurns) {
    Stream stream;
    stream.out[0].jitter = 30ms;
    stream.out[0].reorders = true;
    stream.fill_for(2s);
    EXPECT_GT(stream.fill_for(10s), 0.98);
    EXPECT_EQ(stream.b.missed, 0U);
}

TEST(Repair, AnExplicitWaitBinds) {
    Stream stream;
    stream.b.repairer.receiver.set_longest_wait(5ms);
    stream.lose(0.1, 3);
    stream.fill_for(5s);
    EXPECT_GT(stream.b.missed, 0U);
    EXPECT_LT(stream.b.quantile(1), 40ms);
}

TEST(Repair, ABondUsesUnlikePathsFullyAndACutLosesNothing) {
    for (const size_t cut : {0, 1})
        for (const double offered : {0.02, 10.0}) {
            Stream stream({10ms, 50ms});
            stream.fill_for(1s);
            EXPECT_GT(stream.fill_for(3s), 0.99);
            stream.a.offered = offered;
            stream.out[cut].loss = stream.back[cut].loss = 1;
            stream.run(200ms); // until the sampler finds it silent
            stream.a.repairer.ways[cut].carries = false;
            stream.run(2s);
            EXPECT_EQ(stream.b.missed, 0U) << cut << ", " << offered;
            EXPECT_GT(stream.b.last + 100, stream.a.made.size());
        }
}

TEST(Repair, WhateverHappensNothingComesDamagedTwiceOrOutOfOrderAndItRecovers) {
    for (unsigned seed = 1; seed <= 12; ++seed) {
        SCOPED_TRACE(seed);
        std::mt19937 random(seed);
        Stream stream(std::vector<Duration>(1 + seed % 3, seed * 2ms), seed);
        unsigned restarts = 0;
        for (int i = 0; i < 12; ++i, stream.run(between(random, 1, 900) * 1ms)) {
            Link& link = (random() % 3 ? stream.out : stream.back)[random() % stream.out.size()];
            link.loss = std::array{0.0, 0.05, 0.4, 1.0}[random() % 4];
            link.jitter = random() % 2 * 40ms;
            link.reorders = true;
            stream.a.offered = std::array{0.01, 0.5, 10.0}[random() % 3];
            stream.a.size = random() % 4 ? kSize : kSize / 2;
            if (End& end = random() % 2 ? stream.a : stream.b; random() % 6 == 0) {
                // A restarted receiver cannot know what it has delivered; ESP drops those stragglers.
                ++restarts;
                stream.lose(1);
                stream.run(150ms);
                end.repairer =
                    Repairer(stream.out.size(), random() % 2 ? random() : UINT32_MAX - 600);
                stream.lose(0);
            }
        }
        stream.lose(0);
        stream.a.offered = 0.5;
        stream.run(3s);
        EXPECT_LE(stream.b.untold, restarts);
        EXPECT_GT(stream.b.last + 100, stream.a.made.size());
    }
}

TEST(Repair, WhatAHungPathReleasesIsNotDeliveredAgain) {
    Stream stream;
    stream.fill_for(40s);
    Bytes cell(kSize);
    RepairHeader{RepairHeader::Kind::symbol, 0, UINT32_MAX - 400, 0, 0, 80}.write(cell.data());
    EXPECT_EQ(stream.b.repairer.handle_cell(0, cell, 0, stream.now, stream.b), Drop::late);
    stream.run(1s);
    EXPECT_EQ(stream.b.missed, 0U);
}

TEST(Repair, MalformedCellsAreNamed) {
    Stream stream;
    const auto verdict = [&](const RepairHeader& header, size_t size = kSize) {
        Bytes cell(kSize);
        header.write(cell.data());
        return stream.b.repairer.handle_cell(0, ByteView(cell).first(size), 0, stream.now,
                                             stream.b);
    };
    using Kind = RepairHeader::Kind;
    EXPECT_EQ(verdict({}, 15), Drop::bad_repair);
    EXPECT_EQ(verdict({Kind::symbol, 0, 0, 0, 0, 0}), Drop::bad_repair);
    EXPECT_EQ(verdict({Kind::symbol, 0, 0, 0, 0, 81}), Drop::bad_repair);
    EXPECT_EQ(verdict({Kind::symbol, 0, 0, 16385, 0, 80}), Drop::bad_repair);
    EXPECT_EQ(verdict({Kind::code, 0, 0, 0, 0, 80}), Drop::bad_repair);
    EXPECT_EQ(verdict({Kind::code, 0, 0, 0, 65, 80}), Drop::bad_repair);
}

TEST(Reorderer, ItsWaitFollowsThePathUnlessItIsFixed) {
    for (const bool follows : {true, false}) {
        Events events;
        Link link(events, 1);
        link.rate = mbps(1000);
        link.jitter = 60ms;
        link.reorders = true;
        Reorderer<int> reorderer(1024, 20ms);
        reorderer.follow_path(follows);
        uint32_t sequence = 0;
        const auto lost_in = [&](Duration time) {
            const uint64_t before = reorderer.lost();
            for (; time > 0s; time -= 1ms, events.run(1ms)) {
                link.send([&, own = ++sequence](bool) {
                    reorderer.handle_cell({1, own}, 0, events.now, [](int, bool) {});
                });
                reorderer.handle_time(events.now, [](int, bool) {});
            }
            return reorderer.lost() - before;
        };
        EXPECT_GT(lost_in(1s), 0U);
        EXPECT_EQ(lost_in(30s) == 0, follows);
        link.jitter = 0s;
        lost_in(21s);
        EXPECT_EQ(reorderer.hold_time(), 20ms);
    }
}

} // namespace
} // namespace surelink::test
