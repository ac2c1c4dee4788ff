// Views of byte ranges, and big-endian fields inside them.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <utility>
#include <vector>

namespace surelink {

// The part of C++20's std::span that this project needs. Sub-ranges clamp to the range.
template <class T>
class Span {
  public:
    constexpr Span() = default;
    constexpr Span(T* data, size_t size) : data_(data), size_(size) {}
    template <class Range, class = decltype(static_cast<T*>(std::declval<Range&>().data()))>
    constexpr Span(Range&& range) // NOLINT(bugprone-forwarding-reference-overload)
        : data_(range.data()), size_(range.size()) {}

    constexpr T* data() const { return data_; }
    constexpr size_t size() const { return size_; }
    constexpr bool empty() const { return size_ == 0; }
    constexpr T* begin() const { return data_; }
    constexpr T* end() const { return data_ + size_; }
    constexpr T& operator[](size_t i) const { return data_[i]; }

    constexpr Span first(size_t n) const { return {data_, std::min(n, size_)}; }
    constexpr Span last(size_t n) const { return from(size_ - std::min(n, size_)); }
    constexpr Span from(size_t offset) const {
        offset = std::min(offset, size_);
        return {data_ + offset, size_ - offset};
    }
    constexpr Span slice(size_t offset, size_t n) const { return from(offset).first(n); }

  private:
    T* data_ = nullptr;
    size_t size_ = 0;
};

using ByteView = Span<const uint8_t>;
using MutableBytes = Span<uint8_t>;
using Bytes = std::vector<uint8_t>;

inline ByteView text_bytes(const char* text) {
    return {reinterpret_cast<const uint8_t*>(text), std::strlen(text)};
}

inline void copy_bytes(ByteView from, uint8_t* to) {
    std::copy(from.begin(), from.end(), to);
}

// Starts loading bytes that have waited in a queue, and so have left the nearest caches. They are
// asked into the second level, since the first has room for fewer requests than a packet has lines.
inline void prefetch(ByteView bytes) {
    for (size_t at = 0; at < bytes.size(); at += 64)
        __builtin_prefetch(&bytes[at], 0, 2);
}

inline uint16_t load16(const uint8_t* p) {
    return static_cast<uint16_t>(p[0] << 8 | p[1]);
}
inline uint32_t load32(const uint8_t* p) {
    return uint32_t{load16(p)} << 16 | load16(p + 2);
}
inline uint64_t load64(const uint8_t* p) {
    return uint64_t{load32(p)} << 32 | load32(p + 4);
}
inline void store16(uint8_t* p, uint16_t value) {
    p[0] = static_cast<uint8_t>(value >> 8);
    p[1] = static_cast<uint8_t>(value);
}
inline void store32(uint8_t* p, uint32_t value) {
    store16(p, static_cast<uint16_t>(value >> 16));
    store16(p + 2, static_cast<uint16_t>(value));
}
inline void store64(uint8_t* p, uint64_t value) {
    store32(p, static_cast<uint32_t>(value >> 32));
    store32(p + 4, static_cast<uint32_t>(value));
}

} // namespace surelink
