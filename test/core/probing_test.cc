#include "core/wire/format.hh"
#include "core/probing/acker.hh"
#include "core/probing/envelope.hh"
#include "core/probing/liveness.hh"
#include "core/probing/prober.hh"
#include "test/core/support.hh"

namespace surelink::test {
namespace {

const Key* key_of(uint32_t spi) {
    static Key key;
    seeded(spi)(key);
    return &key;
}

struct LoggedAck {
    uint32_t spi, sequence;
    uint16_t hold, received;
    uint8_t era;
};

// Two samplers, of which one only sends and the other only acks.
struct Ends {
    Prober prober{4096, 1};
    Acker acker;
    Time now = kStart;
    uint32_t spi = 1000, sequence = 0;

    explicit Ends(double share = 1) { prober.set_least_share(Share::at_least(share)); }

    Incoming send() {
        ++sequence;
        return {spi, sequence, prober.handle_departure({spi, sequence, now, {}, {}}, key_of), now};
    }
    bool deliver(Incoming packet) {
        packet.time = now;
        return acker.handle_arrival(packet, key_of);
    }
    ProbeField report(Time cutoff = kNever) {
        ProbeField field;
        acker.report(field, now, cutoff);
        std::array<uint8_t, Shim::kFieldSize> bytes{};
        field.write(bytes);
        return *ProbeField::read(bytes);
    }
    void answer(const ProbeField& field) { prober.handle_report(field, 0, now); }

