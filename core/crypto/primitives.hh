// The primitives, all from OpenSSL. They throw only if the library itself fails.
#pragma once

#include "core/base/bytes.hh"

#include <array>
#include <functional>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>

struct evp_cipher_ctx_st;
struct evp_pkey_st;

namespace surelink {

void wipe(MutableBytes bytes);

// Bytes that are wiped when they go out of scope.
template <size_t N>
struct Secret : std::array<uint8_t, N> {
    Secret() : std::array<uint8_t, N>{} {}
    Secret(const Secret&) = default;
    Secret& operator=(const Secret&) = default;
    ~Secret() { wipe(*this); }
};

using Key = Secret<32>;
using PublicKey = std::array<uint8_t, 32>;
using Digest = std::array<uint8_t, 32>;

// Fills its argument with unpredictable bytes.
using Random = std::function<void(MutableBytes)>;
void system_random(MutableBytes bytes);
uint64_t random_number(const Random& random);

Digest sha256(std::initializer_list<ByteView> parts);
Key hmac_sha256(ByteView key, ByteView message);
void hkdf_sha256(ByteView salt, ByteView material, ByteView info, MutableBytes out);

// Takes the same time wherever the difference is.
bool equal_secrets(ByteView a, ByteView b);

// An X25519 key pair.
class KeyPair {
  public:
    explicit KeyPair(const Key& private_key);
    static KeyPair generate(const Random& random);

    const PublicKey& public_key() const { return public_; }

    // Nothing if `other` is a point of low order.
    std::optional<Key> agree(const PublicKey& other) const;

  private:
    std::shared_ptr<evp_pkey_st> key_;
    PublicKey public_{};
};

// AES-GCM under one key, in place. The tag is the last 16 bytes of `text_and_tag`.
class AesGcm {
  public:
    static constexpr size_t kTag = 16;
    using Nonce = std::array<uint8_t, 12>;

    // With `short_key`, it is AES-128 under the first half.
    explicit AesGcm(const Key& key, bool short_key = false);

    void seal(const Nonce& nonce, ByteView associated, MutableBytes text_and_tag);

    // After a failure, the bytes are unauthenticated rubbish.
    bool open(const Nonce& nonce, ByteView associated, MutableBytes text_and_tag);

    struct Provider;

  private:
    const Provider* provider_; // OpenSSL's
    std::unique_ptr<void, void (*)(void*)> context_;
};

// AES-256-CTR from a counter of zero, in place, for keys that are used once.
class AesCtr {
  public:
    AesCtr();

    void apply(const Key& key, MutableBytes text);

  private:
    std::unique_ptr<evp_cipher_ctx_st, void (*)(evp_cipher_ctx_st*)> context_;
};

// The AES-256 block function, for use as a PRF.
class Aes {
  public:
    static constexpr size_t kBlock = 16;

    explicit Aes(const Key& key);

    // Each block by itself, in place.
    void encrypt(MutableBytes blocks);

  private:
    std::unique_ptr<evp_cipher_ctx_st, void (*)(evp_cipher_ctx_st*)> context_;
};

// Keys as text. The readers accept exactly as many bytes as `out` has.
std::string to_base64(ByteView bytes);
bool from_base64(ByteView text, MutableBytes out);
std::string to_hex(ByteView bytes);
bool from_hex(ByteView text, MutableBytes out);

} // namespace surelink
