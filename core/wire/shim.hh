// The 32 bytes before the payload of a cell whose next header is 253. docs/wire.md has the layout.
#pragma once

#include "core/base/bytes.hh"
#include "core/base/units.hh"

namespace surelink {

// A counter or a time of which only the low bits travel.
template <unsigned Bits>
struct Wrapping {
    static constexpr uint32_t kMask = UINT32_MAX >> (32 - Bits);

    // The shortest way from `b` to `a`.
    static constexpr int32_t difference(uint32_t a, uint32_t b) {
        return static_cast<int32_t>((a - b) << (32 - Bits)) >> (32 - Bits);
    }
};

inline uint32_t wrapped_microseconds(Time time) {
    return static_cast<uint32_t>(time.time_since_epoch() / 1us);
}

struct Shim {
    static constexpr size_t kSize = 32;
    static constexpr size_t kFieldSize = 11; // of the typed field, which comes last
    static constexpr Duration kHoldUnit = 64us;

    // About this cell.
    uint32_t sequence = 0; // 24 bits; unlike ESP's, it runs on across keys
    uint32_t time = 0;     // of departure, in microseconds on the sender's clock

    // About the cells that came the other way. Counts are cumulative, so a lost report loses nothing.
    bool reporting = false;
    uint8_t overflows = 0; // 7 bits; changes when the reporter's own socket has dropped datagrams
    uint32_t newest = 0;   // 24 bits; the highest sequence number
    uint32_t received = 0; // 24 bits
    uint16_t marked = 0;   // with ECN's "congestion experienced"
    uint32_t delay = 0;    // 24 bits; least arrival less departure since the last report, in us
    uint16_t hold = 0;     // from the arrival of `newest` to `time`

    // The typed field is written as type 0, for a later element to fill in.
    void write(uint8_t* out) const {
        const auto store24 = [](uint8_t* p, uint32_t value) {
            p[0] = value >> 16;
            store16(p + 1, value);
        };
        std::memset(out, 0, kSize);
        out[0] = (reporting ? 0x80 : 0) | (overflows & 0x7f);
        store24(out + 1, sequence);
        store32(out + 4, time);
        store24(out + 8, newest);
        store24(out + 11, received);
        store24(out + 14, delay);
        store16(out + 17, hold);
        store16(out + 19, marked);
    }

    static Shim read(const uint8_t* in) {
        const auto load24 = [](const uint8_t* p) { return uint32_t{p[0]} << 16 | load16(p + 1); };
        Shim shim;
        shim.reporting = in[0] & 0x80;
        shim.overflows = in[0] & 0x7f;
        shim.sequence = load24(in + 1);
        shim.time = load32(in + 4);
        shim.newest = load24(in + 8);
        shim.received = load24(in + 11);
        shim.delay = load24(in + 14);
        shim.hold = load16(in + 17);
        shim.marked = load16(in + 19);
        return shim;
    }
};

} // namespace surelink
