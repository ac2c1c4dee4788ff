#include "core/congestion/feedback.hh"

#include <algorithm>

namespace surelink {
namespace {

using Count = Wrapping<24>;

constexpr size_t kMaxWaiting = 16384;    // cells; those of a stall of 60 ms at 3 Gbit/s
constexpr size_t kMaxDepartures = 65536; // slots not yet reported on; 3 s of the shortest
constexpr int32_t kMaxReordering = 8192; // cells; anything further back is a restarted peer
constexpr Duration kLeastTimeout = 500ms;
constexpr Duration kForgetPeerAfter = 1s;
constexpr Duration kLongestDip = 1s; // below the goal, such as a probe, that is not congestion

Duration longest_lately(Duration longest, Duration gap) {
    return std::max(std::min<Duration>(gap, 2s), longest - gap / 4);
}

} // namespace

// Not inline, so that a controller in another package finds this very map.
std::map<std::string, ControllerFactory>& controllers() {
    static std::map<std::string, ControllerFactory> by_name;
    return by_name;
}

Feedback::Feedback(uint64_t seed) : next_sequence_((seed & Count::kMask) + Count::kMask) {
    report_.received = seed >> 24;
}

void Feedback::set_controller(ControllerFactory factory) {
    factory_ = std::move(factory);
    start_over();
}

void Feedback::handle_arrival(const Arrival& arrival) {
    if (waiting_.empty() && arrival.time < safe_before_) {
        apply(arrival);
    } else if (waiting_.size() < kMaxWaiting) {
        waiting_.push_back(arrival);
    } else {
        waiting_.back().overflows = socket_overflows_ + 128; // our own loss, not the WAN's
    }
}

void Feedback::advance_to(Time cutoff) {
    safe_before_ = std::max(safe_before_, cutoff);
    for (; !waiting_.empty() && waiting_.front().time < safe_before_; waiting_.pop_front())
        apply(waiting_.front());
}

void Feedback::apply(const Arrival& arrival) {
    if (note_cell(arrival) && arrival.shim.reporting)
        use_report(arrival.shim, arrival.time);
}

// Returns whether the cell is the newest so far.
bool Feedback::note_cell(const Arrival& arrival) {
    ++report_.received;
    report_.marked += arrival.marked;
    overflowed_ |= std::exchange(socket_overflows_, arrival.overflows) != arrival.overflows;

    const int32_t ahead = Count::difference(arrival.shim.sequence, report_.newest);
    const Duration gap = arrival.time - newest_arrival_;
    const bool afresh = !report_.reporting || ahead < -kMaxReordering || gap > kForgetPeerAfter;
    if (ahead <= 0 && !afresh)
        return false;
    const uint32_t delay = wrapped_microseconds(arrival.time) - arrival.shim.time;
    if (std::exchange(delay_reported_, false) || afresh ||
        Count::difference(delay, report_.delay) < 0)
        report_.delay = delay;
    if (report_.reporting)
        peer_gap_ = longest_lately(peer_gap_, gap);
    report_.reporting = true;
    report_.newest = arrival.shim.sequence;
    newest_arrival_ = arrival.time;
    return true;
}

void Feedback::use_report(const Shim& shim, Time arrival) {
    const uint64_t newest = next_sequence_ + Count::difference(shim.newest, next_sequence_);
    const auto left = newest > newest_reported_ ? departure_of(newest) : std::nullopt;
    if (!left)
        return; // also a peer that hears nothing new repeats its last report
    const uint64_t before = std::exchange(newest_reported_, newest);
    while (departures_.size() > 1 && departures_[1].first <= newest)
        departures_.pop_front();

    Sample sample;
    sample.now = arrival;
    sample.sent_at = left->time;
    sample.rtt = std::max<Duration>(arrival - left->time - shim.hold * Shim::kHoldUnit, 1us);
    if (statistics_.rtt)
        sample.rtt = std::clamp(*statistics_.rtt, sample.rtt - left->stalled, sample.rtt);
    statistics_.rtt = statistics_.rtt ? (7 * *statistics_.rtt + sample.rtt) / 8 : sample.rtt;
    const double age = to_seconds(arrival - statistics_.last_report.value_or(arrival));
    good_ = std::max(rate_, good_ * std::max(0.0, 1 - age));
    statistics_.last_report = arrival;
    restarted_.reset();

    const std::optional<Baseline> last = std::exchange(baseline_, Baseline{shim, 0s});
    if (!last)
        return void(trusted_delay_ = 0s);
    sample.sent = newest - before;
    sample.in_flight = next_sequence_ - 1 - newest;
    const int32_t received = Count::difference(shim.received, last->shim.received);
    if (received <= 0 || received > int64_t{sample.sent} + kMaxReordering)
        return start_over(); // the peer has restarted, and so may its clock
    sample.lost = static_cast<int32_t>(sample.sent) - received;
    sample.marked = limits_.ecn ? static_cast<uint16_t>(shim.marked - last->shim.marked) : 0;
    sample.arrival_span = Wrapping<32>::difference(shim.time, last->shim.time) * 1us -
                          (shim.hold - last->shim.hold) * Shim::kHoldUnit;
    sample.delay = baseline_->delay =
        last->delay + Count::difference(shim.delay, last->shim.delay) * 1us;
    trusted_delay_ = sample.delay =
        std::clamp(trusted_delay_, sample.delay - left->stalled, sample.delay);

    if (shim.overflows != last->shim.overflows)
        return; // neither loss nor the lack of it is known, so the rate must stay as it is
    statistics_.reported += sample.sent;
    statistics_.lost += sample.lost;
    statistics_.marked += sample.marked;
    if (!controller_ || limits_.packet_size == 0)
        return;
    measure_at_minimum(sample);
    if (rate_ < static_cast<double>(limits_.goal.bps()) && (sample.lost > 0 || sample.marked > 0)) {
        proved_ = 0;
        last_at_goal_ = {};
    }
    // A rate that has been decided on counts as in force, though no cell has left at it yet.
    const auto min = static_cast<double>(limits_.min.bps()),
               goal = static_cast<double>(limits_.goal.bps());
    const double current = std::clamp(wanted_, min, goal);
    const double rate =
        controller_->on_sample(sample, {current, current == rate_ ? rate_since_ : kNever, min, goal,
                                        8.0 * static_cast<double>(limits_.packet_size)});
    wanted_ = rate > min ? std::min(rate, goal) : min;
}

void Feedback::measure_at_minimum(const Sample& sample) {
    const auto min = static_cast<double>(limits_.min.bps());
    if (rate_ > min || sample.sent_at < rate_since_) {
        at_minimum_ = {};
        statistics_.carried = rate_ > 2 * min ? std::nullopt : statistics_.carried;
        return;
    }
    at_minimum_.sent += sample.sent;
    at_minimum_.lost += sample.lost;
    at_minimum_.arrival_span += sample.arrival_span;
    if (at_minimum_.arrival_span < 5s)
        return;
    const double carried = 8.0 * static_cast<double>(limits_.packet_size) *
                           (double(at_minimum_.sent) - at_minimum_.lost) /
                           to_seconds(at_minimum_.arrival_span);
    // Under a reserve, up to a quarter of the turns are not cells; those lose nothing and queue nothing.
    const bool hindered = at_minimum_.lost * 10 > int64_t{at_minimum_.sent} || sample.rtt > 2s;
    statistics_.carried = hindered && carried < 0.9 * min
                              ? std::optional(Rate(static_cast<uint64_t>(std::max(carried, 1.0))))
                              : std::nullopt;
    at_minimum_ = {};
}

std::optional<Feedback::Departure> Feedback::departure_of(uint64_t sequence) const {
    const auto after = std::upper_bound(departures_.begin(), departures_.end(), sequence,
                                        [](uint64_t s, const Departure& d) { return s < d.first; });
    if (after == departures_.begin() || sequence >= next_sequence_)
        return std::nullopt;
    return *std::prev(after);
}

void Feedback::note_stall(Time since, Duration length) {
    for (size_t end = departures_.size(); end != 0 && departures_[end - 1].time >= since; --end)
        departures_[end - 1].stalled += length;
}

void Feedback::start_over() {
    baseline_.reset();
    controller_ = factory_ ? factory_() : nullptr;
    wanted_ = proved_ = 0;
}

void Feedback::restart(Time departure) {
    start_over();
    wanted_ = good_ / 2;
    newest_reported_ = next_sequence_ - 1; // what was lost on the old way says nothing of this one
    if (statistics_.rtt)
        restarted_ = departure;
}

// What the path carried before a low goal is stale, so the rate resumes at half of it.
void Feedback::follow_goal(double goal, Time departure) {
    const auto old_goal = static_cast<double>(limits_.goal.bps());
    if (rate_ == old_goal)
        last_at_goal_ = departure;
    const bool held_down = departure - last_at_goal_ <= kLongestDip;
    if (goal == old_goal || !controller_ || !baseline_)
        return;
    proved_ = held_down ? std::max(proved_, old_goal) : rate_;
    if (goal > old_goal && held_down) {
        wanted_ = std::max(old_goal, proved_ / 2);
        controller_->on_more_room();
    }
}

Duration Feedback::timeout() const {
    const Duration own_gap =
        std::max(own_gap_, Rate(static_cast<uint64_t>(rate_)).time_for(limits_.packet_size));
    const Duration peer_gap = std::max(peer_gap_, limits_.peer_gap);
    return std::max(kLeastTimeout, 2 * *statistics_.rtt + 4 * (own_gap + peer_gap));
}

Rate Feedback::poll_rate(Time departure, Time cutoff, const RateLimits& limits) {
    advance_to(cutoff);
    follow_goal(static_cast<double>(limits.goal.bps()), departure);
    limits_ = limits;
    limits_.min = std::min(limits.min, limits.goal);
    if (baseline_ && rate_ != 0 && cutoff - *statistics_.last_report > timeout()) {
        ++statistics_.outages;
        start_over();
    }
    if (restarted_ && rate_ != 0 && cutoff - *restarted_ > timeout()) {
        restarted_.reset();
        start_over();
    }
    const auto goal = static_cast<double>(limits_.goal.bps());
    const double rate =
        controller_ ? std::clamp(wanted_, static_cast<double>(limits_.min.bps()), goal) : goal;
    if (std::exchange(rate_, rate) != rate)
        rate_since_ = departure;
    return Rate(static_cast<uint64_t>(rate));
}

Shim Feedback::next_shim(Time departure) {
    if (departures_.empty() || departures_.back().time != departure) {
        if (!departures_.empty())
            own_gap_ = longest_lately(own_gap_, departure - departures_.back().time);
        if (departures_.size() == kMaxDepartures)
            departures_.pop_front();
        departures_.push_back({next_sequence_, departure});
    }
    report_.overflows +=
        std::exchange(overflowed_, false); // once a report, so that it cannot wrap unseen
    Shim shim = report_;
    shim.sequence = next_sequence_++;
    shim.time = wrapped_microseconds(departure);
    const int64_t hold = std::max(departure - newest_arrival_, Duration::zero()) / Shim::kHoldUnit;
    shim.reporting = report_.reporting && hold <= UINT16_MAX;
    shim.hold = hold;
    delay_reported_ = true;
    return shim;
}

} // namespace surelink
