#include "core/dispersion/scrambler.hh"

#include <endian.h>

namespace surelink {
namespace {

constexpr size_t kLag = Scrambler::kMemory + 1, kWord = 8;

// The first byte is the lowest.
uint64_t load_word(const uint8_t* bytes) {
    uint64_t word;
    std::memcpy(&word, bytes, kWord);
    return le64toh(word);
}

void store_word(uint8_t* bytes, uint64_t word) {
    word = htole64(word);
    std::memcpy(bytes, &word, kWord);
}

void xor_of(const uint8_t* a, const uint8_t* b, MutableBytes out) {
    size_t i = 0;
    for (; i + kWord <= out.size(); i += kWord)
        store_word(&out[i], load_word(a + i) ^ load_word(b + i));
    for (; i < out.size(); ++i)
        out[i] = a[i] ^ b[i];
}

} // namespace

Scrambler::Scrambler(const Start& start) : sums_(kLag) {
    for (size_t i = 0; i < kMemory; ++i)
        sums_[i + 1] = sums_[i] ^ start[i];
}

Scrambler::Start Scrambler::start_for(const Key& key) {
    Start start{};
    hkdf_sha256({}, key, text_bytes("surelink scramble"), start);
    return start;
}

uint8_t* Scrambler::sums_for(size_t size) {
    sums_.resize(std::max(sums_.size(), kLag + size));
    return sums_.data() + kLag;
}

void Scrambler::scramble(MutableBytes bytes) {
    uint8_t* sums = sums_for(bytes.size());
    constexpr uint64_t kEachByte = 0x0101010101010101;
    uint64_t carry = sums[-1] * kEachByte;
    size_t i = 0;
    for (; i + kWord <= bytes.size(); i += kWord) {
        uint64_t word = load_word(&bytes[i]);
        word ^= word << 8;
        word ^= word << 16;
        word ^= word << 32;
        store_word(sums + i, word ^ carry);
        carry ^= (word >> 56) * kEachByte;
    }
    for (; i < bytes.size(); ++i)
        sums[i] = *(sums + i - 1) ^ bytes[i];
    xor_of(sums, sums - kLag, bytes);
}

void Scrambler::descramble(MutableBytes bytes) {
    uint8_t* sums = sums_for(bytes.size());
    xor_of(bytes.data(), sums - kLag, {sums, bytes.size()}); // each word needs only earlier ones
    xor_of(sums, sums - 1, bytes);
}

} // namespace surelink
