#include "core/mobility/persist/persistence.hh"

namespace surelink::tcp {
namespace {

constexpr int kAtOnce = 16;       // connections
constexpr Duration kRest = 200us; // after that many
constexpr int kEvictionTries = 4;
constexpr size_t kLeastNetworks = 4, kMaxNetworks = 32;

} // namespace

void Persistence::configure(const PersistSettings& settings, Output& output) {
    settings_ = settings;
    output_ = &output;
    places_.reserve(settings.flows); // or a new flow could cause a rehash of all
    connections_.reserve(settings.flows);
    pool_.capacity = settings.buffer;
    pool_.buffering = settings.buffer != 0 && (promising_ || !settings.by_rtt);
}

// Equation 4.5 of MobiVPN: buffer where the next network will probably be no slower than this one.
void Persistence::handle_network(Duration rtt) {
    const auto no_slower = [rtt](Duration other) { return other <= rtt + rtt / 10 + 1ms; };
    const size_t count = std::count_if(networks_.begin(), networks_.end(), no_slower);
    promising_ = networks_.size() < kLeastNetworks || 2 * count >= networks_.size();
    if (networks_.size() == kMaxNetworks)
        networks_.pop_front();
    networks_.push_back(rtt);
    configure(settings_, *output_);
}

template <class Act>
void Persistence::with(size_t place, Time now, const Act& act) {
    Connection& connection = *connections_[place];
    const Time deadline = connection.deadline();
    const bool owed = connection.owes();
    held_ -= connection.held();
    connection.handle_tunnel(up_, now);
    if (!connection.closed())
        expired_ ? connection.reset() : act(connection);
    held_ += connection.held();
    if (connection.deadline() != deadline) {
        deadlines_.erase({deadline, place});
        if (connection.deadline() != kNever)
            deadlines_.emplace(connection.deadline(), place);
    }
    if (connection.owes() != owed) {
        const Summary summary = connection.summary();
        output_->note_debt(place, owed ? nullptr : &summary);
    }
    if (connection.closed())
        remove(place);
}

void Persistence::remove(size_t place) {
    const std::unique_ptr<Connection> connection = std::move(connections_[place]);
    held_ -= connection->held();
    if (connection->owes())
        output_->note_debt(place, nullptr);
    deadlines_.erase({connection->deadline(), place});
    places_.erase(connection->flow());
    free_.push_back(place);
}

bool Persistence::handle(ByteView packet, bool local, Time now) {
    const std::optional<Segment> segment = Segment::read(packet);
    if (!segment)
        return true;
    const ip::Flow flow = ip::flow_of(packet);
    bool passes = true;
    if (const auto place = find_place(local ? flow : reversed(flow), *segment, now))
        with(*place, now, [&](Connection& connection) {
            passes = local ? connection.handle_local(*segment, now)
                           : connection.handle_remote(*segment, now);
        });
    pool_.free_some();
    return passes;
}

std::optional<size_t> Persistence::find_place(const ip::Flow& flow, const Segment& segment,
                                              Time now) {
    if (const auto found = places_.find(flow); found != places_.end()) {
        if (!connections_[found->second]->is_replaced_by(segment))
            return found->second;
        remove(found->second);
    }
    if (!up_ || segment.has(kRst))
        return std::nullopt;
    for (int i = 0; i < kEvictionTries && !connections_.empty(); ++i) {
        const size_t place = next_to_evict_++ % connections_.size();
        if (places_.size() >= settings_.flows && connections_[place] &&
            connections_[place]->is_stale(now))
            remove(place);
    }
    if (places_.size() >= settings_.flows) {
        ++untracked_;
        return std::nullopt;
    }
    return add(flow);
}

void Persistence::restore(const Summary& summary, std::optional<std::vector<Held>> segments,
                          Time now) {
    if ((places_.size() >= settings_.flows && !summary.promised) || places_.count(summary.flow))
        return;
    const size_t place = add(summary.flow);
    Connection& connection = *connections_[place];
    connection.restore(summary, std::move(segments), now);
    held_ += connection.held();
    if (connection.deadline() != kNever)
        deadlines_.emplace(connection.deadline(), place);
    if (connection.owes())
        output_->note_debt(place, &summary);
    next_to_tell_ = 0;
}

size_t Persistence::add(const ip::Flow& flow) {
    if (free_.empty()) {
        free_.push_back(connections_.size());
        next_to_tell_ += next_to_tell_ == connections_.size();
        connections_.emplace_back();
    }
    const size_t place = places_[flow] = free_.back();
    free_.pop_back();
    connections_[place] = std::make_unique<Connection>(flow, pool_, static_cast<Output&>(*this));
    return place;
}

void Persistence::handle_tunnel(bool up, Time now) {
    if (std::exchange(up_, up) == up)
        return;
    outages_ += !up;
    expiry_ = up ? kNever : now + settings_.limit;
    expired_ = false;
    next_to_tell_ = 0;
    rest_until_ = now;
}

void Persistence::handle_time(Time now) {
    if (now >= expiry_) {
        expired_ = true;
        expiry_ = kNever;
        next_to_tell_ = 0;
    }
    pool_.free_some();
    for (int done = 0; done < kAtOnce; ++done) {
        if (!deadlines_.empty() && deadlines_.begin()->first <= now)
            with(deadlines_.begin()->second, now, [now](Connection& c) { c.handle_time(now); });
        else if (next_to_tell_ == connections_.size() && pool_.to_free.empty())
            return;
        else if (next_to_tell_ == connections_.size())
            break;
        else if (const size_t place = next_to_tell_++; connections_[place])
            with(place, now, [](Connection&) {});
    }
    rest_until_ = now + kRest;
}

Time Persistence::deadline() const {
    if (next_to_tell_ < connections_.size() || !pool_.to_free.empty())
        return rest_until_;
    return std::max(rest_until_,
                    std::min(expiry_, deadlines_.empty() ? kNever : deadlines_.begin()->first));
}

} // namespace surelink::tcp
