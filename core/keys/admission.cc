#include "core/keys/admission.hh"

namespace surelink {
namespace {

constexpr size_t kMaxCookieRequests = 16;
constexpr Duration kCookiePeriod = 120s;

PublicKey ephemeral_of(ByteView initiation) {
    PublicKey ephemeral{};
    copy_bytes(noise_part(initiation).first(ephemeral.size()), ephemeral.data());
    return ephemeral;
}

} // namespace

Admission::Admission(const Key& private_key, Random random)
    : identity_(private_key), random_(std::move(random)) {
    random_(cookie_secret_);
}

void Admission::remove(const Client* client) {
    clients_.erase(std::remove(clients_.begin(), clients_.end(), client), clients_.end());
}

SpiLease Admission::lease(Client* owner) {
    for (;;) {
        const auto spi = static_cast<uint32_t>(random_number(random_));
        if (spi < kFirstSpi)
            continue;
        const auto [entry, fresh] = spis_->emplace(spi, owner);
        if (fresh)
            return {&entry->first, [spis = spis_, spi](const uint32_t*) { spis->erase(spi); }};
    }
}

Admission::Client* Admission::client_of(uint32_t spi) const {
    const auto entry = spis_->find(spi);
    return entry == spis_->end() ? nullptr : entry->second;
}

Rejection Admission::handle_message(ByteView message, const Endpoint& source, Time arrival) {
    if (message.size() < kMessageHeader)
        return Drop::truncated;
    const MessageType type = message_type(message);
    if (least_size(type) == 0)
        return Drop::unknown_type;
    if (message.size() < least_size(type))
        return Drop::truncated;
    if (message.size() > kMaxPacketSize)
        return Drop::too_long;
    Client* client = client_of(initiator_spi(message));
    if (type == MessageType::kem_piece)
        return client ? client->handle_kem_piece(message, arrival) : Drop::stale_handshake;
    if (type > MessageType::cookie) // those are sent under a session
        return client ? client->path.handle_message(message, source, arrival) : Drop::unknown_spi;
    if (type != MessageType::cookie && !valid_mac1(message, identity_.public_key()))
        return Drop::bad_mac;
    if (type == MessageType::initiation)
        return handle_initiation(message, source, arrival);
    return client ? client->handle_answer(message, arrival) : Drop::stale_handshake;
}

Rejection Admission::handle_initiation(ByteView message, const Endpoint& source, Time arrival) {
    if (accepted_.all.count(ephemeral_of(message)) || refused_.all.count(mac1_of(message)))
        return Drop::replayed_handshake;
    if (!admit(message, source, arrival))
        return Drop::under_load;
    const Rejection rejection = open_initiation(message, source, arrival);
    if (!accepted_.all.count(ephemeral_of(message)))
        refused_.add(mac1_of(message));
    return rejection;
}

Rejection Admission::open_initiation(ByteView message, const Endpoint& source, Time arrival) {
    Bytes payload;
    const auto state =
        noise::Responder::accept(prologue(), identity_, noise_part(message), payload);
    const auto hello = Hello::decode(payload);
    if (!state || !hello)
        return Drop::bad_handshake;

    const auto of_peer = [&](const Client* client) {
        return client->path.settings.peer == state->initiator();
    };
    if (std::none_of(clients_.begin(), clients_.end(), of_peer)) {
        last_stranger_ = state->initiator();
        return Drop::unknown_peer;
    }
    if (hello->version != kWireVersion)
        return Drop::wrong_version;
    if (hello->spi != initiator_spi(message) || hello->spi < kFirstSpi)
        return Drop::bad_handshake;
    accepted_.add(ephemeral_of(message));
    for (Client* client : clients_)
        if (of_peer(client) && client->path.settings.path == hello->path)
            return client->handle_initiation({*state, *hello, source, message.size()}, arrival);
    return Drop::unknown_path;
}

bool Admission::admit(ByteView message, const Endpoint& source, Time arrival) {
    if (valid_mac2(message, cookie_for(source, arrival)) ||
        valid_mac2(message, cookie_for(source, arrival - kCookiePeriod))) {
        if (by_source_[place_of(source)].take(arrival) && with_cookie_.take(arrival))
            return true;
        return without_cookie_.take(arrival);
    }
    if (without_cookie_.take(arrival))
        return true;
    if (cookie_requests_.size() < kMaxCookieRequests &&
        replies_by_source_[place_of(source)].take(arrival) && cookie_replies_.take(arrival))
        cookie_requests_.push_back(
            {arrival, source, initiator_spi(message), mac1_of(message), message.size()});
    return false;
}

Mac Admission::cookie_for(const Endpoint& source, Time time) const {
    std::array<uint8_t, 26> input{};
    copy_bytes(source.address.bytes, input.data());
    store16(&input[16], source.port);
    store64(&input[18], time.time_since_epoch() / kCookiePeriod);
    return short_mac(cookie_secret_, input);
}

std::optional<Message> Admission::poll_cookie(Time cutoff, size_t packet_size) {
    if (cookie_requests_.empty() || cookie_requests_.front().arrival >= cutoff)
        return std::nullopt;
    const CookieRequest request = cookie_requests_.front();
    cookie_requests_.pop_front();
    const size_t size = std::min(request.size, packet_size - request.source.overhead());
    return Message{seal_cookie(identity_.public_key(), request.spi, request.mac1,
                               cookie_for(request.source, request.arrival), size, random_),
                   request.source};
}

// One host may have all of an IPv6 /64.
size_t Admission::place_of(const Endpoint& source) const {
    const ByteView host = ByteView(source.address.bytes).first(source.address.is_v4() ? 16 : 8);
    return short_mac(cookie_secret_, host)[0];
}

} // namespace surelink