    std::vector<LoggedAck> acks() const {
        const std::string dump = prober.acks().dump(now);
        std::vector<LoggedAck> found;
        for (size_t at = RingLog::kHeader; at < dump.size(); at += Prober::kAckEntry)
            if (const auto* e = reinterpret_cast<const uint8_t*>(&dump[at]); e[28] == 0)
                found.push_back({load32(e), load32(e + 4), load16(e + 24), load16(e + 26), e[29]});
        return found;
    }
};

TEST(Probing, SharesAreExactWhereOperatorsSetThem) {
    for (const uint32_t parts : {1, 37, 100, 200, 1000, 5000, 10000})
        EXPECT_EQ(Share::at_least(parts / 1e4).parts(), parts);
    EXPECT_EQ(Share::at_least(0.0195).parts(), 200);
    EXPECT_EQ(Share::at_least(7).parts(), Share::kAll);
    EXPECT_EQ(Share(255).parts(), Share::kAll);
}

TEST(Probing, BothEndsPickTheSameAndNoOtherKeyDoes) {
    Ends ends(0.02);
    ProbePicker guesser(ends.spi, *key_of(7));
    unsigned picked = 0, guessed = 0;
    for (int i = 0; i < 200'000; ++i, ends.now += 100us) {
        const uint64_t before = ends.prober.probes().written();
        const Incoming packet = ends.send();
        const bool probe = ends.prober.probes().written() > before;
        ASSERT_EQ(ends.deliver(packet), probe);
        picked += probe;
        guessed += probe && guesser.picks(packet.sequence, packet.share);
    }
    EXPECT_NEAR(picked, 4000, 200);
    EXPECT_NEAR(guessed, picked * 0.02, 45);
}

TEST(Probing, ASlowPathStillGetsTwentyProbesASecond) {
    for (const auto& [gap, slot] : {std::pair(5ms, 1), {25ms, 1}, {100ms, 10}, {200ms, 1}}) {
        Ends ends(0.02);
        for (; ends.now < kStart + 200s; ends.now += gap)
            for (int i = 0; i < slot; ++i)
                ends.send();
        EXPECT_NEAR(ends.prober.probes().written() / 200.0, gap == 200ms ? 5 : 20, 1.2);
    }
}

TEST(Probing, AcksCountExactlyWhateverHappensOnTheWayBack) {
    std::mt19937 random(1);
    Ends ends(0.2);
    unsigned arrived = 0;
    ProbeField stale;
    for (int i = 0; i < 10'000; ++i, ends.now += 1ms) {
        const Incoming packet = ends.send();
        arrived += random() % 4 && ends.deliver(packet);
        const ProbeField field = ends.report();
        if (random() % 10 == 0)
            ends.answer(std::exchange(stale, field));
        if (random() % 3 == 0)
            ends.answer(field);
    }
    ends.answer(ends.report());
    const std::vector<LoggedAck> acks = ends.acks();
    EXPECT_EQ(acks.back().received, arrived);
    for (size_t i = 1; i < acks.size(); ++i)
        ASSERT_GT(acks[i].sequence, acks[i - 1].sequence);
}

TEST(Probing, AProbeThatIsOvertakenForTooLongIsLost) {
    Ends ends;
    const Incoming first = ends.send(), second = ends.send();
    EXPECT_TRUE(ends.deliver(ends.send()));
    ends.now += 19ms;
    EXPECT_TRUE(ends.deliver(second));
    ends.now += 2ms;
    EXPECT_FALSE(ends.deliver(first));
    ends.answer(ends.report());
    EXPECT_EQ(ends.acks().back().sequence, 3);
    EXPECT_EQ(ends.acks().back().received, 2);
    EXPECT_EQ(ends.acks().back().hold, 21ms / Shim::kHoldUnit);
}

TEST(Probing, SoIsOneThatTooManyOvertake) {
    Ends ends;
    const Incoming first = ends.send(), second = ends.send();
    for (uint32_t i = 0; i < kReorderWindow; ++i)
        ends.deliver(ends.send());
    EXPECT_TRUE(ends.deliver(second));
    EXPECT_FALSE(ends.deliver(first));
}

TEST(Probing, AcksFollowTheKeysAndNameNoProbeThatWasNeverSent) {
    Ends ends;
    ends.deliver(ends.send());
    const ProbeField old = ends.report();
    ends.spi = 2000;
    ends.sequence = 0;
    ends.deliver(ends.send());
    ProbeField fresh = ends.report();
    ends.answer(old);
    ends.answer(fresh);
    ends.answer(old);
    ++fresh.newest;
    ends.answer(fresh);
    ASSERT_EQ(ends.acks().size(), 2);
    EXPECT_EQ(ends.acks()[0].spi, 1000);
    EXPECT_EQ(ends.acks()[1].spi, 2000);
    EXPECT_EQ(ends.acks()[1].received, 1);
}

TEST(Probing, AnAckWaitsForItsCutoffAndOwnsUpToOverflows) {
    Ends ends;
    ends.deliver(ends.send());
    EXPECT_FALSE(ends.report(ends.now).acking);
    EXPECT_TRUE(ends.report(ends.now + 1ns).acking);
    for (uint8_t overflows = 1; overflows <= 8; ++overflows) {
        Incoming packet = ends.send();
        packet.overflows = overflows;
        ends.deliver(packet);
    }
    EXPECT_EQ(ends.report().era, 1);
    EXPECT_EQ(ends.report().era, 1);
}

TEST(Probing, ARingKeepsItsNewestEntriesAndTheirNumbers) {
    RingLog log(1, 4, 9);
    const auto entries = [&] { return log.dump(kStart).substr(RingLog::kHeader); };
    EXPECT_EQ(entries(), "");
    for (const char c : std::string("abcdef"))
        *log.append() = c;
    EXPECT_EQ(entries(), "cdef");
    EXPECT_EQ(entries(), "cdef");
    log.resize(7);
    *log.append() = 'g';
    EXPECT_EQ(entries(), "cdefg");
    log.resize(2);
    EXPECT_EQ(entries(), "fg");
    EXPECT_EQ(log.written(), 7);
}

TEST(Probing, AnExcerptIsTheEndOfADump) {
    RingLog log(1, 5, 9);
    for (const char c : std::string("abcdefghijkl")) {
        *log.append() = c;
        const std::string whole = log.dump(kStart), entries = whole.substr(RingLog::kHeader);
        std::string excerpt = "before";
        log.dump_newest(3, kStart, excerpt);
        EXPECT_EQ(excerpt,
                  "before" + whole.substr(0, RingLog::kHeader) +
                      entries.substr(entries.size() - std::min<size_t>(entries.size(), 3)));
        EXPECT_EQ(excerpt.size() - 6, log.dump_size(3));
    }
}

TEST(Envelope, RecordingsNeitherReopenTheLiveSessionNorLockItOut) {
    const auto packet_from = [](Envelope& sender) {
        Bytes packet(40);
        sender.next_number();
        sender.seal(packet, Envelope::Kind::packet);
        return packet;
    };
    Envelope receiver(*key_of(1), seeded(1)), peer(*key_of(1), seeded(2));
    const Bytes first = packet_from(peer);
    EXPECT_FALSE(receiver.open(first, kStart).rejection);
    for (unsigned run = 10; run < 30; ++run) {
        Envelope earlier(*key_of(1), seeded(run));
        receiver.open(packet_from(earlier), kStart + run * 1ms);
    }
    EXPECT_EQ(receiver.open(first, kStart + 1s).rejection, Drop::too_old);
    EXPECT_FALSE(receiver.open(packet_from(peer), kStart + 1s).rejection);
    EXPECT_EQ(receiver.open(first, kStart + 1s).rejection, Drop::too_old);
}

struct Heard {
    Liveness path;
    Time now = kStart;
    uint32_t sequence = 0;

