// ESP security associations (RFC 4303) with AES-GCM (RFC 4106).
#pragma once

#include "core/crypto/primitives.hh"
#include "core/wire/replay.hh"
#include "core/wire/format.hh"

namespace surelink {

struct SaKeys {
    uint32_t spi = 0;
    Key key;
    Secret<4> salt;
    Key probe_key;          // for sampling; ESP itself does not use it
    bool short_key = false; // AES-128, which only SAs from outside may have

    // From one of the two keys that a handshake ends with.
    static SaKeys derive(uint32_t spi, const Key& noise_key);

    // From a key of 16 or 32 bytes, and then the salt.
    static std::optional<SaKeys> of(uint32_t spi, ByteView key_and_salt);

    // Reads "SPI KEY": a decimal or 0x number, and key and salt as 40 or 72 hexadecimal digits.
    static std::optional<SaKeys> parse(ByteView text);

    // A line of Wireshark's esp_sa file.
    std::string log_line(bool outer_ipv6) const;
};

class OutboundSa {
  public:
    // The cell with sequence number n has the IV `first_iv + n`.
    OutboundSa(const SaKeys& keys, uint64_t first_iv, uint32_t last_sequence = UINT32_MAX);

    const SaKeys& keys() const { return keys_; }
    uint32_t used() const { return reserved_; }
    uint32_t left() const { return last_sequence_ - reserved_; }

    bool usable() const { return sealed_ < last_sequence_; }

    // Sets aside the next sequence number; zero once they have run out.
    uint32_t reserve() { return left() ? ++reserved_ : 0; }

    // `packet` has sealed_size(payload) bytes, with the payload at kEspHeader. `sequence` is one
    // from reserve(); for any other, or one that has been used, the next free one is taken, so no
    // caller can repeat a nonce. False, with nothing changed, if there is none.
    bool seal(MutableBytes packet, size_t payload, uint8_t next_header, uint32_t sequence = 0);

  private:
    SaKeys keys_;
    AesGcm cipher_;
    uint64_t first_iv_;
    uint32_t last_sequence_;
    uint32_t reserved_ = 0, sealed_ = 0;
};

// Rejects a UDP payload that is too short for ESP, such as the NAT keepalive of RFC 3948.
inline Rejection check_esp_size(ByteView datagram) {
    if (datagram.empty())
        return Drop::empty;
    if (datagram.size() == 1 && datagram[0] == 0xff)
        return Drop::keepalive;
    return datagram.size() < kEspOverhead ? Rejection(Drop::truncated) : Rejection();
}

struct Opened {
    Rejection rejection;
    uint32_t sequence = 0;
    size_t payload = 0; // its length; it starts at kEspHeader
    uint8_t next_header = 0;
};

class InboundSa {
  public:
    explicit InboundSa(const SaKeys& keys) : keys_(keys), cipher_(keys.key, keys.short_key) {}

    const SaKeys& keys() const { return keys_; }

    // Decrypts in place.
    Opened open(MutableBytes packet);

    // Its place among the path's SAs, from its first cell on. Zero if that came too late to have one.
    uint16_t epoch = 0;
    uint32_t metered = 0; // the highest sequence number that the element has counted

  private:
    SaKeys keys_;
    AesGcm cipher_;
    ReplayWindow window_;
};

} // namespace surelink
