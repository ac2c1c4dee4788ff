// Tunnels and a CUBIC flow that share one link, packet by packet in virtual time.
#pragma once

#include "core/congestion/estimators.hh"
#include "core/congestion/feedback.hh"
#include "core/shaping/schedule.hh"
#include "test/core/support.hh"

#include <list>
#include <queue>
#include <set>

namespace surelink::test {

constexpr size_t kCell = 1460;

inline Rate mbps(double value) {
    return Rate(static_cast<uint64_t>(value * 1e6));
}

class Events {
  public:
    void at(Time time, std::function<void()> action) {
        queue_.push({time, order_++, std::move(action)});
    }
    void run(Duration duration) {
        const Time end = now + duration;
        while (!queue_.empty() && queue_.top().time < end) {
            const Event event = queue_.top();
            queue_.pop();
            now = event.time;
            event.action();
        }
        now = end;
    }

    Time now = kStart;

  private:
    struct Event {
        Time time;
        uint64_t order;
        std::function<void()> action;
        bool operator<(const Event& other) const {
            return std::tie(time, order) > std::tie(other.time, other.order);
        }
    };
    std::priority_queue<Event> queue_;
    uint64_t order_ = 0;
};

// One direction. Everything may be changed while it runs.
struct Link {
    Events& events;
    Rate rate = mbps(10);
    size_t queue = 20; // packets; zero makes it a policer, which allows a burst of 10 ms
    Duration delay = 1ms, jitter = 300us;
    Duration wander{}; // a further delay up to this, drawn anew every 10 ms
    bool reorders = false;
    double loss = 0, burst = 1; // the mean length of a run of losses
    Duration mark_above = Duration::max();

    explicit Link(Events& e, unsigned seed) : events(e), random_(seed) {}

    void send(const std::function<void(bool marked)>& deliver) {
        const Time now = events.now;
        const Duration service = rate.time_for(kCell);
        while (!leaving_.empty() && leaving_.front() <= now)
            leaving_.pop_front();
        const double draw = std::uniform_real_distribution<>()(random_);
        losing_ =
            burst <= 1 ? draw < loss : draw < (losing_ ? 1 - 1 / burst : loss / burst / (1 - loss));
        if (wander > 0s && now >= redraw_) {
            extra_ = wander * between(random_, 0, 1000) / 1000;
            redraw_ = now + 10ms;
        }
        if (losing_ || (queue ? leaving_.size() >= queue : free_at_ - now > 10ms))
            return;
        free_at_ = std::max(free_at_, now) + service;
        leaving_.push_back(free_at_);
        const Duration noise = jitter * between(random_, 0, 1000) / 1000 + extra_;
        last_arrival_ =
            std::max(reorders ? now : last_arrival_, (queue ? free_at_ : now) + delay + noise);
        events.at(last_arrival_,
                  [deliver, marked = free_at_ - now > mark_above] { deliver(marked); });
    }

  private:
    std::mt19937 random_;
    std::deque<Time> leaving_;
    Time free_at_, last_arrival_, redraw_;
    Duration extra_{};
    bool losing_ = false;
};

struct Meter {
    uint64_t sent = 0, received = 0;
    Duration delay{};
    Time since = kStart;

    double rate(Time now) const {
        return static_cast<double>(received * kCell * 8) / to_seconds(now - since) / 1e6;
    }
    double loss() const { return 1 - static_cast<double>(received) / static_cast<double>(sent); }
    Duration mean_delay() const { return delay / received; }
};

// One end of a tunnel.
struct Gateway {
    static constexpr Duration kLead = 2ms, kGuard = 500us;

