// One end of a whole path, put together from core/ as the elements put it together: keys, the MTU
// search, roaming, congestion control, packing, reordering and reassembly.
#pragma once

#include "core/congestion/feedback.hh"
#include "core/keys/noise_exchange.hh"
#include "core/net/ip.hh"
#include "core/path/path_control.hh"
#include "core/shaping/reorder.hh"
#include "core/shaping/schedule.hh"
#include "core/wire/aggfrag.hh"

#include <random>
#include <stdexcept>

namespace surelink::simulation {

using Engine = std::mt19937_64;

constexpr uint16_t kPort = 4500;

inline void require(bool holds, const char* promise) {
    if (!holds)
        throw std::runtime_error(promise);
}

// Its size and bytes follow from its number.
inline Bytes inner_packet(uint32_t number) {
    std::minstd_rand bytes(number + 1);
    bytes.discard(2);
    Bytes packet(28 + bytes() % (bytes() % 4 ? 200 : 1500), number);
    packet[0] = 0x45;
    ip::set_length(packet);
    store32(&packet[20], number);
    store32(&packet[packet.size() - 4], bytes());
    return packet;
}

struct Sent {
    Time time;
    Endpoint to;
    Bytes bytes;
};

class End : KeyedPath::Observer, Unpacker::Sink {
  public:
    static constexpr Duration kLead = 2ms, kGuard = 500us;

    End(Engine& engine, bool first_arrival_wins)
        : random_([&engine](MutableBytes bytes) {
              std::generate(bytes.begin(), bytes.end(), std::ref(engine));
          }),
          first_arrival_wins_(first_arrival_wins) {
        random_(private_key);
    }

    void start(Time now) {
        stop();
        admission_ = std::make_shared<Admission>(private_key, random_);
        control_ = make_control();
        schedule_.emplace(settings.lowest_rate, 1ms, now + kLead);
        feedback_.emplace(random_number(random_));
        feedback_->set_controller(controller.empty() ? nullptr : controllers().at(controller));
        reorderer_.emplace(kReorderWindow, 20ms);
        packer_ = {};
        unpacker_ = {};
        epochs_.clear();
    }
    void stop() { control_.reset(); }
    bool runs() const { return bool(control_); }

    // To `settings`, as SurelinkESP::take_state does it.
    void swap(bool keeps_keys) {
        if (keeps_keys)
            return control_->reconfigure(settings, *this);
        const uint16_t epoch = control_->sessions.epoch;
        (control_ = make_control())->sessions.epoch = epoch;
    }
    void rekey() { control_->rekey_wanted = true; }
    void note_new_address(Time now) { control_->addresses.handle_route_change(std::nullopt, now); }

    Time deadline() const {
        return runs() ? std::min(schedule_->next_slot() - kLead, reorderer_->deadline()) : kNever;
    }

    std::optional<Sent> handle_time(Time now) {
        reorderer_->handle_time(now, [this](const Bytes& cell, bool gap) { unpack(cell, gap); });
        return schedule_->next_slot() - kLead <= now ? take_turn() : std::nullopt;
    }

    void receive(Bytes bytes, const Endpoint& source, Time now) {
        if (!runs())
            return;
        if (is_message(bytes))
            return void(admission_->handle_message(bytes, source, now));
        InboundSa* sa = control_->inbound(load32(bytes.data()));
        const Opened opened = sa ? sa->open(bytes) : Opened{Drop::unknown_spi};
        if (opened.rejection == Drop::replayed)
            control_->addresses.handle_copy(*sa, load32(&bytes[4]), source, now);
        if (opened.rejection)
            return;
        const bool admitted =
            control_->handle_authentic_cell(*sa, now, opened.sequence, source, bytes.size());
        if (!admitted && !first_arrival_wins_)
            return;
        const uint16_t epoch =
            first_arrival_wins_ ? epochs_.emplace(sa->keys().spi, epochs_.size() + 1).first->second
                                : sa->epoch;
        const ByteView payload = ByteView(bytes).slice(kEspHeader, opened.payload);
        feedback_->handle_arrival({Shim::read(payload.data()), now});
        reorderer_->handle_cell({epoch, opened.sequence},
                                Bytes(payload.begin() + Shim::kSize, payload.end()), now,
                                [this](const Bytes& cell, bool gap) { unpack(cell, gap); });
    }

