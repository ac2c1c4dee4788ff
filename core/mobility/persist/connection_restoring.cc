// A Connection that an earlier process has left.
//
// If its segments are lost, the stream has a hole that neither host can fill. A host takes a reset
// only at the very number that it expects, which may have moved on since the summary was made. So
// each is sent an old segment, and its answer gives the number.
#include "core/mobility/persist/connection.hh"

namespace surelink::tcp {
namespace {

constexpr Duration kProvokeEvery = 1s;
constexpr unsigned kMaxProvocations = 600; // while the tunnel is up

} // namespace

Summary Connection::summary() const {
    return {flow_,    local_,    remote_,   plain_, gone_, zero_window_,
            unheard_, reset_at_, promised_, echo_,  rtt_,  window_};
}

void Connection::restore(const Summary& summary, std::optional<std::vector<Held>> segments,
                         Time now) {
    local_ = summary.local;
    remote_ = summary.remote;
    plain_ = summary.plain;
    gone_ = summary.gone;
    zero_window_ = summary.zero_window;
    unheard_ = summary.unheard;
    reset_at_ = summary.reset_at;
    promised_ = summary.promised;
    echo_ = summary.echo;
    rtt_ = summary.rtt;
    window_ = summary.window;
    last_active_ = now;
    up_ = false; // so that it resumes once it is told otherwise
    doomed_ = !segments;
    if (doomed_) {
        closed_ = !owes(); // the hosts can go on by themselves
        pool_.resets += owes();
        deadline_ = now;
        return;
    }
    for (Held& held : *segments) {
        largest_ = std::max(largest_, held.data.size());
        held_.push_back(std::move(held));
    }
    schedule();
}

bool Connection::refuse(const Segment& segment, bool local) {
    if (segment.has(kAck) && !segment.has(kRst)) {
        const Header reset{segment.ack, 0, kRst, 0, {}};
        local ? output_.to_lan(make(reversed(flow_), reset))
              : output_.to_tunnel(make(flow_, reset));
    }
    // A reset may get lost in the tunnel, so the far host is done only when it answers with its own.
    local_refused_ |= local;
    remote_refused_ |= !local && segment.has(kRst);
    closed_ = local_refused_ && remote_refused_;
    return false;
}

void Connection::provoke(Time now) {
    if (!local_refused_)
        output_.to_lan(make(reversed(flow_), {local_.ack - 1, remote_.ack, kAck, 0, {}}));
    if (up_ && !remote_refused_)
        output_.to_tunnel(make(flow_, {remote_.ack - 1, local_.ack, kAck, 0, {}}));
    closed_ = up_ && ++timeouts_ == kMaxProvocations;
    deadline_ = up_ || !local_refused_ ? now + kProvokeEvery : kNever;
}

} // namespace surelink::tcp
