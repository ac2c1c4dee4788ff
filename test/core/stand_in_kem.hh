// For trying the hybrid handshake's logic where OpenSSL has no ML-KEM. It has the sizes, and every
// byte counts, but it keeps no secret.
#pragma once

#include "core/crypto/kem.hh"

namespace surelink::test {

class StandInKem : public Kem {
    static Key secret_of(ByteView public_key, ByteView ciphertext) {
        return hmac_sha256(public_key, ciphertext);
    }

    Pair generate(const Random& random) const override {
        Bytes key(kPublicKey);
        random(key);
        return {key, [key](ByteView ciphertext) { return secret_of(key, ciphertext); }};
    }

    std::optional<Encapsulated> encapsulate(ByteView key, const Random& random) const override {
        Bytes ciphertext(kCiphertext);
        random(ciphertext);
        return Encapsulated{ciphertext, secret_of(key, ciphertext)};
    }
};

inline const StandInKem kStandInKem;

} // namespace surelink::test
