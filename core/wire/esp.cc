#include "core/wire/esp.hh"

#include <cctype>
#include <charconv>

namespace surelink {
namespace {

constexpr size_t kAssociated = 8; // SPI and sequence number

AesGcm::Nonce nonce_of(const SaKeys& keys, ByteView packet) {
    AesGcm::Nonce nonce{};
    copy_bytes(keys.salt, nonce.data());
    copy_bytes(packet.slice(kAssociated, 8), &nonce[4]);
    return nonce;
}

// Takes the next word off `text`.
ByteView next_word(ByteView& text) {
    const auto space = [](uint8_t c) { return std::isspace(c) != 0; };
    const uint8_t* start = std::find_if_not(text.begin(), text.end(), space);
    const uint8_t* end = std::find_if(start, text.end(), space);
    text = text.from(end - text.begin());
    return {start, static_cast<size_t>(end - start)};
}

bool strip_hex_prefix(ByteView& word) {
    const bool present = word.size() > 2 && word[0] == '0' && word[1] == 'x';
    word = word.from(present ? 2 : 0);
    return present;
}

} // namespace

SaKeys SaKeys::derive(uint32_t spi, const Key& noise_key) {
    Secret<68> material;
    hkdf_sha256(Digest{}, noise_key, text_bytes("surelink sa"), material);
    SaKeys keys;
    keys.spi = spi;
    copy_bytes(ByteView(material).first(32), keys.key.data());
    copy_bytes(ByteView(material).slice(32, 4), keys.salt.data());
    copy_bytes(ByteView(material).last(32), keys.probe_key.data());
    return keys;
}

std::optional<SaKeys> SaKeys::of(uint32_t spi, ByteView key_and_salt) {
    SaKeys keys;
    const ByteView key = key_and_salt.first(key_and_salt.size() - keys.salt.size());
    keys.spi = spi;
    keys.short_key = key_and_salt.size() == 20;
    if (spi < kFirstSpi || !(keys.short_key || key_and_salt.size() == 36))
        return std::nullopt;
    copy_bytes(key, keys.key.data());
    copy_bytes(key_and_salt.from(key.size()), keys.salt.data());
    hkdf_sha256(keys.salt, key, text_bytes("surelink probe"), keys.probe_key);
    return keys;
}

std::optional<SaKeys> SaKeys::parse(ByteView text) {
    ByteView spi = next_word(text), hex = next_word(text);
    const int base = strip_hex_prefix(spi) ? 16 : 10;
    strip_hex_prefix(hex);

    uint32_t number = 0;
    Secret<36> material;
    const MutableBytes key_and_salt = MutableBytes(material).first(hex.size() / 2);
    const auto* end = reinterpret_cast<const char*>(spi.end());
    const auto read = std::from_chars(reinterpret_cast<const char*>(spi.data()), end, number, base);
    if (read.ec != std::errc() || read.ptr != end || !from_hex(hex, key_and_salt) ||
        !next_word(text).empty())
        return std::nullopt;
    return of(number, key_and_salt);
}

std::string SaKeys::log_line(bool outer_ipv6) const {
    std::array<uint8_t, 4> spi_bytes{};
    store32(spi_bytes.data(), spi);
    return std::string(outer_ipv6 ? R"("IPv6")" : R"("IPv4")") + R"(,"*","*","0x)" +
           to_hex(spi_bytes) + R"(","AES-GCM with 16 octet ICV [RFC4106]","0x)" +
           to_hex(ByteView(key).first(short_key ? 16 : 32)) + to_hex(salt) + R"(","NULL","")" +
           "\n";
}

OutboundSa::OutboundSa(const SaKeys& keys, uint64_t first_iv, uint32_t last_sequence)
    : keys_(keys), cipher_(keys.key, keys.short_key), first_iv_(first_iv),
      last_sequence_(last_sequence) {}

bool OutboundSa::seal(MutableBytes packet, size_t payload, uint8_t next_header, uint32_t sequence) {
    if (sequence <= sealed_ || sequence > reserved_)
        sequence = reserve();
    if (sequence == 0)
        return false;
    sealed_ = sequence;

    store32(&packet[0], keys_.spi);
    store32(&packet[4], sequence);
    store64(&packet[8], first_iv_ + sequence);
    uint8_t* trailer = &packet[kEspHeader + payload];
    const size_t padding = packet.size() - kEspOverhead - payload;
    for (size_t i = 1; i <= padding; ++i)
        *trailer++ = i;
    trailer[0] = padding;
    trailer[1] = next_header;
    cipher_.seal(nonce_of(keys_, packet), packet.first(kAssociated), packet.from(kEspHeader));
    return true;
}

Opened InboundSa::open(MutableBytes packet) {
    if (packet.size() < kEspOverhead)
        return {Drop::truncated};
    const uint32_t sequence = load32(&packet[4]);
    if (const Rejection rejection = window_.check(sequence))
        return {rejection};
    if (!cipher_.open(nonce_of(keys_, packet), packet.first(kAssociated), packet.from(kEspHeader)))
        return {Drop::bad_icv};
    window_.accept(sequence);

    const ByteView trailer = packet.last(kEspTrailer + kEspIcv);
    const size_t padded = packet.size() - kEspOverhead;
    if (trailer[0] > padded)
        return {Drop::bad_trailer};
    return {{}, sequence, padded - trailer[0], trailer[1]};
}

} // namespace surelink
