// Noise_IKpsk2_25519_AESGCM_SHA256, as in revision 34 of the Noise specification.
//
//   <- s
//   ...
//   -> e, es, s, ss
//   <- e, ee, se, psk
#pragma once

#include "core/crypto/primitives.hh"

namespace surelink::noise {

// What each message adds to its payload.
constexpr size_t kFirstOverhead = 32 + 32 + 16 + 16;
constexpr size_t kSecondOverhead = 32 + 16;

struct TransportKeys {
    Key from_initiator, from_responder;
};

// Section 5.2 of the specification.
class SymmetricState {
  public:
    SymmetricState(ByteView prologue, const PublicKey& responder);

    void mix_hash(ByteView data);
    void mix_key(ByteView material);
    void mix_key_and_hash(ByteView material);
    void mix_ephemeral(const PublicKey& ephemeral);
    bool mix_dh(const KeyPair& ours, const PublicKey& theirs);
    void encrypt_and_hash(ByteView plaintext, Bytes& message);
    std::optional<Bytes> decrypt_and_hash(ByteView ciphertext);
    TransportKeys split() const;

  private:
    AesGcm::Nonce next_nonce();

    Key chaining_key_, key_;
    Digest hash_{};
    uint64_t nonce_ = 0;
};

// A message whose Diffie-Hellman has been done, and which lacks only its payload.
struct Draft {
    void write(ByteView payload, Bytes& message); // appends it all; once

    SymmetricState state;
    Bytes start{};
};

// The initiator, between its message and the answer.
class Initiator {
  public:
    // These give nothing if `responder` is no usable key. start() is prepare() and then write().
    static std::optional<Initiator> prepare(ByteView prologue, const KeyPair& identity,
                                            const PublicKey& responder, const KeyPair& ephemeral);
    void write(ByteView payload, Bytes& message) { first_.write(payload, message); }
    static std::optional<Initiator> start(ByteView prologue, const KeyPair& identity,
                                          const PublicKey& responder, const KeyPair& ephemeral,
                                          ByteView payload, Bytes& message);

    // A forged answer changes nothing, so the true one can still follow.
    std::optional<TransportKeys> finish(ByteView message, const Key& psk, Bytes& payload) const;

  private:
    Initiator(Draft first, KeyPair identity, KeyPair ephemeral)
        : first_(std::move(first)), identity_(std::move(identity)),
          ephemeral_(std::move(ephemeral)) {}

    Draft first_;
    KeyPair identity_, ephemeral_;
};

// The responder, between the first message and its answer.
class Responder {
  public:
    static std::optional<Responder> accept(ByteView prologue, const KeyPair& identity,
                                           ByteView message, Bytes& payload);

    const PublicKey& initiator() const { return static_; }

    // The second message. answer() also writes it, and splits its state.
    std::optional<Draft> prepare(const KeyPair& ephemeral, const Key& psk) const;
    std::optional<TransportKeys> answer(const KeyPair& ephemeral, const Key& psk, ByteView payload,
                                        Bytes& message) const;

  private:
    explicit Responder(const SymmetricState& state) : state_(state) {}

    SymmetricState state_;
    PublicKey ephemeral_{}, static_{}; // the initiator's
};

} // namespace surelink::noise
