#include "core/keys/ike_keys.hh"

namespace surelink {
namespace {

constexpr uint16_t kIkePort = 500;
constexpr size_t kMarker = 4, kIkeHeader = 28, kVersion = 17, kFlags = 19, kLength = 24;
constexpr uint8_t kVersionTwo = 0x20, kIsResponse = 0x20;

constexpr size_t kMaxSas = 8;                             // each way; two rekeys may collide
constexpr size_t kMaxMessages = 64, kMaxToStrangers = 16; // a chain of certificates has a dozen
constexpr unsigned kTurnsPerMessage = 4;                  // so that strangers cannot take the cells
constexpr Duration kLongestAnswer = 5s;

ByteView ike_part(ByteView datagram, uint16_t far_port) {
    return datagram.from(far_port == kIkePort ? 0 : kMarker);
}

} // namespace

bool is_ike(ByteView datagram, uint16_t far_port) {
    if (far_port != kIkePort && !is_message(datagram))
        return false;
    const ByteView message = ike_part(datagram, far_port);
    return message.size() >= kIkeHeader && message[kVersion] == kVersionTwo &&
           load32(&message[kLength]) == message.size();
}

Rejection IkeKeys::add_inbound(const SaKeys& keys, Time expiry) {
    if (path_.sessions.find(keys.spi))
        return Drop::duplicate;
    if (const std::vector<uint32_t> spis = inbound_spis(); spis.size() == kMaxSas)
        forget(spis.front(), false);
    const auto session = std::make_shared<Session>();
    session->used = true;
    session->in.emplace(keys);
    path_.sessions.add(session);
    expiries_.push_back({keys.spi, false, expiry});
    return {};
}

void IkeKeys::remove_inbound(uint32_t spi) {
    forget(spi, false);
}

std::vector<uint32_t> IkeKeys::inbound_spis() const {
    std::vector<uint32_t> spis;
    for (const Expiry& sa : expiries_)
        if (!sa.outbound)
            spis.push_back(sa.spi);
    return spis;
}

void IkeKeys::forget(uint32_t spi, bool outbound) {
    const auto is_it = [&](const Expiry& sa) { return sa.spi == spi && sa.outbound == outbound; };
    expiries_.erase(std::remove_if(expiries_.begin(), expiries_.end(), is_it), expiries_.end());
    path_.sessions.forget(spi, outbound);
    // Both ends may have made a child at once, and either may be the one that stays.
    const auto survivor = std::find_if(expiries_.rbegin(), expiries_.rend(),
                                       [](const Expiry& sa) { return sa.begun != nullptr; });
    if (!path_.sessions.sending() && survivor != expiries_.rend())
        path_.sessions.send_under(survivor->begun, 0);
}

void IkeKeys::end_all_by(Time time) {
    for (Expiry& sa : expiries_)
        sa.time = std::min(sa.time, time);
}

bool IkeKeys::has_outbound(uint32_t spi) const {
    return std::any_of(expiries_.begin(), expiries_.end(),
                       [spi](const Expiry& sa) { return sa.outbound && sa.spi == spi; });
}

Rejection IkeKeys::use_outbound(const SaKeys& keys, const Endpoint& to, Time expiry, Time due,
                                const Random& random) {
    if (has_outbound(keys.spi))
        return Drop::duplicate;
    const auto session = std::make_shared<Session>();
    session->used = true;
    session->out.emplace(keys, random_number(random));
    session->remote = to;
    const Rejection rejection = path_.inbox.post(due, [this, session] {
        const bool packs = path_.sessions.sending() && !(path_.settings.options & kOptionUnpadded);
        path_.sessions.send_under(session, packs ? path_.cells_of_notice() : 0);
        for (Expiry& sa : expiries_)
            if (sa.outbound && sa.spi == session->out->keys().spi)
                sa.begun = session;
        path_.last_remote = session->remote;
        ++path_.statistics.handshakes;
        path_.statistics.last_handshake = path_.now;
    });
    if (rejection)
        return rejection;
    expiries_.push_back({keys.spi, true, expiry});
    if (expiries_.size() - inbound_spis().size() > kMaxSas)
        forget(
            std::find_if(expiries_.begin(), expiries_.end(), [](auto& sa) { return sa.outbound; })
                ->spi,
            true);
    return {};
}

Rejection IkeKeys::remove_outbound(uint32_t spi, Time due) {
    return path_.inbox.post(
        due, [this, spi] { forget(spi, true); }, Inbox::kForSignsOfLife);
}

Rejection IkeKeys::move(uint32_t spi, const Endpoint& to, Time due) {
    return path_.inbox.post(due, [=] {
        for (const Expiry& sa : expiries_)
            if (sa.begun && sa.spi == spi && !(sa.begun->remote == to)) {
                path_.last_remote = sa.begun->remote = to;
                ++path_.statistics.moves;
            }
    });
}

bool IkeKeys::knows(const Endpoint& endpoint) const {
    const std::optional<Endpoint>& configured = path_.settings.endpoint;
    return path_.last_remote == endpoint || (configured && configured->address == endpoint.address);
}

Rejection IkeKeys::send(Bytes datagram, const Endpoint& to, Time due) {
    const bool known = knows(to);
    const auto queue = [this, known, message = Message{std::move(datagram), to}] {
        if (messages_.size() >= (known ? kMaxMessages : kMaxToStrangers))
            return path_.observer->on_rejection(Drop::under_load);
        messages_.push_back(message);
    };
    return path_.inbox.post(due, queue, known ? Inbox::kForMessages : 2 * kMaxToStrangers);
}

std::optional<Message> IkeKeys::poll_message() {
    for (size_t i = expiries_.size(); i-- > 0;)
        if (expiries_[i].time <= path_.now)
            forget(expiries_[i].spi, expiries_[i].outbound);
    turns_since_message_ += turns_since_message_ < kTurnsPerMessage;
    if (messages_.empty() || (path_.sessions.sending() && turns_since_message_ < kTurnsPerMessage))
        return std::nullopt;
    turns_since_message_ = 0;
    Message message = std::move(messages_.front());
    messages_.pop_front();
    const bool asks = is_ike(message.bytes, message.to.port) &&
                      !(ike_part(message.bytes, message.to.port)[kFlags] & kIsResponse);
    if (asks && knows(message.to) && asked_ <= answered_)
        asked_ = path_.now;
    return message;
}

// Only an answer shows that the peer hears us, and it need send nothing else.
PathState IkeKeys::state() const {
    if (!path_.sessions.sending() || path_.sessions.empty())
        return path_.settings.endpoint ? PathState::connecting : PathState::listening;
    return asked_ > answered_ && path_.cutoff - asked_ > kLongestAnswer ? PathState::silent
                                                                        : PathState::up;
}

bool IkeKeys::can_replace(const KeyExchange& fresh) const {
    const auto* other = dynamic_cast<const IkeKeys*>(&fresh);
    return other && name_ == other->name_;
}

} // namespace surelink
