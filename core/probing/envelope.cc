#include "core/probing/envelope.hh"

namespace surelink {
namespace {

constexpr size_t kMaxSessions = 4, kMaxRetired = 1024;

AesGcm::Nonce nonce_of(ByteView packet) {
    AesGcm::Nonce nonce{};
    copy_bytes(packet.first(nonce.size()), nonce.data());
    return nonce;
}

ByteView covered(ByteView packet) {
    return packet.first(packet.size() - AesGcm::kTag);
}

} // namespace

Envelope::Envelope(const Key& key, Random random)
    : key_(key), random_(std::move(random)), own_(derive(random_number(random_))) {}

Envelope::Session Envelope::derive(uint64_t name) const {
    std::array<uint8_t, 8> salt{};
    store64(salt.data(), name);
    Key mac_key, probe_key;
    hkdf_sha256(salt, key_, text_bytes("surelink envelope"), mac_key);
    hkdf_sha256(salt, key_, text_bytes("surelink probe"), probe_key);
    return {name, AesGcm(mac_key), probe_key};
}

const Key* Envelope::probe_key(uint32_t spi, bool outbound) const {
    if (outbound)
        return &own_.probe_key;
    for (const Session& session : peers_)
        if (session.name >> 32 == spi)
            return &session.probe_key;
    return nullptr;
}

Envelope::Number Envelope::next_number() {
    if (sequence_ == UINT32_MAX) {
        own_ = derive(random_number(random_));
        sequence_ = 0;
    }
    return {static_cast<uint32_t>(own_.name >> 32), ++sequence_};
}

void Envelope::seal(MutableBytes packet, Kind kind) {
    store64(&packet[0], own_.name);
    store32(&packet[8], sequence_);
    packet.last(kTrailer)[0] = static_cast<uint8_t>(kind);
    own_.mac.seal(nonce_of(packet), covered(packet), packet.last(AesGcm::kTag));
}

// Recordings of other runs can push the live session out, and it must not start afresh.
void Envelope::retire(const Session& session) {
    const auto same = [&](const auto& entry) { return entry.first == session.name; };
    retired_.erase(std::remove_if(retired_.begin(), retired_.end(), same), retired_.end());
    if (retired_.size() == kMaxRetired)
        retired_.pop_front();
    retired_.emplace_back(session.name, session.highest);
}

Envelope::Opened Envelope::open(ByteView packet, Time now) {
    if (packet.size() < kHeader + kTrailer)
        return {Drop::truncated};
    const uint64_t name = load64(&packet[0]);
    const uint32_t sequence = load32(&packet[8]);
    if (name == own_.name)
        return {Drop::reflected}; // both ends have one key, so we could be made to ack ourselves
    auto known = std::find_if(peers_.begin(), peers_.end(),
                              [name](const Session& s) { return s.name == name; });
    std::optional<Session> fresh;
    Session& session = known != peers_.end() ? *known : fresh.emplace(derive(name));
    for (size_t i = 0; fresh && i < retired_.size(); ++i)
        if (retired_[i].first == name)
            session.floor = session.highest = retired_[i].second;
    if (sequence <= session.floor)
        return {Drop::too_old};
    if (const Rejection rejection = session.window.check(sequence))
        return {rejection};
    std::array<uint8_t, AesGcm::kTag> tag{};
    copy_bytes(packet.last(tag.size()), tag.data());
    if (!session.mac.open(nonce_of(packet), covered(packet), tag))
        return {Drop::bad_icv};
    session.window.accept(sequence);
    session.heard = now;
    session.highest = std::max(session.highest, sequence);

    if (fresh && peers_.size() == kMaxSessions) {
        const auto idlest =
            std::min_element(peers_.begin(), peers_.end(),
                             [](const Session& a, const Session& b) { return a.heard < b.heard; });
        retire(*idlest);
        peers_.erase(idlest);
    }
    if (fresh)
        peers_.push_back(std::move(*fresh));
    return {{}, {static_cast<uint32_t>(name >> 32), sequence}, Kind{packet.last(kTrailer)[0]}};
}

} // namespace surelink
