// Key encapsulation with the sizes of ML-KEM-768 (FIPS 203).
#pragma once

#include "core/crypto/primitives.hh"

namespace surelink {

class Kem {
  public:
    static constexpr size_t kPublicKey = 1184, kCiphertext = 1088;

    struct Pair {
        Bytes public_key;
        std::function<Key(ByteView ciphertext)> decapsulate; // a wrong one gives a wrong secret
    };
    struct Encapsulated {
        Bytes ciphertext;
        Key secret;
    };

    virtual ~Kem() = default;
    virtual Pair generate(const Random& random) const = 0;
    // Nothing if that is no public key.
    virtual std::optional<Encapsulated> encapsulate(ByteView public_key,
                                                    const Random& random) const = 0;
};

// OpenSSL's; null before its version 3.5. It is the library at run time that counts.
const Kem* ml_kem_768();

} // namespace surelink
