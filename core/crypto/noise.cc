#include "core/crypto/noise.hh"

namespace surelink::noise {
namespace {

// Exactly as long as a hash, so it is the first hash itself.
constexpr char kProtocolName[] = "Noise_IKpsk2_25519_AESGCM_SHA256";
static_assert(sizeof kProtocolName - 1 == sizeof(Digest));

// The specification's HKDF, which is RFC 5869's with the chaining key as the salt.
void derive(const Key& chaining_key, ByteView material, std::initializer_list<Key*> outputs) {
    Secret<96> bytes;
    hkdf_sha256(chaining_key, material, {}, MutableBytes(bytes).first(32 * outputs.size()));
    ByteView rest = bytes;
    for (Key* output : outputs) {
        copy_bytes(rest.first(32), output->data());
        rest = rest.from(32);
    }
}

void append(Bytes& message, ByteView bytes) {
    message.insert(message.end(), bytes.begin(), bytes.end());
}

PublicKey read_key(ByteView bytes) {
    PublicKey key{};
    copy_bytes(bytes.first(key.size()), key.data());
    return key;
}

} // namespace

SymmetricState::SymmetricState(ByteView prologue, const PublicKey& responder) {
    copy_bytes(text_bytes(kProtocolName), hash_.data());
    copy_bytes(hash_, chaining_key_.data());
    mix_hash(prologue);
    mix_hash(responder);
}

void SymmetricState::mix_hash(ByteView data) {
    hash_ = sha256({hash_, data});
}

void SymmetricState::mix_key(ByteView material) {
    derive(chaining_key_, material, {&chaining_key_, &key_});
    nonce_ = 0;
}

void SymmetricState::mix_key_and_hash(ByteView material) {
    Key for_hash;
    derive(chaining_key_, material, {&chaining_key_, &for_hash, &key_});
    mix_hash(for_hash);
    nonce_ = 0;
}

// With a pre-shared key in the pattern, "e" also goes into the key (section 9.2).
void SymmetricState::mix_ephemeral(const PublicKey& ephemeral) {
    mix_hash(ephemeral);
    mix_key(ephemeral);
}

bool SymmetricState::mix_dh(const KeyPair& ours, const PublicKey& theirs) {
    const std::optional<Key> shared = ours.agree(theirs);
    if (shared)
        mix_key(*shared);
    return shared.has_value();
}

AesGcm::Nonce SymmetricState::next_nonce() {
    AesGcm::Nonce nonce{};
    store64(&nonce[4], nonce_++);
    return nonce;
}

void SymmetricState::encrypt_and_hash(ByteView plaintext, Bytes& message) {
    const size_t start = message.size();
    append(message, plaintext);
    message.resize(message.size() + AesGcm::kTag);
    const MutableBytes ciphertext = MutableBytes(message).from(start);
    AesGcm(key_).seal(next_nonce(), hash_, ciphertext);
    mix_hash(ciphertext);
}

std::optional<Bytes> SymmetricState::decrypt_and_hash(ByteView ciphertext) {
    Bytes text(ciphertext.begin(), ciphertext.end());
    if (!AesGcm(key_).open(next_nonce(), hash_, text))
        return std::nullopt;
    mix_hash(ciphertext);
    text.resize(text.size() - AesGcm::kTag);
    return text;
}

TransportKeys SymmetricState::split() const {
    TransportKeys keys;
    derive(chaining_key_, {}, {&keys.from_initiator, &keys.from_responder});
    return keys;
}

void Draft::write(ByteView payload, Bytes& message) {
    append(message, start);
    state.encrypt_and_hash(payload, message);
}

std::optional<Initiator> Initiator::prepare(ByteView prologue, const KeyPair& identity,
                                            const PublicKey& responder, const KeyPair& ephemeral) {
    Draft draft{SymmetricState(prologue, responder)};
    append(draft.start, ephemeral.public_key()); // e
    draft.state.mix_ephemeral(ephemeral.public_key());
    if (!draft.state.mix_dh(ephemeral, responder)) // es
        return std::nullopt;
    draft.state.encrypt_and_hash(identity.public_key(), draft.start); // s
    if (!draft.state.mix_dh(identity, responder))                     // ss
        return std::nullopt;
    return Initiator(draft, identity, ephemeral);
}

std::optional<Initiator> Initiator::start(ByteView prologue, const KeyPair& identity,
                                          const PublicKey& responder, const KeyPair& ephemeral,
                                          ByteView payload, Bytes& message) {
    std::optional<Initiator> self = prepare(prologue, identity, responder, ephemeral);
    if (self)
        self->write(payload, message);
    return self;
}

std::optional<Responder> Responder::accept(ByteView prologue, const KeyPair& identity,
                                           ByteView message, Bytes& payload) {
    if (message.size() < kFirstOverhead)
        return std::nullopt;
    Responder self(SymmetricState(prologue, identity.public_key()));
    self.ephemeral_ = read_key(message); // e
    self.state_.mix_ephemeral(self.ephemeral_);
    if (!self.state_.mix_dh(identity, self.ephemeral_)) // es
        return std::nullopt;
    const auto their_static = self.state_.decrypt_and_hash(message.slice(32, 48)); // s
    if (!their_static)
        return std::nullopt;
    self.static_ = read_key(*their_static);
    if (!self.state_.mix_dh(identity, self.static_)) // ss
        return std::nullopt;
    auto plaintext = self.state_.decrypt_and_hash(message.from(80));
    if (!plaintext)
        return std::nullopt;
    payload = std::move(*plaintext);
    return self;
}

std::optional<Draft> Responder::prepare(const KeyPair& ephemeral, const Key& psk) const {
    Draft draft{state_};
    append(draft.start, ephemeral.public_key()); // e
    draft.state.mix_ephemeral(ephemeral.public_key());
    if (!draft.state.mix_dh(ephemeral, ephemeral_) || !draft.state.mix_dh(ephemeral, static_))
        return std::nullopt;           // ee, se
    draft.state.mix_key_and_hash(psk); // psk
    return draft;
}

std::optional<TransportKeys> Responder::answer(const KeyPair& ephemeral, const Key& psk,
                                               ByteView payload, Bytes& message) const {
    std::optional<Draft> draft = prepare(ephemeral, psk);
    if (draft)
        draft->write(payload, message);
    return draft ? std::optional(draft->state.split()) : std::nullopt;
}

std::optional<TransportKeys> Initiator::finish(ByteView message, const Key& psk,
                                               Bytes& payload) const {
    if (message.size() < kSecondOverhead)
        return std::nullopt;
    SymmetricState state = first_.state;
    const PublicKey theirs = read_key(message); // e
    state.mix_ephemeral(theirs);
    if (!state.mix_dh(ephemeral_, theirs) || !state.mix_dh(identity_, theirs)) // ee, se
        return std::nullopt;
    state.mix_key_and_hash(psk); // psk
    auto plaintext = state.decrypt_and_hash(message.from(32));
    if (!plaintext)
        return std::nullopt;
    payload = std::move(*plaintext);
    return state.split();
}

} // namespace surelink::noise