    Key private_key;
    KeyingSettings settings;
    Rate goal;
    std::string controller;               // empty for none
    std::array<uint16_t, 3> ports{kPort}; // by Endpoint::local; the others are spare
    bool expects_hybrid = false;
    uint32_t packets_made = 0;
    std::optional<uint32_t> last_delivered;

  private:
    void on_session(const SaKeys&, const SaKeys&, const Endpoint&) override {}
    void on_rejection(Drop) override {}
    void on_urgent(Time event) override {
        schedule_->bring_forward(std::max(event + kGuard + kLead, last_departure_) + 1ns);
        feedback_->retract_to(schedule_->next_slot() - kLead - kGuard);
    }
    void on_packet(ByteView packet) override {
        require(packet.size() >= 28, "nothing is delivered damaged");
        const uint32_t number = load32(&packet[20]);
        require(Bytes(packet.begin(), packet.end()) == inner_packet(number),
                "nothing is delivered damaged");
        require(last_delivered < number, "nothing is delivered twice, or out of order");
        last_delivered = number;
    }

    std::unique_ptr<PathControl> make_control() {
        auto made = std::make_unique<PathControl>(settings, static_cast<Observer&>(*this), random_);
        made->exchange = std::make_unique<NoiseExchange>(admission_, *made);
        return made;
    }

    void unpack(const Bytes& cell, bool after_gap) {
        if (after_gap)
            unpacker_.handle_gap(*this);
        unpacker_.handle_payload(cell, *this);
    }

    std::optional<Sent> take_turn() {
        const Time departure = last_departure_ = schedule_->next_slot();
        const Time cutoff = departure - kLead - kGuard;
        Turn turn = control_->poll_turn(departure, cutoff);
        if (turn.moved) {
            feedback_->advance_to(cutoff);
            feedback_->restart(departure);
        }
        const size_t size = control_->cell_size;
        schedule_->set_rate(feedback_->poll_rate(
            departure, cutoff, {settings.lowest_rate, goal, size, control_->peer_gap(), false}));
        schedule_->spend(size);
        if (turn.sa)
            return Sent{departure, turn.to, make_cell(turn, size - turn.to.overhead(), departure)};
        control_->exchange->work();
        if (std::exchange(control_->new_port_wanted, false)) {
            if (!control_->spare_port)
                control_->spare_port = std::make_shared<uint8_t>(control_->is_spare(1) ? 2 : 1);
            ports[*control_->spare_port] = ++last_port_;
        }
        if (turn.message)
            return Sent{departure, turn.message->to, std::move(turn.message->bytes)};
        return std::nullopt;
    }

    Bytes make_cell(const Turn& turn, size_t size, Time departure) {
        if (std::exchange(spi_, turn.sa->keys().spi) != turn.sa->keys().spi)
            packer_.restart();
        require(control_->sessions.sending()->hybrid == expects_hybrid,
                "two ends that have a KEM send no cell under classical keys");
        Bytes cell(size);
        const MutableBytes payload = MutableBytes(cell).slice(kEspHeader, size - kEspOverhead);
        feedback_->next_shim(departure).write(payload.data());
        const MutableBytes data = payload.from(Shim::kSize);
        packer_.fill(
            data, [this] { return ByteView(packet_ = inner_packet(packets_made++)); },
            turn.cells_left * (data.size() - kAggfragHeader));
        require(turn.sa->seal(cell, payload.size(), kNextHeaderShim), "a turn's SA can seal");

        // The IVs of a key only rise, so the last one stands for all.
        uint64_t& last_iv = last_ivs_[load64(turn.sa->keys().key.data())];
        require(std::exchange(last_iv, load64(&cell[8])) < load64(&cell[8]), "no nonce repeats");
        return cell;
    }

    Random random_;
    std::shared_ptr<Admission> admission_;
    std::unique_ptr<PathControl> control_;
    std::optional<Schedule> schedule_;
    std::optional<Feedback> feedback_;
    std::optional<Reorderer<Bytes>> reorderer_;
    Packer packer_;
    Unpacker unpacker_;
    Bytes packet_;
    uint32_t spi_ = 0;
    uint16_t last_port_ = 30000;
    Time last_departure_;
    std::map<uint64_t, uint64_t> last_ivs_; // by the start of the key, over all runs

    // A planted fault, which shows that the checks can fail: SAs are ordered by their first cells.
    bool first_arrival_wins_;
    std::map<uint32_t, uint16_t> epochs_;
};

} // namespace surelink::simulation
