// Two ends, a WAN with a NAT in it, and a few seconds of faults, all drawn from one seed.
#pragma once

#include "test/core/stand_in_kem.hh"
#include "test/simulation/end.hh"

#include <iostream>
#include <set>

namespace surelink::simulation {

struct Options {
    bool trace = false;              // prints each fault and datagram
    bool first_arrival_wins = false; // see End
    bool hybrid = false;             // then most ends have a KEM, and some small cells
};

class World {
  public:
    // After the last fault. A narrowing has its own limit, since the MTU search takes many rounds.
    static constexpr Duration kRecovery = 3s, kRecoveryFromNarrowing = 10s;

    World(uint64_t seed, const Options& options)
        : options_(options), engine_(seed), ends_{End(engine_, options.first_arrival_wins),
                                                  End(engine_, options.first_arrival_wins)} {}

    // Returns how long the recovery took, and throws the promise that is broken, if one is.
    Duration run() {
        set_up();
        const Duration span = pick({100ms, 1000ms, 4000ms});
        for (unsigned faults = 1 + draw(6); faults != 0; --faults)
            at(now_ + up_to(span), [this] { inflict(); });
        if (chance(
                25)) // handshakes collide at the start, so that is where their order matters most
            at(now_, [this] { for_a_while(&Link::jitter, Duration(300ms), "reordering", 300ms); });
        while (faults_pending_ != 0)
            step();

        // What counts is a packet made after the last fault; and then, that they keep coming.
        const Time calm = now_;
        await_packets(calm + (narrowed ? kRecoveryFromNarrowing : kRecovery));
        const Duration took = now_ - calm;
        while (now_ < calm + (narrowed ? kRecoveryFromNarrowing : kRecovery))
            step();
        await_packets(now_ + 1s);
        return took;
    }

    bool narrowed = false;

  private:
    // One direction, by the end that sends in it.
    struct Link {
        unsigned loss = 0, copies = 0, damage = 0; // percentages
        Duration jitter{};
        size_t mtu = 1500;
    };

    uint64_t draw(uint64_t below) { return engine_() % below; }
    bool chance(unsigned percent) { return percent != 0 && draw(100) < percent; }
    Duration up_to(Duration most) { return Duration(draw(most.count() + 1)); }
    template <class T>
    T pick(std::initializer_list<T> choices) {
        return choices.begin()[draw(choices.size())];
    }
    template <class... Words>
    void trace(const Words&... words) const {
        if (options_.trace)
            ((std::cout << to_seconds(now_ - kStart)) << ... << words) << '\n';
    }

