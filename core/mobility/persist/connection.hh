// One TCP connection between a local host and one beyond the tunnel, as a gateway sees it, and
// what the gateway says in the far host's name while the tunnel is down.
#pragma once

#include "core/mobility/persist/held.hh"

namespace surelink::tcp {

// What one host has last said.
struct Host {
    bool seen = false, acks = false;
    uint32_t next = 0; // after the highest that it has sent
    uint32_t ack = 0;
    uint16_t window = 0;
    std::optional<uint8_t> scale; // as it offered
    bool opened = false;          // its SYN was seen
    std::optional<uint32_t> timestamp, fin;
};

// A connection without its segments, for another process to go on from.
struct Summary {
    ip::Flow flow;
    Host local, remote;
    bool plain, gone, zero_window, unheard;
    std::optional<uint32_t> reset_at, promised;
    uint32_t echo;
    Duration rtt;
    double window;
};

struct Output {
    virtual ~Output() = default;
    virtual void to_lan(ByteView packet) = 0;
    virtual void to_tunnel(ByteView packet) = 0;
    // The connection in that place has acknowledged what the far host lacks; or, with null, no longer.
    virtual void note_debt(size_t /*place*/, const Summary*) {}
};

class Connection {
  public:
    // `flow` is that of the local host's packets.
    Connection(const ip::Flow& flow, Pool& pool, Output& output)
        : flow_(flow), pool_(pool), output_(output) {}
    Connection(const Connection&) = delete;
    Connection& operator=(const Connection&) = delete;

    // These return whether the segment should pass as it is.
    bool handle_local(const Segment& segment, Time now);
    bool handle_remote(const Segment& segment, Time now);

    void handle_tunnel(bool up, Time now); // it may be told the same again
    void handle_time(Time now);
    Time deadline() const { return deadline_; }

    // Tells the local host, and the far one too if the tunnel is up.
    void reset();

    Summary summary() const;
    const HeldSegments* segments() const { return doomed_ ? nullptr : &held_; }
    // For a new one. Without the segments, both hosts have to be reset.
    void restore(const Summary& summary, std::optional<std::vector<Held>> segments, Time now);
    bool owes() const { return promised_ && before(remote_.ack, *promised_); }
    bool is_worth_keeping() const { return established() && (!up_ || owes()); }

    const ip::Flow& flow() const { return flow_; }
    bool closed() const { return closed_; }
    bool held() const { return zero_window_; }
    bool is_stale(Time now) const;
    bool is_replaced_by(const Segment& segment) const; // a new connection on the same ports

  private:
    void note(Host& host, const Segment& segment);
    bool note_reset(const Segment& segment, bool local);
    bool is_believable(const Segment& segment, bool local) const;
    void time_flight(const Segment& segment, Time now);
    bool established() const { return local_.acks && remote_.acks && !signed_; }
    unsigned remote_scale() const { return local_.scale ? remote_.scale.value_or(0) : 0; }

    // Holding.
    void hold(const Segment& segment, Time now);
    size_t share() const;
    bool can_buffer() const;
    void promise(Time now);
    void answer();
    void tell_local(uint16_t window);
    Header local_header(uint32_t sequence) const;

    // Resuming.
    void resume(Time now);
    void handle_progress(uint32_t bytes, Time now);
    void resend(Time now);
    void send(const Held& held);
    void back_off(Time now);
    Duration timeout() const;
    void schedule();

    // Ending one whose promises an earlier process has taken with it.
    bool refuse(const Segment& segment, bool local);
    void provoke(Time now);

    ip::Flow flow_;
    Pool& pool_;
    Output& output_;
    Host local_, remote_;
    bool signed_ = false, plain_ = true, closed_ = false;
    Time last_active_;

    Duration rtt_ = 100ms;
    bool rtt_known_ = false;
    std::optional<std::pair<uint32_t, Time>> timed_; // the end of a segment in flight

    bool up_ = true;
    bool zero_window_ = false;            // the local host has our window, not the far one's
    bool unheard_ = false;                // it has said something that the far one has not got
    std::optional<uint32_t> reset_at_;    // the local host's own, to pass on
    bool gone_ = false;                   // it has reset, after what we promised it
    std::optional<uint32_t> stale_until_; // timestamps up to this one have waited here
    HeldSegments held_{pool_};
    std::optional<uint32_t> promised_; // acknowledged in the far host's name
    uint32_t echo_ = 0;                // the timestamp of the last segment that was

    bool resending_ = false, blocked_ = false; // it waits for an ack, not for the pace
    uint32_t sent_ = 0, highest_sent_ = 0;     // ends of what has been resent
    std::optional<uint32_t> recovering_;       // from a loss, until this is acknowledged
    uint32_t doubled_ = 0;                     // up to here, the far host may get segments twice
    double window_ = 0;                        // bytes
    size_t largest_ = 1;                       // segment
    unsigned timeouts_ = 0, duplicates_ = 0;
    Time next_send_, give_up_at_, deadline_ = kNever;

    bool doomed_ = false, local_refused_ = false, remote_refused_ = false;
};

} // namespace surelink::tcp
