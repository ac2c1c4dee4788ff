#include "core/wire/messages.hh"

namespace surelink {
namespace {

constexpr size_t kCookieText = kMessageHeader + 16; // after the nonce
constexpr size_t kSizeFields = 8;
constexpr size_t kAddressText = kMessageHeader + 4, kAddressFields = 27;
constexpr size_t kPieceData = kMessageHeader + 15;

Mac compute_mac1(ByteView covered, const PublicKey& recipient) {
    return short_mac(sha256({text_bytes("surelink mac1"), recipient}), covered);
}

// A key for one message, so that its GCM nonce can be zero.
AesGcm cookie_cipher(ByteView message, const PublicKey& responder) {
    return AesGcm(hmac_sha256(sha256({text_bytes("surelink cookie"), responder}),
                              message.first(kCookieText)));
}

Mac size_mac(ByteView message, const Key& probe_key) {
    return short_mac(hmac_sha256(probe_key, text_bytes("surelink size")),
                     message.first(message.size() - sizeof(Mac)));
}

// A key for one message, so that its GCM nonce can be zero.
AesGcm address_cipher(ByteView message, const Key& probe_key) {
    return AesGcm(hmac_sha256(hmac_sha256(probe_key, text_bytes("surelink address")),
                              message.first(kAddressText)));
}

Mac read_mac(ByteView bytes) {
    Mac mac{};
    copy_bytes(bytes.first(mac.size()), mac.data());
    return mac;
}

Rate read_rate(const uint8_t* field) {
    const Rate rate(load64(field));
    return rate ? std::clamp(rate, kLowestRate, kHighestRate) : rate;
}

} // namespace

Bytes Hello::encode(size_t padded_size) const {
    Bytes out(std::max(padded_size, kSize));
    out[0] = version;
    out[1] = live;
    store16(&out[2], path);
    store32(&out[4], spi);
    store64(&out[8], max_receive_rate.bps());
    store64(&out[16], lowest_rate.bps());
    store16(&out[24], packet_size);
    store16(&out[26], options);
    if (out.size() >= kStampedSize) {
        store64(&out[28], run);
        store32(&out[36], serial);
    }
    return out;
}

std::optional<Hello> Hello::decode(ByteView payload) {
    if (payload.size() < kSize)
        return std::nullopt;
    Hello hello;
    hello.version = payload[0];
    hello.live = payload[1] & 1;
    hello.path = load16(&payload[2]);
    hello.spi = load32(&payload[4]);
    hello.max_receive_rate = read_rate(&payload[8]);
    hello.lowest_rate = read_rate(&payload[16]);
    hello.packet_size = load16(&payload[24]);
    hello.options = load16(&payload[26]);
    if (hello.options & kOptionStamped && payload.size() >= kStampedSize) {
        hello.run = load64(&payload[28]);
        hello.serial = load32(&payload[36]);
    }
    return hello;
}

size_t least_size(MessageType type) {
    switch (type) {
    case MessageType::initiation:
        return kInitiationOverhead + Hello::kSize;
    case MessageType::response:
        return kResponseOverhead + Hello::kSize;
    case MessageType::cookie:
        return kCookieOverhead + sizeof(Mac);
    case MessageType::size_probe:
    case MessageType::size_report:
        return kMessageHeader + kSizeFields + sizeof(Mac);
    case MessageType::address:
        return kAddressText + kAddressFields + AesGcm::kTag;
    case MessageType::kem_piece:
        return kPieceData + sizeof(Mac);
    }
    return 0;
}

Bytes start_message(MessageType type, uint32_t initiator_spi) {
    Bytes message(kMessageHeader);
    message[4] = static_cast<uint8_t>(type);
    store32(&message[8], initiator_spi);
    return message;
}

Mac short_mac(ByteView key, ByteView data) {
    return read_mac(hmac_sha256(key, data));
}

Mac mac1_of(ByteView message) {
    return read_mac(message.last(kMessageTrailer));
}

void append_macs(Bytes& message, const PublicKey& recipient, const std::optional<Mac>& cookie) {
    const Mac mac1 = compute_mac1(message, recipient);
    message.insert(message.end(), mac1.begin(), mac1.end());
    const Mac mac2 = cookie ? short_mac(*cookie, message) : Mac{};
    message.insert(message.end(), mac2.begin(), mac2.end());
}

bool valid_mac1(ByteView message, const PublicKey& recipient) {
    return equal_secrets(mac1_of(message),
                         compute_mac1(message.first(message.size() - kMessageTrailer), recipient));
}

bool valid_mac2(ByteView message, const Mac& cookie) {
    return equal_secrets(message.last(sizeof(Mac)),
                         short_mac(cookie, message.first(message.size() - sizeof(Mac))));
}

Bytes seal_cookie(const PublicKey& responder, uint32_t spi, const Mac& mac1, const Mac& cookie,
                  size_t size, const Random& random) {
    Bytes message = start_message(MessageType::cookie, spi);
    message.resize(std::max(size, least_size(MessageType::cookie)));
    random(MutableBytes(message).slice(kMessageHeader, 16));
    copy_bytes(cookie, &message[kCookieText]);
    cookie_cipher(message, responder).seal({}, mac1, MutableBytes(message).from(kCookieText));
    return message;
}

std::optional<Mac> open_cookie(ByteView message, const PublicKey& responder, const Mac& mac1) {
    Bytes text(message.begin() + kCookieText, message.end());
    if (!cookie_cipher(message, responder).open({}, mac1, text))
        return std::nullopt;
    return read_mac(text);
}

Bytes seal_size_message(MessageType type, const SizeMessage& content, uint32_t spi,
                        const Key& probe_key, size_t length, const Random& random) {
    Bytes message = start_message(type, spi);
    message.resize(length);
    random(MutableBytes(message).from(kMessageHeader)); // or a link might compress it
    store32(&message[kMessageHeader], content.search);
    store16(&message[kMessageHeader + 4], content.round);
    store16(&message[kMessageHeader + 6], content.size);
    copy_bytes(size_mac(message, probe_key), &message[length - sizeof(Mac)]);
    return message;
}

std::optional<SizeMessage> open_size_message(ByteView message, const Key& probe_key) {
    if (!equal_secrets(message.last(sizeof(Mac)), size_mac(message, probe_key)))
        return std::nullopt;
    const uint8_t* fields = &message[kMessageHeader];
    return SizeMessage{load32(fields), load16(fields + 4), load16(fields + 6)};
}

Bytes seal_address_message(const AddressMessage& content, uint32_t spi, const Key& probe_key,
                           size_t length) {
    Bytes message = start_message(MessageType::address, spi);
    message.resize(std::max(length, least_size(MessageType::address)));
    store32(&message[kMessageHeader], content.number);
    const MutableBytes text = MutableBytes(message).from(kAddressText);
    text[0] = static_cast<uint8_t>(content.kind);
    store64(&text[1], content.challenge);
    copy_bytes(content.next.address.bytes, &text[9]);
    store16(&text[25], content.next.port);
    address_cipher(message, probe_key).seal({}, {}, text);
    return message;
}

std::optional<AddressMessage> open_address_message(ByteView message, const Key& probe_key) {
    Bytes text(message.begin() + kAddressText, message.end());
    if (!address_cipher(message, probe_key).open({}, {}, text))
        return std::nullopt;
    return AddressMessage{AddressMessage::Kind{text[0]},
                          load64(&text[1]),
                          {Address::v6(&text[9]), load16(&text[25])},
                          load32(&message[kMessageHeader])};
}

Bytes seal_kem_piece(const KemPiece& piece, uint32_t spi, const Key& key, size_t length,
                     const Random& random) {
    Bytes message = start_message(MessageType::kem_piece, spi);
    message.resize(length - sizeof(Mac));
    random(MutableBytes(message).from(kPieceData + piece.data.size()));
    uint8_t* fields = &message[kMessageHeader];
    store32(fields, piece.number);
    fields[4] = piece.ends_round;
    fields[5] = piece.first_block;
    fields[6] = piece.data.size() / KemPiece::kBlock;
    store64(fields + 7, piece.has);
    copy_bytes(piece.data, message.data() + kPieceData);
    const Mac mac = short_mac(key, message);
    message.insert(message.end(), mac.begin(), mac.end());
    return message;
}

std::optional<KemPiece> open_kem_piece(ByteView message, const Key& key) {
    const ByteView covered = message.first(message.size() - sizeof(Mac));
    const uint8_t* fields = &message[kMessageHeader];
    const size_t size = fields[6] * KemPiece::kBlock;
    if (!equal_secrets(message.last(sizeof(Mac)), short_mac(key, covered)) ||
        kPieceData + size > covered.size())
        return std::nullopt;
    return KemPiece{load32(fields), bool(fields[4] & 1), fields[5], load64(fields + 7),
                    covered.slice(kPieceData, size)};
}

std::optional<SizeMessage> MtuWitness::handle_probe(const SizeMessage& probe) {
    if (probe.search < seen_.search)
        return std::nullopt;
    if (probe.search > seen_.search)
        seen_ = {probe.search, 0, 0};
    seen_.size = std::max(seen_.size, probe.size);
    if (probe.round <= seen_.round)
        return std::nullopt;
    seen_.round = probe.round;
    return seen_;
}

} // namespace surelink