    void set_up() {
        delay_ = pick({1ms, 10ms, 40ms});
        behind_nat_ = chance(50);
        const bool guarded = chance(25); // then a rekey can take two seconds, at the lowest rate
        for (const int own : {0, 1}) {
            End& end = ends_[own];
            end.settings.peer = KeyPair(ends_[1 - own].private_key).public_key();
            if (own == 0 || !behind_nat_)
                end.settings.endpoint = Endpoint{addresses_[1 - own], kPort};
            end.settings.rekey_after = pick({guarded ? 8s : 2s, 120s, 120s});
            end.settings.options = guarded && chance(60) ? kOptionWantsReserve : 0;
            end.controller = pick({"", "delay", "delay", "loss"});
            end.goal = Rate(pick({300'000, 1'000'000}));
            end.settings.lowest_rate = end.controller.empty() ? end.goal : kDefaultMinRate;
            if (options_.hybrid) {
                end.settings.kem = chance(90) ? &test::kStandInKem : nullptr;
                end.settings.packet_size = pick({1400, 1400, 576, 256});
                trace(" end ", own, ": cells of ", end.settings.packet_size,
                      end.settings.kem ? ", KEM" : "");
            }
            trace(" end ", own, ": ", end.goal.bps(), " bit/s, ", end.controller, ", options ",
                  end.settings.options, ", rekeys after ", end.settings.rekey_after / 1s, " s");
            at(now_ + up_to(pick({20ms, 20ms, 600ms})), [&end, this] { end.start(now_); });
        }
        ends_[0].expects_hybrid = ends_[1].expects_hybrid =
            ends_[0].settings.kem && ends_[1].settings.kem;
        trace(" delay ", delay_ / 1ms, " ms", behind_nat_ ? ", NAT" : "");
    }

    void at(Time time, const std::function<void()>& fault) {
        ++faults_pending_;
        agenda_.emplace(time, [this, fault] {
            fault();
            --faults_pending_;
        });
    }

    // What it has sent meanwhile may be on its way for `tail` longer, which is part of the fault.
    template <class T>
    void for_a_while(T Link::*field, T value, const char* name, Duration tail = 0s) {
        const uint64_t ways = 1 + draw(3);
        const Time end = now_ + up_to(pick({100ms, 2500ms}));
        trace(" ", name, " in ways ", ways, " until ", to_seconds(end - kStart));
        for (const int way : {0, 1})
            if (ways >> way & 1) {
                links_[way].*field = value;
                at(end, [=] { links_[way].*field = T(); });
                at(end + tail, [] {});
            }
    }

    void inflict() {
        const size_t which = draw(2);
        End& end = ends_[which];
        const Duration jitter = pick({5ms, 30ms, 300ms});
        switch (draw(12)) {
        case 0:
            return for_a_while(&Link::loss, pick({10U, 50U}), "loss");
        case 1:
            return for_a_while(&Link::loss, 100U, "outage");
        case 2:
            return for_a_while(&Link::copies, 30U, "duplication", 300ms);
        case 3:
            return for_a_while(&Link::damage, 25U, "damage");
        case 4:
        case 5:
            return for_a_while(&Link::jitter, jitter, "reordering", jitter);
        case 6:
            return upset_nat();
        case 7:
            trace(" narrowing in way ", which);
            narrowed = true;
            links_[which].mtu = pick({1380, 1280, 600});
            return;
        case 8:
            trace(" end ", which, " stops");
            end.stop();
            return at(now_ + up_to(pick({10ms, 2000ms})), [&end, this] { end.start(now_); });
        case 9:
            return swap(which);
        default:
            trace(" end ", which, " rekeys");
            return end.runs() ? end.rekey() : void();
        }
    }

    void swap(size_t which) {
        End& end = ends_[which];
        const bool keeps_keys = chance(70);
        trace(" end ", which, " swaps", keeps_keys ? "" : ", and loses its keys");
        end.goal = Rate(pick({300'000, 1'000'000}));
        end.settings.lowest_rate = end.controller.empty() ? end.goal : kDefaultMinRate;
        if (end.runs())
            end.swap(keeps_keys);
    }

    void upset_nat() {
        if (!behind_nat_)
            return;
        if (chance(50)) {
            trace(" the NAT's entries break");
            for (const auto& entry : nat_)
                broken_.insert(entry.first);
            return;
        }
        trace(" the NAT rebinds");
        nat_.clear();
        broken_.clear();
        if (chance(50)) { // as on another network
            ++addresses_[0].bytes[15];
            if (ends_[0].runs())
                ends_[0].note_new_address(now_);
        }
    }

    void send(size_t which, Sent sent) {
        Endpoint from{addresses_[which], ends_[which].ports[sent.to.local]};
        trace(" ", which, is_message(sent.bytes) ? " type " : " SPI ",
              is_message(sent.bytes) ? sent.bytes[4] : load32(sent.bytes.data()), " size ",
              sent.bytes.size() + sent.to.overhead(), " port ", from.port, " to ", sent.to.text());
        if (which == 0 && behind_nat_) {
            if (broken_.count(from.port))
                return;
            from.port = nat_.try_emplace(from.port, ++next_outer_port_).first->second;
        }
        const Link& link = links_[which];
        if (sent.bytes.size() + sent.to.overhead() > link.mtu || chance(link.loss))
            return;
        if (chance(link.damage))
            sent.bytes[draw(sent.bytes.size())] ^= 1 + draw(255);
        const Time arrival = sent.time + delay_ + up_to(link.jitter);
        const auto arrive = [=] { deliver(1 - which, from, sent); };
        if (chance(link.copies))
            agenda_.emplace(arrival + up_to(300ms), arrive);
        agenda_.emplace(arrival, arrive);
    }

    void deliver(size_t which, Endpoint from, const Sent& sent) {
        uint16_t port = sent.to.port;
        if (which == 0 && behind_nat_) {
            const auto entry = std::find_if(nat_.begin(), nat_.end(),
                                            [=](const auto& each) { return each.second == port; });
            port = entry == nat_.end() || broken_.count(entry->first) ? 0 : entry->first;
        }
        const auto& open = ends_[which].ports;
        from.local = std::find(open.begin(), open.end(), port) - open.begin();
        if (sent.to.address == addresses_[which] && port != 0 && from.local < open.size())
            ends_[which].receive(sent.bytes, from, now_);
    }

    void step() {
        const size_t which = ends_[1].deadline() < ends_[0].deadline();
        const Time due = ends_[which].deadline();
        if (!agenda_.empty() && agenda_.begin()->first <= due) {
            now_ = std::max(now_, agenda_.begin()->first);
            agenda_.extract(agenda_.begin()).mapped()();
        } else if (std::optional<Sent> sent =
                       ends_[which].handle_time(now_ = std::max(now_, due))) {
            send(which, std::move(*sent));
        }
    }

    void await_packets(Time limit) {
        const std::array<uint32_t, 2> made{ends_[0].packets_made, ends_[1].packets_made};
        while (ends_[1].last_delivered < made[0] || ends_[0].last_delivered < made[1]) {
            require(now_ <= limit, "packets pass both ways soon after the last fault");
            step();
        }
    }

    static constexpr Time kStart = Time(1000s);

    Options options_;
    Engine engine_;
    std::array<End, 2> ends_; // the first calls, and may be behind the NAT
    std::array<Address, 2> addresses_{*Address::parse("192.0.2.1"),
                                      *Address::parse("198.51.100.2")};
    std::array<Link, 2> links_;
    Duration delay_{};
    bool behind_nat_ = false;
    std::map<uint16_t, uint16_t> nat_; // from inner ports to outer ones
    std::set<uint16_t> broken_;        // inner ports that nothing passes through
    uint16_t next_outer_port_ = 50000;

    Time now_ = kStart;
    std::multimap<Time, std::function<void()>> agenda_;
    unsigned faults_pending_ = 0;
};

} // namespace surelink::simulation
