// A Connection after an outage: it restarts the local host, or first delivers what it has promised.
#include "core/mobility/persist/connection.hh"

namespace surelink::tcp {
namespace {

constexpr Duration kLeastTimeout = 200ms, kLongestTimeout = 10s;
constexpr unsigned kRestartTries = 5, kMaxTimeouts = 8;
constexpr unsigned kDuplicatesForLoss = 3;
constexpr int kLeastWindow = 2, kFirstWindow = 10, kBurst = 4; // segments

} // namespace

void Connection::resume(Time now) {
    if (reset_at_) {
        // The far host has all up to one of these.
        for (const uint32_t sequence : {*reset_at_, local_.next})
            output_.to_tunnel(make(flow_, {sequence, 0, kRst, 0, {}}));
        closed_ = true;
        return;
    }
    resending_ = zero_window_ && !held_.empty();
    if (resending_) {
        ++pool_.restarts;
        stale_until_ = local_.timestamp;
        sent_ = highest_sent_ = doubled_ = remote_.ack;
        // Half of what was in flight, since this may be another network.
        window_ = std::max<double>(window_ / 2, kFirstWindow * static_cast<double>(largest_));
        timeouts_ = duplicates_ = 0;
        recovering_.reset();
        next_send_ = now;
        give_up_at_ = now + timeout();
    } else if (unheard_) {
        output_.to_tunnel(make(flow_, local_header(remote_.ack)));
    }
    unheard_ = false;
    if (owes()) {
        if (local_.fin != promised_)
            tell_local(0);
    } else if (std::exchange(zero_window_, false)) {
        tell_local(remote_.window);
    }
    if (resending_)
        resend(now);
    schedule();
}

Duration Connection::timeout() const {
    return std::min(std::max(kLeastTimeout, 3 * rtt_) * (1 << timeouts_),
                    std::max(kLongestTimeout, 3 * rtt_));
}

void Connection::handle_progress(uint32_t bytes, Time now) {
    const auto segment = static_cast<double>(largest_);
    if (bytes != 0) {
        window_ += segment * bytes / window_;
        if (before(highest_sent_, remote_.ack)) // it had these before the outage
            doubled_ = remote_.ack;
        sent_ = later(sent_, remote_.ack);
        highest_sent_ = later(highest_sent_, sent_);
        timeouts_ = 0;
        give_up_at_ = now + timeout();
        resending_ = owes() || (promised_ && !held_.empty()); // otherwise the host runs again
    } else if (remote_.window == 0) {
        timeouts_ = std::min(timeouts_, kRestartTries - 1); // it is there, but has no room
    } else if (duplicates_ == kDuplicatesForLoss && before(doubled_, remote_.ack) &&
               !held_.empty()) {
        window_ = std::max(window_ / 2, kLeastWindow * segment);
        recovering_ = doubled_ = highest_sent_;
        send(held_.front());
    }
    // As in NewReno, an ack that falls short points to the next hole.
    if (recovering_ && !before(remote_.ack, *recovering_))
        recovering_.reset();
    else if (recovering_ && bytes != 0 && resending_ && sent_ != remote_.ack)
        send(held_.front());
    if (resending_)
        resend(now);
    schedule();
}

// Spread over the round trip, and within both windows. The first segment always goes, as a probe.
void Connection::resend(Time now) {
    const double allowed = std::min(window_, double(size_t{remote_.window} << remote_scale()));
    const Duration gap = std::chrono::duration_cast<Duration>(rtt_ * largest_ / window_);
    next_send_ = std::max(next_send_, now - kBurst * gap);
    auto held = held_.first_beyond(sent_);
    for (int burst = 0; burst <= kBurst && held != held_.end(); ++held, ++burst) {
        if (sent_ != remote_.ack && held->end() - remote_.ack > allowed) {
            blocked_ = true;
            return;
        }
        if (now < next_send_)
            break;
        send(*held);
        highest_sent_ = later(highest_sent_, sent_ = held->end());
        next_send_ += gap;
    }
    blocked_ = held == held_.end();
}

void Connection::send(const Held& held) {
    Header header = local_header(held.sequence);
    header.flags |= kPush | (held.fin ? kFin : 0);
    output_.to_tunnel(make(flow_, header, held.data));
    ++pool_.resent;
}

void Connection::back_off(Time now) {
    if (++timeouts_ >= (owes() ? kMaxTimeouts : kRestartTries)) {
        resending_ = false;
        if (!owes())
            return; // the host can go on by itself
        // What has lost the data will probably lose this reset too, so the far host is asked again.
        reset();
        held_.clear();
        doomed_ = local_refused_ = true;
        timeouts_ = 0;
        return provoke(now);
    }
    window_ = std::max(window_ / 2, kLeastWindow * static_cast<double>(largest_));
    sent_ = remote_.ack;
    recovering_.reset();
    doubled_ = highest_sent_;
    give_up_at_ = now + timeout();
}

void Connection::handle_time(Time now) {
    if (doomed_)
        return provoke(now);
    if (!up_)
        promise(now);
    if (resending_ && now >= give_up_at_)
        back_off(now);
    if (resending_)
        resend(now);
    if (!doomed_)
        schedule();
}

void Connection::schedule() {
    deadline_ = !resending_ ? kNever : blocked_ ? give_up_at_ : std::min(give_up_at_, next_send_);
    if (up_ || reset_at_)
        return;
    const auto next = held_.first_beyond(owes() ? *promised_ : remote_.ack);
    if (next != held_.end() && next->promisable)
        deadline_ = next->arrival + rtt_;
}

} // namespace surelink::tcp
