// Sizes, numbers and limits of the wire format. docs/wire.md has the whole of it.
//
//   IP | UDP | SPI 4 | sequence 4 | IV 8 | encrypted(payload | pad | pad length | next header) | ICV 16
#pragma once

#include "core/net/sizes.hh"

#include <cstdint>

namespace surelink {

constexpr size_t kEspHeader = 16;
constexpr size_t kEspTrailer = 2;
constexpr size_t kEspIcv = 16;
constexpr size_t kEspAlignment = 4;
constexpr size_t kEspOverhead = kEspHeader + kEspTrailer + kEspIcv;
constexpr uint32_t kFirstSpi = 256; // RFC 4303 reserves those below

constexpr uint8_t kNextHeaderIpv4 = 4;
constexpr uint8_t kNextHeaderIpv6 = 41;
constexpr uint8_t kNextHeaderNone = 59; // a dummy packet, RFC 4303 section 2.6
constexpr uint8_t kNextHeaderAggfrag = 144;
constexpr uint8_t kNextHeaderShim = 253; // the shim, and then an AGGFRAG payload or an IP packet

// Option bits of the handshake. Cells have the shim if both ends can, and either wants it.
constexpr uint16_t kOptionCanShim = 1;
constexpr uint16_t kOptionWantsShim = 2;
constexpr uint16_t kOptionUnpadded = 4;
constexpr uint16_t kOptionAbrupt = 64; // its rate may fall to its lowest from one cell to the next
constexpr uint16_t kOptionRoams = 128; // it takes address messages
constexpr uint16_t kOptionWantsReserve = 256; // of a fixed share of the peer's turns, for messages
constexpr uint16_t kOptionCanReserve = 512;
constexpr uint16_t kOptionStamped = 1024; // its Hello has a run and a serial number
constexpr uint16_t kOptionRepairs = 2048; // it wants repair on this path
constexpr uint16_t kOptionBonds = 4096;   // or across all of its paths
constexpr uint16_t kOptionHybrid = 8192;  // where both have this, ML-KEM follows the Noise messages

// Bits 3 to 5 are the logarithm of the window in which an end wants the cells for it shuffled.
constexpr uint16_t option_for_shuffle(unsigned window) {
    return window > 1 ? option_for_shuffle(window / 2) + 8 : 0;
}
constexpr unsigned shuffle_window(uint16_t options) { // 1 for none
    const unsigned logarithm = options >> 3 & 7;
    return logarithm < 2 ? 1 : 1 << logarithm;
}

// A cell that this many later ones have overtaken is given up, unless TFCUnpad is told otherwise.
constexpr uint32_t kReorderWindow = 1024;

constexpr size_t kAggfragHeader = 4;

// Outer IP packets. The smallest holds a handshake message over IPv6; the largest fits a jumbo frame.
constexpr size_t kMinPacketSize = 256;
constexpr size_t kMaxPacketSize = 9000;

// The size of the ESP packet that carries `payload` bytes.
constexpr size_t sealed_size(size_t payload) {
    return kEspHeader +
           (payload + kEspTrailer + kEspAlignment - 1) / kEspAlignment * kEspAlignment + kEspIcv;
}

} // namespace surelink
