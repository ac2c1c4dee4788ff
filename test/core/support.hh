// Packets and seeded randomness for the tests of core/.
#pragma once

#include "core/crypto/primitives.hh"
#include "core/net/ip.hh"
#include "core/base/units.hh"

#include <gtest/gtest.h>
#include <random>

namespace surelink::test {

constexpr Time kStart = Time(1000s);

inline size_t between(std::mt19937& random, size_t least, size_t most) {
    return least + random() % (most - least + 1);
}

inline Random seeded(unsigned seed) {
    return [engine = std::mt19937(seed)](MutableBytes bytes) mutable {
        for (uint8_t& byte : bytes)
            byte = engine();
    };
}

// A valid IP packet of random bytes. IPv6 needs a size of 40.
inline Bytes random_packet(std::mt19937& random, size_t size, bool ipv6 = false) {
    Bytes packet(size);
    for (uint8_t& byte : packet)
        byte = random();
    packet[0] = ipv6 ? 0x60 : 0x45;
    ip::set_length(packet);
    return packet;
}

inline Bytes copy(ByteView bytes) {
    return {bytes.begin(), bytes.end()};
}

} // namespace surelink::test
