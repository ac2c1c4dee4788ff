// What comes in cells: ESP from anyone, and the shim and AGGFRAG from a peer that has the keys.
#include "core/wire/aggfrag.hh"
#include "core/congestion/feedback.hh"
#include "core/congestion/numbering.hh"
#include "core/wire/esp.hh"
#include "core/probing/acker.hh"
#include "core/probing/envelope.hh"
#include "core/probing/prober.hh"
#include "core/repair/repairer.hh"
#include "core/shaping/shuffle.hh"
#include "test/fuzz/fuzz.hh"

#include <set>

namespace surelink::fuzz {
namespace {

void ones(MutableBytes bytes) {
    std::fill(bytes.begin(), bytes.end(), 1);
}

// With a right tag around any plaintext at all, which OutboundSa would not make.
void authenticate(Bytes& datagram, const SaKeys& keys) {
    AesGcm::Nonce nonce;
    copy_bytes(keys.salt, nonce.data());
    copy_bytes(ByteView(datagram).slice(8, 8), &nonce[4]);
    AesGcm(keys.key).seal(nonce, ByteView(datagram).first(8),
                          MutableBytes(datagram).from(kEspHeader));
}

const Target esp("esp", [](Input input) {
    static const SaKeys keys = SaKeys::derive(kFirstSpi, Key());
    InboundSa sa(keys);
    Envelope envelope(Key(), ones);
    std::set<uint32_t> accepted;
    SaKeys::parse(input.piece());
    while (input) {
        const bool authentic = input.number() & 1;
        Bytes datagram = input.piece();
        REQUIRE(envelope.open(datagram, Time()).rejection);
        if (check_esp_size(datagram))
            continue;
        if (authentic)
            authenticate(datagram, keys);
        if (const Opened opened = sa.open(datagram); !opened.rejection) {
            REQUIRE(opened.payload + kEspOverhead <= datagram.size());
            REQUIRE(accepted.insert(opened.sequence).second);
        }
    }
});

// A real sender's cells, which the input loses, delays, damages or replaces.
const Target repair("repair", [](Input input) {
    struct : RepairReceiver::Sink {
        void on_symbol(ByteView symbol, uint32_t) override {
            REQUIRE(!symbol.empty());
            const Bytes read(symbol.begin(), symbol.end());
            REQUIRE(tampered || (load32(read.data()) > last && read.back() == read[3]));
            last = tampered ? 0 : load32(read.data());
        }
        bool tampered = false;
        uint32_t last = 0;
    } sink;
    std::array<Repairer, 2> ends{Repairer(2, input.number<uint32_t>()), Repairer(2, 0)};
    ends[0].ways[0].reserve = ends[0].ways[1].reserve = input.number() / 512.0;
    ends[0].ways[0].peer_loss = 1;
    std::array<Bytes, 2> delayed;
    Time now = Time(1000s);
    for (uint32_t made = 0; input;) {
        const uint8_t choice = input.number();
        const size_t from = choice % 8 == 7, way = choice >> 3 & 1, size = choice & 16 ? 80 : 96;
        Bytes cell(size);
        if (ends[from].start_turn(way, size, now) && from == 0 && choice % 8 < 5) {
            std::fill(cell.begin(), cell.end(), ++made);
            store32(&cell[RepairHeader::kSize], made);
            ends[from].fill_with_symbol(way, cell, 80 - RepairHeader::kSize, now);
        } else {
            ends[from].fill(way, cell, now);
        }
        const unsigned fate = choice >> 5;
        sink.tampered |= fate >= 6;
        if (fate == 3)
            now += input.pause();
        else if (fate == 4)
            continue;
        else if (fate == 5)
            cell.swap(delayed[from]);
        else if (fate == 6)
            cell[input.number() % RepairHeader::kSize] = input.number();
        else if (fate == 7)
            cell = input.piece();
        RepairReceiver& receiver = ends[1 - from].receiver;
        ends[1 - from].handle_cell(way, cell, 0, now += 1ms, sink);
        for (int steps = 0; receiver.deadline() <= now; receiver.work(now, sink))
            REQUIRE(++steps < 10'000);
        REQUIRE(receiver.held() <= 2 * kRepairWindow + 1);
    }
});

const Target shim("shim", [](Input input) {
    static const Key key;
    const ProbeKeyOf key_of = [](uint32_t) { return &key; };
    const RateLimits limits{Rate(200'000), Rate(10'000'000), 1400, 50ms};
    Feedback feedback(0);
    feedback.set_controller(controllers()[input.number() & 1 ? "delay" : "loss"]);
    Prober prober(16, 0);
    Acker acker;
    CellNumbering numbering;
    uint32_t sent = 0;
    for (Time now(1000s); input; now += input.pause()) {
        const uint8_t choices = input.number();
        for (unsigned cells = choices & 15; cells != 0; --cells) {
            const Rate rate = feedback.poll_rate(now + 2ms, now, limits);
            REQUIRE(!(rate < limits.min) && !(limits.goal < rate));
            feedback.next_shim(now + 2ms);
            prober.handle_departure({0, ++sent, now, rate, limits.goal}, key_of);
            ProbeField field;
            acker.report(field, now + 2ms, now);
        }
        const Bytes bytes = input.exactly(Shim::kSize);
        const Shim shim = Shim::read(bytes.data());
        feedback.handle_arrival({shim, now, bool(choices & 16), uint8_t(choices >> 7)});
        numbering.place(shim.sequence, now);
        if (const auto field = ProbeField::read(ByteView(bytes).last(Shim::kFieldSize))) {
            prober.handle_report(*field, shim.time, now);
            acker.handle_arrival({choices >> 5U & 3U, shim.sequence, field->share, now}, key_of);
        }
    }
});

const Target aggfrag("aggfrag", [](Input input) {
    struct : Unpacker::Sink {
        void on_packet(ByteView packet) override { REQUIRE(is_whole_packet(packet)); }
        void on_rejection(Drop) override {}
    } sink;
    using Cell = std::unique_ptr<Bytes>;
    Unpacker unpacker;
    Reorderer<Cell> reorderer(8, 20ms);
    LossRounder<Cell> rounder(ones);
    rounder.set_margin(20ms);
    const auto deliver = [&](Cell cell, bool after_gap) {
        if (after_gap)
            unpacker.handle_gap(sink);
        unpacker.handle_payload(*cell, sink);
    };
    Position position{1, 0};
    for (Time now(1000s); input; now += input.pause()) {
        const auto step = input.number<int8_t>();
        position.epoch += step == INT8_MAX;
        position.sequence = step == INT8_MIN ? input.number<uint32_t>() : position.sequence + step;
        position.sequence = std::max(position.sequence, 1U);
        auto cell = std::make_unique<Bytes>(input.piece());
        const uint8_t tag = cell->size() > kShuffleTag ? (*cell)[kShuffleTag] : 0;
        if (tag >= kSmallestShuffle)
            rounder.handle_cell(position, tag, std::move(cell), now, deliver);
        else
            reorderer.handle_cell(position, std::move(cell), now, deliver);
        reorderer.handle_time(now, deliver);
        rounder.handle_time(now, deliver);
    }
});

} // namespace
} // namespace surelink::fuzz
