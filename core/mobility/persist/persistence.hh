// All TCP connections to one peer, kept through its outages.
#pragma once

#include "core/mobility/persist/connection.hh"

#include <memory>
#include <set>
#include <unordered_map>

namespace surelink::tcp {

struct PersistSettings {
    Duration limit = 1h; // of an outage
    size_t flows = 16384;
    size_t buffer = 0; // bytes
    bool by_rtt = true;
};

class Persistence : private Output {
  public:
    explicit Persistence(uint64_t seed) : places_(0, ip::FlowHasher{seed}) {}

    // Call it before anything else, and perhaps again.
    void configure(const PersistSettings& settings, Output& output);

    // These take packets that have passed ip::trim, and return whether they should go on.
    bool handle_local(ByteView packet, Time now) { return handle(packet, true, now); }
    bool handle_remote(ByteView packet, Time now) { return handle(packet, false, now); }

    void handle_tunnel(bool up, Time now);

    // The tunnel's round trip on a network that it has just joined.
    void handle_network(Duration rtt);

    // Takes one over from an earlier process, if there is room or it may be owed data.
    void restore(const Summary& summary, std::optional<std::vector<Held>> segments, Time now);
    const std::vector<std::unique_ptr<Connection>>& connections() const { return connections_; }

    // Each call does a bounded piece of work, so that the flows cannot hold up a slot.
    void handle_time(Time now);
    Time deadline() const;

    bool up() const { return up_; }
    bool expired() const { return expired_; }
    const Pool& pool() const { return pool_; }
    size_t flows() const { return places_.size(); }
    size_t held() const { return held_; }
    uint64_t untracked() const { return untracked_; }
    uint64_t outages() const { return outages_; }

  private:
    void to_lan(ByteView packet) override { output_->to_lan(packet); }
    void to_tunnel(ByteView packet) override { output_->to_tunnel(packet); }

    bool handle(ByteView packet, bool local, Time now);
    std::optional<size_t> find_place(const ip::Flow& flow, const Segment& segment, Time now);
    size_t add(const ip::Flow& flow);
    template <class Act>
    void with(size_t place, Time now, const Act& act);
    void remove(size_t place);

    PersistSettings settings_;
    Output* output_ = nullptr;
    Pool pool_; // before the connections, which use it to the last

    std::vector<std::unique_ptr<Connection>> connections_; // null where free
    std::vector<size_t> free_;
    std::unordered_map<ip::Flow, size_t, ip::FlowHasher> places_;
    std::set<std::pair<Time, size_t>> deadlines_;
    size_t next_to_tell_ = 0; // of a change of the tunnel's state
    size_t next_to_evict_ = 0;
    Time rest_until_;

    bool up_ = true, expired_ = false;
    Time expiry_ = kNever;
    std::deque<Duration> networks_;
    bool promising_ = true; // by their round trips
    size_t held_ = 0;
    uint64_t untracked_ = 0, outages_ = 0;
};

} // namespace surelink::tcp
