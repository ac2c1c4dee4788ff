// Keying and Gatekeeper, as released: a PathControl with a NoiseExchange, and an Admission.
#pragma once

#include "core/keys/noise_exchange.hh"
#include "core/path/path_control.hh"

namespace surelink {

class Keying;

class Gatekeeper : public Admission {
  public:
    using Admission::Admission;
    using SpiLease = surelink::SpiLease;

    void add_path(Keying* path);
    void remove_path(const Keying* path);
    SpiLease lease_spi(Keying* owner);
    Keying* owner_of(uint32_t spi) const;
};

class Keying : public PathControl {
  public:
    Keying(const std::shared_ptr<Gatekeeper>& gatekeeper, const KeyingSettings& given,
           Observer& owner)
        : PathControl(given, owner,
                      [keys = gatekeeper](MutableBytes out) { keys->random()(out); }) {
        exchange = std::make_unique<NoiseExchange>(gatekeeper, *this);
    }

    bool compatible(const Gatekeeper& gatekeeper, const KeyingSettings& other) const {
        return noise().can_serve(gatekeeper, other);
    }
    Rejection handle_initiation(Initiation initiation, Time arrival) {
        return noise().handle_initiation(std::move(initiation), arrival);
    }
    Rejection handle_answer(ByteView message, Time arrival) {
        return noise().handle_answer(message, arrival);
    }
    Rejection handle_size_message(ByteView message, Time arrival) {
        return handle_message(message, {}, arrival);
    }
    Rejection handle_address_message(ByteView message, const Endpoint& source, Time arrival) {
        return handle_message(message, source, arrival);
    }
    void handle_copy(const InboundSa& sa, uint32_t sequence, const Endpoint& source, Time arrival) {
        addresses.handle_copy(sa, sequence, source, arrival);
    }
    void handle_new_way(const std::optional<Endpoint>& instead, Time time) {
        addresses.handle_route_change(instead, time);
    }
    bool announce(const Endpoint& next, Time time) { return addresses.announce(next, time); }
    Turn poll_turn(Time departure, Time new_cutoff) {
        Turn turn = PathControl::poll_turn(departure, new_cutoff);
        exchange->work();
        return turn;
    }
    void request_rekey() { rekey_wanted = true; }

    size_t packet_size() const { return cell_size; }
    size_t fitting_size() const { return sizes.search.size(); }
    MtuSearch::State mtu_state() const { return sizes.search.state(); }
    const PublicKey& peer() const { return settings.peer; }
    uint16_t number() const { return settings.path; }
    Observer& owner() const { return *observer; }
    PathState state() const { return exchange->state(); }
    const KeyingStatistics& statistics() const { return KeyedPath::statistics; }

  private:
    friend class Gatekeeper;
    NoiseExchange& noise() const { return static_cast<NoiseExchange&>(*exchange); }
};

inline void Gatekeeper::add_path(Keying* path) {
    add(&path->noise());
}
inline void Gatekeeper::remove_path(const Keying* path) {
    remove(&path->noise());
}
inline SpiLease Gatekeeper::lease_spi(Keying* owner) {
    return lease(owner ? &owner->noise() : nullptr);
}
inline Keying* Gatekeeper::owner_of(uint32_t spi) const {
    const Client* client = client_of(spi);
    return client ? dynamic_cast<Keying*>(&client->path) : nullptr;
}

} // namespace surelink