    void hear(Duration length, Duration gap = 1ms, bool peer_hears = true) {
        for (const Time end = now + length; now < end;) {
            path.handle_time(now += gap);
            path.handle_arrival(now, ++sequence, peer_hears);
        }
    }
    Duration wait_for_silence() {
        const Time start = now;
        while (path.health() != Health::silent)
            path.handle_time(now = path.deadline());
        return now - start;
    }
    Duration hear_until_up() {
        const Time start = now + 1ms;
        while (path.health() != Health::up)
            hear(1ms);
        return now - start;
    }
};

TEST(Liveness, SilenceScalesWithThePeersGap) {
    for (const auto& [gap, limit] : {std::pair(1ms, 200ms), {56ms, 336ms}, {1000ms, 6000ms}}) {
        Heard heard;
        heard.path.set_longest_gap(std::max(gap, 56ms));
        heard.hear(20s, gap);
        EXPECT_EQ(heard.path.silences(), 0);
        EXPECT_NEAR(to_seconds(heard.wait_for_silence()), to_seconds(limit), 1e-6);
    }
}

TEST(Liveness, LossIsNoSilence) {
    for (const unsigned percent : {5, 25, 60}) {
        std::mt19937 random(percent);
        Heard heard;
        heard.path.set_longest_gap(56ms);
        for (unsigned i = 0; i < 20'000; ++i) {
            if (random() % 100 >= percent * std::min(i, 200U) / 200) {
                heard.hear(56ms, 56ms);
            } else {
                heard.path.handle_time(heard.now += 56ms);
                ++heard.sequence;
            }
        }
        EXPECT_LE(heard.path.silences(), 1) << percent;
    }
}

TEST(Liveness, WhatACellSaysDoesNotDependOnWhatCameAfterItsCutoff) {
    Heard heard;
    heard.hear(1s);
    const Time last = heard.now;
    const auto said = [&] {
        return std::pair(heard.path.hearing_at(last + 199ms), heard.path.hearing_at(last + 201ms));
    };
    EXPECT_EQ(said(), std::pair(true, false));
    heard.path.handle_time(last + 202ms);
    EXPECT_EQ(said(), std::pair(true, false));
    heard.hear(1ms, 202ms);
    EXPECT_EQ(said(), std::pair(true, false));
}

TEST(Liveness, APeerThatHearsNothingSilencesThePathAtOnce) {
    Heard heard;
    heard.hear(1s);
    heard.hear(1ms, 1ms, false);
    EXPECT_EQ(heard.path.health(), Health::silent);
    EXPECT_TRUE(heard.path.hearing_at(heard.now));
}

TEST(Liveness, EachRelapseDoublesTheWaitUntilItIsForgiven) {
    Heard heard;
    heard.hear(1s);
    for (const Duration wait : {500ms, 1000ms, 2000ms, 4000ms, 8000ms, 16000ms, 30000ms}) {
        heard.wait_for_silence();
        EXPECT_EQ(heard.hear_until_up(), wait);
    }
    heard.hear(31s);
    heard.wait_for_silence();
    EXPECT_EQ(heard.hear_until_up(), 500ms);
}

} // namespace
} // namespace surelink::test
