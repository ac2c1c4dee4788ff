// The handshake messages around Noise. docs/wire.md describes each field.
//
//   header      zeros 4 | type 1 | zeros 3 | initiator's SPI 4
//   initiation  header | Noise message 1 (Hello, padding) | mac1 16 | mac2 16
//   response    header | Noise message 2 (Hello, padding) | mac1 16 | zeros 16
//   cookie      header | nonce 16 | encrypted(cookie 16, padding) | tag 16
//   size        header | search 4 | round 2 | size 2 | padding | mac 16
//   address     header | number 4 | encrypted(kind 1, challenge 8, address 16, port 2, padding) | tag 16
//   kem piece   header | number 4 | flags 1 | first block 1 | blocks 1 | has 8 | data | padding | mac 16
#pragma once

#include "core/net/address.hh"
#include "core/crypto/noise.hh"
#include "core/base/units.hh"
#include "core/wire/format.hh"

namespace surelink {

enum class MessageType : uint8_t {
    initiation = 1,
    response = 2,
    cookie = 3,
    size_probe = 4,
    size_report = 5,
    address = 6,
    kem_piece = 7
};

constexpr uint8_t kWireVersion = 1;
constexpr size_t kMessageHeader = 12;
constexpr size_t kMessageTrailer = 32;

using Mac = std::array<uint8_t, 16>;

// What each end tells the other about itself.
struct Hello {
    static constexpr size_t kSize = 28, kStampedSize = 40;

    uint8_t version = kWireVersion;
    bool live = false; // it has a working session, so the change of keys need not hurry
    uint16_t path = 0;
    uint32_t spi = 0;      // the one that it will receive on
    Rate max_receive_rate; // zero for no limit
    Rate lowest_rate;      // that it sends at; with packet_size, this says how long silence is
    uint16_t packet_size = 0;
    uint16_t options = 0;
    // The stamp, which is zeros if the peer has none. An end sends under its sessions in the order
    // of their serial numbers, which start afresh in each run of its path.
    uint64_t run = 0;
    uint32_t serial = 0;

    Bytes encode(size_t padded_size) const;
    static std::optional<Hello> decode(ByteView payload);
};

// A probe of the path's MTU, or the report on the probes of one search.
struct SizeMessage {
    uint32_t search = 0;
    uint16_t round = 0; // zero in a probe that asks for no report
    size_t size = 0;    // of this probe's outer packet, or of the largest that has arrived
};

struct MtuLimits {
    size_t largest = 1400;
    size_t smallest = 576;    // no lower than `largest` turns the search off
    Duration interval = 600s; // between tries at a larger size, as in RFC 8899
};

// Keeps track of the probes that have arrived under one session.
class MtuWitness {
  public:
    // The report that this probe asks for, if any. A replayed one gets none.
    std::optional<SizeMessage> handle_probe(const SizeMessage& probe);

  private:
    SizeMessage seen_;
};

struct AddressMessage {
    enum class Kind : uint8_t { announcement = 1, challenge = 2, answer = 3 };

    Kind kind = Kind::announcement;
    uint64_t challenge = 0;
    Endpoint next;       // in an announcement; its port is zero for the message's own source
    uint32_t number = 0; // rises from 1 under each SA
};

// A part of an ML-KEM public key or ciphertext; see KemExchange.
struct KemPiece {
    static constexpr size_t kBlock = 32;

    uint32_t number = 0; // rises from 1
    bool ends_round = false;
    size_t first_block = 0;
    uint64_t has = 0; // the blocks of the other end's part that have arrived
    ByteView data;    // whole blocks
};

constexpr size_t kInitiationOverhead = kMessageHeader + noise::kFirstOverhead + kMessageTrailer;
constexpr size_t kResponseOverhead = kMessageHeader + noise::kSecondOverhead + kMessageTrailer;
constexpr size_t kCookieOverhead = kMessageHeader + 16 + AesGcm::kTag;

inline ByteView prologue() {
    return text_bytes("surelink");
}

inline bool is_message(ByteView datagram) {
    return datagram.size() >= 4 && load32(datagram.data()) == 0;
}

// The size below which a message of this type is cut short; zero for an unknown type.
size_t least_size(MessageType type);

Bytes start_message(MessageType type, uint32_t initiator_spi);

// These take messages of at least least_size().
inline MessageType message_type(ByteView message) {
    return MessageType{message[4]};
}
inline uint32_t initiator_spi(ByteView message) {
    return load32(&message[8]);
}
// Which of several threads on a port takes a datagram: the one whose SPI it has. An initiation has
// none of the receiver's, and goes to the first. UdpSocket::share_port tells the kernel the same.
inline uint32_t lane_for(ByteView datagram, uint32_t lanes) {
    if (datagram.size() < kMessageHeader)
        return 0;
    if (!is_message(datagram))
        return load32(datagram.data()) % lanes;
    return message_type(datagram) == MessageType::initiation ? 0 : initiator_spi(datagram) % lanes;
}
inline ByteView noise_part(ByteView message) {
    return message.slice(kMessageHeader, message.size() - kMessageHeader - kMessageTrailer);
}
Mac mac1_of(ByteView message);

// mac1 shows that the sender knows the recipient's public key; mac2, that it holds a cookie.
void append_macs(Bytes& message, const PublicKey& recipient, const std::optional<Mac>& cookie);
bool valid_mac1(ByteView message, const PublicKey& recipient);
bool valid_mac2(ByteView message, const Mac& cookie);
Mac short_mac(ByteView key, ByteView data);

// A cookie can be read only by who knows the responder's key and the initiation that it answers.
Bytes seal_cookie(const PublicKey& responder, uint32_t spi, const Mac& mac1, const Mac& cookie,
                  size_t size, const Random& random);
std::optional<Mac> open_cookie(ByteView message, const PublicKey& responder, const Mac& mac1);

// These are authenticated with the probe key of the SA whose SPI is in their header.
Bytes seal_size_message(MessageType type, const SizeMessage& content, uint32_t spi,
                        const Key& probe_key, size_t length, const Random& random);
std::optional<SizeMessage> open_size_message(ByteView message, const Key& probe_key);

// These are encrypted under it too, so that a hub's next address is not known beforehand.
Bytes seal_address_message(const AddressMessage& content, uint32_t spi, const Key& probe_key,
                           size_t length);
std::optional<AddressMessage> open_address_message(ByteView message, const Key& probe_key);

Bytes seal_kem_piece(const KemPiece& piece, uint32_t spi, const Key& key, size_t length,
                     const Random& random);
std::optional<KemPiece> open_kem_piece(ByteView message, const Key& key);

} // namespace surelink