    Gateway(Link& out, const char* controller, Rate goal, unsigned seed)
        : link(out), limits{std::min(goal, Rate(204'000)), goal, kCell},
          feedback(seed * 0x9e3779b97f4a7c15),
          schedule(goal, 1ms, out.events.now + kLead + seed * 137us), random(seed) {
        if (controllers().count(controller))
            feedback.set_controller(controllers().at(controller));
        fill_slot();
    }

    // Its own clock, which may be wrong and may drift.
    Time local(Time time) const {
        return time + offset + from_seconds(to_seconds(time - kStart) * drift);
    }

    void fill_slot() {
        Events& events = link.events;
        const Time departure = schedule.next_slot(),
                   wake = departure + late_by + between(random, 0, 200) * 1us;
        while (schedule.next_slot() == departure) {
            schedule.set_rate(
                feedback.poll_rate(local(departure), local(departure - kLead - kGuard), limits));
            schedule.spend(kCell);
            std::array<uint8_t, Shim::kSize> bytes{};
            feedback.next_shim(local(departure)).write(bytes.data());
            events.at(wake,
                      [this, bytes, departure] { transmit(Shim::read(bytes.data()), departure); });
        }
        if (late_by > 0s)
            feedback.note_stall(local(departure), late_by);
        feedback.advance_to(local(schedule.next_slot() - kLead - kGuard));
        events.at(schedule.next_slot() - kLead, [this] { fill_slot(); });
    }

    void transmit(const Shim& shim, Time departure) {
        link.send([this, shim, departure, counted = departure >= meter.since](bool marked) {
            const Time now = link.events.now;
            meter.received += counted && departure >= meter.since;
            meter.delay += now - departure;
            if (peer->overflowing)
                return void(peer->has_overflowed = true);
            peer->overflows += std::exchange(peer->has_overflowed, false);
            link.events.at(now + peer->busy_for, [=] {
                peer->feedback.handle_arrival({shim, peer->local(now), marked, peer->overflows});
            });
        });
        ++meter.sent;
    }

    double rate() const { return static_cast<double>(schedule.rate().bps()) / 1e6; }

    Link& link;
    RateLimits limits;
    Feedback feedback;
    Schedule schedule;
    std::mt19937 random;
    Gateway* peer = nullptr;
    Duration offset{}, busy_for{};
    Duration late_by{}; // its sender thread
    double drift = 0;
    bool overflowing = false, has_overflowed = false; // its socket
    uint8_t overflows = 0;
    Meter meter;
};

// A bulk TCP flow with slow start, CUBIC and selective acknowledgements, which are never lost.
struct Tcp {
    explicit Tcp(Link& out) : link(out) { send(); }

    void send() {
        while (static_cast<double>(next - acked) < window)
            link.send([this, number = next++, sent = link.events.now](bool) {
                ++meter.received;
                link.events.at(link.events.now + link.delay, [=] { on_ack(number, sent); });
            });
        link.events.at(link.events.now + 1s, [this, before = acked] {
            if (acked == before && acked != next) {
                acked = next;
                window = 2;
                send();
            }
        });
    }

    void on_ack(uint64_t number, Time sent) {
        const double now = to_seconds(link.events.now - kStart),
                     rtt = to_seconds(link.events.now - sent);
        if (number > acked && number >= recovered) {
            if (!cubic)
                cubic.emplace(window / 2, now);
            cubic->on_loss(now);
            recovered = next;
        }
        acked = std::max(acked, number + 1);
        window = cubic ? cubic->size(now, rtt, window + 0.5) : window + 1;
        send();
    }

    Link& link;
    std::optional<CubicWindow> cubic;
    double window = 10;
    uint64_t next = 0, acked = 0, recovered = 0;
    Meter meter;
};

struct Bottleneck : Events {
    Link out, back;
    std::list<Gateway> gateways;
    std::optional<Tcp> tcp;
    unsigned seed;

    explicit Bottleneck(Duration rtt = 2ms, unsigned s = 1)
        : out(*this, s), back(*this, s + 1000), seed(s) {
        out.delay = back.delay = rtt / 2;
    }

    // Returns the end that sends over `out`.
    Gateway& tunnel(double goal, double return_goal, const char* controller = "delay") {
        Gateway& near = gateways.emplace_back(out, controller, mbps(goal), ++seed);
        Gateway& far = gateways.emplace_back(back, controller, mbps(return_goal), ++seed);
        near.peer = &far;
        far.peer = &near;
        return near;
    }

    void measure(Duration duration) {
        for (Gateway& gateway : gateways)
            gateway.meter = {0, 0, {}, now};
        if (tcp)
            tcp->meter = {0, 0, {}, now};
        run(duration);
    }
};

} // namespace surelink::test
