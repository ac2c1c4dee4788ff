// A Connection's watching, and its holding of the local host.
#include "core/mobility/persist/connection.hh"

namespace surelink::tcp {
namespace {

constexpr uint32_t kResetSlack = 1 << 16; // beyond the numbers seen, where a reset may lie
constexpr uint32_t kOldest = 1 << 28;     // bytes before the ack, of a segment that is sent again
constexpr Duration kHalfOpen = 10s, kIdle = 1h; // before a full table may give its place away

} // namespace

bool Connection::is_stale(Time now) const {
    return !owes() && now - last_active_ > (established() ? kIdle : kHalfOpen);
}

bool Connection::is_replaced_by(const Segment& segment) const {
    return segment.has(kSyn) && !segment.has(kAck) && (!owes() || doomed_) &&
           (local_.acks || remote_.acks) && segment.end() != local_.next &&
           segment.end() != remote_.next;
}

void Connection::note(Host& host, const Segment& segment) {
    signed_ |= segment.signed_ && !established();
    plain_ &= !segment.multipath && !segment.has(kUrgent);
    const bool newest = !host.seen || !before(segment.end(), host.next);
    host.next = host.seen ? later(host.next, segment.end()) : segment.end();
    host.seen = true;
    if (segment.has(kSyn)) {
        host.scale = segment.scale;
        host.opened = true;
    }
    if (segment.has(kFin))
        host.fin = segment.end();
    if (const auto& stamps = segment.timestamps)
        host.timestamp = later(host.timestamp.value_or(stamps->value), stamps->value);
    if (!segment.has(kAck) || (host.acks && before(segment.ack, host.ack)))
        return;
    if (newest || !host.acks || segment.ack != host.ack || segment.payload.empty()) {
        // A SYN's window is not scaled, and ours will be taken to be.
        const bool scaled = segment.has(kSyn) && local_.scale && remote_.scale;
        host.window = scaled ? std::max(segment.window >> *host.scale, 1) : segment.window;
    }
    host.ack = segment.ack;
    host.acks = true;
}

// Returns whether the segment should pass.
bool Connection::note_reset(const Segment& segment, bool local) {
    const Host &from = local ? local_ : remote_, &to = local ? remote_ : local_;
    if (established() &&
        (before(segment.sequence, to.ack - 1) || before(from.next + kResetSlack, segment.sequence)))
        return true; // the other host will not believe it either
    // A host that has closed forgets the connection once all is acknowledged, and answers with this.
    if (local && owes()) {
        gone_ = true;
        return false;
    }
    // The far host takes a reset only at the very number that it expects.
    if (local && established() && !up_)
        reset_at_ = remote_.ack;
    closed_ |= !reset_at_;
    return !reset_at_;
}

// What the receiving host would discard must not change what we know, nor get a new checksum.
bool Connection::is_believable(const Segment& segment, bool local) const {
    if (!established())
        return true;
    const Host &from = local ? local_ : remote_, &to = local ? remote_ : local_;
    const unsigned scale = !to.opened || !from.opened ? 14 : from.scale ? to.scale.value_or(0) : 0;
    const uint32_t edge = later(to.ack + (uint32_t{to.window} << scale), from.next) + kResetSlack;
    const bool handled = !up_ || zero_window_ || stale_until_ || owes();
    return !before(edge, segment.sequence) && !before(segment.end(), to.ack - kOldest) &&
           (!handled || segment.checksum_is_right());
}

void Connection::time_flight(const Segment& segment, Time now) {
    if (local_.seen && before(segment.sequence, local_.next))
        timed_.reset(); // sent again, so its ack would be ambiguous
    else if (!timed_ && segment.end() != segment.sequence && up_)
        timed_ = {segment.end(), now};
}

bool Connection::handle_local(const Segment& segment, Time now) {
    last_active_ = now;
    if (doomed_)
        return refuse(segment, true);
    if (segment.has(kRst))
        return note_reset(segment, true);
    if (!is_believable(segment, true))
        return true;
    const bool probe = local_.seen && before(segment.sequence, local_.next);
    const uint32_t acked = local_.ack;
    time_flight(segment, now);
    note(local_, segment);
    if (!established() || segment.has(kSyn))
        return true;
    if (!up_ || can_buffer())
        hold(segment, now);
    const bool occupies = segment.end() != segment.sequence;
    if (up_ && !owes()) {
        closed_ = local_.fin == remote_.ack && remote_.fin == local_.ack;
        return true;
    }

    // What waits for its promise needs no answer before that.
    const bool awaited = !up_ && !probe && !held_.empty() && held_.back().promisable &&
                         held_.back().end() == segment.end();
    if ((occupies || probe) && !awaited)
        answer();
    if (!up_) {
        unheard_ = true;
    } else if (!occupies && !probe) {
        Header header = segment; // its own number is ahead of all that the far host has
        header.sequence = highest_sent_;
        output_.to_tunnel(rewrite(segment, header));
    } else if (local_.ack != acked) {
        output_.to_tunnel(make(flow_, local_header(highest_sent_)));
    }
    schedule();
    return false;
}

bool Connection::handle_remote(const Segment& segment, Time now) {
    last_active_ = now;
    if (doomed_)
        return refuse(segment, false);
    if (segment.has(kRst))
        return note_reset(segment, false);
    if (!is_believable(segment, false) ||
        (established() && segment.has(kAck) && before(local_.next, segment.ack)))
        return true;
    const Host was = remote_;
    note(remote_, segment);
    if (timed_ && remote_.acks && !before(remote_.ack, timed_->first)) {
        rtt_ += (now - timed_->second - rtt_) / (std::exchange(rtt_known_, true) ? 8 : 1);
        timed_.reset();
    }
    if (!established() || segment.has(kSyn))
        return true;
    held_.give_up_before(held_.first_beyond(remote_.ack));
    if (resending_) {
        const bool bare = segment.end() == segment.sequence && !segment.got_twice;
        duplicates_ = remote_.ack != was.ack ? 0 : duplicates_ + bare;
        if (bare || remote_.ack != was.ack)
            handle_progress(remote_.ack - was.ack, now);
    }
    if (gone_ && !owes()) {
        if (local_.fin != remote_.ack)
            output_.to_tunnel(make(flow_, {highest_sent_, 0, kRst, 0, {}}));
        closed_ = true;
        return false;
    }
    closed_ = local_.fin == remote_.ack && remote_.fin == local_.ack;

    Header header = segment;
    // The local host would take the time that its segment waited here for a round trip.
    if (stale_until_ && header.timestamps) {
        if (before(*stale_until_, header.timestamps->echo))
            stale_until_.reset();
        else
            header.timestamps->echo = 0;
    }
    if (owes() || (!up_ && zero_window_)) {
        if (segment.end() == segment.sequence && owes())
            return false;
        header.ack = later(header.ack, promised_.value_or(header.ack));
        header.window = 0;
    } else {
        zero_window_ = false;
        promised_.reset();
        if (!stale_until_)
            return true;
    }
    output_.to_lan(rewrite(segment, header));
    return false;
}

// ---- Holding ----

// Promising needs the window's scale, and a stream that is nothing but its bytes.
bool Connection::can_buffer() const {
    return pool_.buffering && local_.opened && remote_.opened && plain_;
}

size_t Connection::share() const {
    const size_t fair = pool_.capacity / (pool_.holders + held_.empty());
    return std::min(fair, held_.cost() + pool_.capacity - std::min(pool_.used, pool_.capacity));
}

void Connection::hold(const Segment& segment, Time now) {
    const bool fin = segment.has(kFin);
    if (segment.payload.empty() && !fin)
        return;
    // While the tunnel is up, the copies may start anywhere. In an outage, they must be the oldest.
    const bool watching = up_ && !owes();
    if (watching && !held_.empty() && before(held_.back().end(), segment.sequence))
        held_.clear();
    const uint32_t next = !held_.empty() ? held_.back().end()
                          : watching     ? later(segment.sequence, remote_.ack)
                                         : remote_.ack;
    if (before(next, segment.sequence) || !before(next, segment.end()) || !plain_)
        return;
    const ByteView data = segment.payload.from(next - segment.sequence);
    const size_t cost = data.size() + Held::kBookkeeping;
    const bool last_fitted = held_.empty() || held_.back().promisable;
    const bool fits = can_buffer() && last_fitted && held_.cost() + cost <= share();
    // One more is kept though it cannot be promised: sending it is what restarts the host.
    const bool restarts =
        !watching && last_fitted && pool_.used + cost <= pool_.capacity + Pool::kForRestarts;
    if (!(fits || restarts) || !segment.checksum_is_right())
        return;
    largest_ = std::max(largest_, data.size());
    held_.push_back({next, Bytes(data.begin(), data.end()), fin, fits,
                     segment.timestamps.value_or(Timestamps()).value, now});
}

void Connection::handle_tunnel(bool up, Time now) {
    if (std::exchange(up_, up) == up || !established())
        return;
    timed_.reset();
    if (doomed_)
        return provoke(now);
    if (up)
        return resume(now);
    resending_ = false;
    if (!held_.empty() && before(remote_.ack, held_.front().sequence))
        held_.clear();
    if (!owes())
        window_ = local_.next - remote_.ack;
    promise(now);
    if (!zero_window_ && local_.next != remote_.ack)
        answer();
    schedule();
}

// A round trip after each segment came, so that the host's estimate of it stays right.
void Connection::promise(Time now) {
    const uint32_t was = owes() ? *promised_ : remote_.ack;
    const auto first = held_.first_beyond(was);
    const auto beyond = std::partition_point(first, held_.end(), [&](const Held& held) {
        return held.promisable && held.arrival + rtt_ <= now;
    });
    if (beyond == first)
        return;
    const Held& last = *std::prev(beyond);
    echo_ = now - last.arrival < 2 * rtt_ + 1s ? last.timestamp : 0;
    promised_ = last.end();
    pool_.promised_bytes += last.end() - was;
    answer();
}

// The window is what may still be promised, which is nothing without a buffer.
void Connection::answer() {
    size_t room = 0;
    if (!up_ && can_buffer() && (held_.empty() || held_.back().promisable)) {
        const uint32_t acked = owes() ? *promised_ : remote_.ack;
        const size_t free = share() - std::min(share(), held_.cost());
        const size_t segments = free / (largest_ + Held::kBookkeeping);
        room = segments * largest_ + (held_.empty() ? 0 : held_.back().end() - acked);
    }
    zero_window_ = true;
    ++pool_.answers;
    tell_local(std::min<size_t>(room >> remote_scale(), remote_.window));
}

void Connection::tell_local(uint16_t window) {
    if (gone_)
        return;
    Header header{remote_.next, owes() ? *promised_ : remote_.ack, kAck, window, {}};
    // The far host's clock must not seem to run on, or its next segments would look old.
    if (remote_.timestamp && local_.timestamp)
        header.timestamps = {*remote_.timestamp, owes() ? echo_ : *local_.timestamp};
    output_.to_lan(make(reversed(flow_), header));
}

Header Connection::local_header(uint32_t sequence) const {
    Header header{sequence, local_.ack, kAck, local_.window, {}};
    if (remote_.timestamp && local_.timestamp)
        header.timestamps = {*local_.timestamp, 0};
    return header;
}

void Connection::reset() {
    if (established() && !reset_at_) {
        ++pool_.resets;
        output_.to_lan(make(reversed(flow_), {local_.ack, 0, kRst, 0, {}}));
        if (up_)
            output_.to_tunnel(make(flow_, {remote_.ack, 0, kRst, 0, {}}));
    }
    closed_ = true;
}

} // namespace surelink::tcp
