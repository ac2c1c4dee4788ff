// What the fuzz targets share. scripts/fuzz runs them.
#pragma once

#include "core/net/ip.hh"
#include "core/base/units.hh"

#include <cstdio>
#include <cstdlib>
#include <map>

#define REQUIRE(condition)                                                                         \
    ((condition) ? void() : surelink::fuzz::fail(__FILE__, __LINE__, #condition))

namespace surelink::fuzz {

[[noreturn]] inline void fail(const char* file, int line, const char* condition) {
    std::fprintf(stderr, "%s:%d: not true: %s\n", file, line, condition);
    std::abort();
}

// Deals out the fuzzer's bytes, and then zeros.
class Input {
  public:
    explicit Input(ByteView bytes) : rest_(bytes) {}

    explicit operator bool() const { return !rest_.empty(); }

    // Each piece has its own allocation, so that ASan notices a read beyond it.
    Bytes take(size_t size) {
        const ByteView taken = rest_.first(size);
        rest_ = rest_.from(size);
        return {taken.begin(), taken.end()};
    }
    Bytes exactly(size_t size) {
        Bytes taken = take(size);
        taken.resize(size);
        return taken;
    }
    Bytes piece() { return take(number<uint16_t>() % 10'000); }
    Bytes rest() { return take(rest_.size()); }

    template <class Number = uint8_t>
    Number number() {
        uint64_t value = 0;
        for (const uint8_t byte : exactly(sizeof(Number)))
            value = value << 8 | byte;
        return static_cast<Number>(value);
    }

    // From a microsecond to half a minute, or nothing.
    Duration pause() {
        const uint8_t code = number();
        return (code & 15) * 1us * (1 << (code >> 4) * 7 / 5);
    }

    // One that has passed ip::trim, or none.
    Bytes packet() {
        Bytes bytes = piece();
        if (bytes.size() >= kIpv6Header && bytes[0] >> 4 == 6)
            store16(&bytes[4], bytes.size() - kIpv6Header);
        else if (bytes.size() >= kIpv4Header)
            store16(&bytes[2], bytes.size());
        ByteView whole = bytes;
        return ip::trim(whole) ? Bytes() : bytes;
    }

  private:
    ByteView rest_;
};

inline bool is_whole_packet(ByteView bytes) {
    ByteView trimmed = bytes;
    return !ip::trim(trimmed) && trimmed.size() == bytes.size();
}

using Run = void (*)(Input input);

inline std::map<std::string, Run>& targets() {
    static std::map<std::string, Run> all;
    return all;
}

struct Target {
    Target(const char* name, Run run) { targets()[name] = run; }
};

} // namespace surelink::fuzz
