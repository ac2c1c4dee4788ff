// The 16 bytes before the payload of a cell that can be repaired. docs/wire.md has the layout.
//
// A *symbol* is an AGGFRAG payload that holds data. Symbols are numbered, and a cell carries one,
// or a code of the last few, or a report on those that came the other way.
#pragma once

#include "core/base/bytes.hh"

#include <optional>

namespace surelink {

constexpr uint32_t kRepairWindow = 16384; // symbols that either end holds; 180 ms at 1 Gbit/s
constexpr uint32_t kCodeSpan = 64;        // the most symbols in a code

struct RepairHeader {
    static constexpr size_t kSize = 16;
    enum class Kind : uint8_t { report, symbol, resent, code };

    Kind kind = Kind::report;
    uint16_t turn = 0;   // counts the cells of this path
    uint32_t number = 0; // of the symbol; otherwise, of the next
    uint16_t behind = 0; // how many before that the sender still holds
    uint8_t span = 0;    // of a code: how many before that it covers
    uint16_t length = 0; // of what follows, without padding

    // About the other direction.
    uint8_t loss = 0;                  // on this path: the share's square root, in 255ths
    std::optional<uint32_t> awaited{}; // 24 bits; all symbols before it are done with

    // No AGGFRAG sub-type or IP version starts like this.
    static bool starts(ByteView cell) { return !cell.empty() && (cell[0] & 0xf8) == 0x80; }

    void write(uint8_t* out) const {
        out[0] = 0x80 | (awaited ? 4 : 0) | static_cast<uint8_t>(kind);
        out[1] = loss;
        store16(out + 2, turn);
        store32(out + 4, number);
        store16(out + 8, behind);
        store16(out + 10, length);
        store32(out + 12, uint32_t{span} << 24 | (awaited.value_or(0) & 0xffffff));
    }

    // Nothing if it is malformed.
    static std::optional<RepairHeader> read(ByteView cell) {
        if (cell.size() < kSize || !starts(cell))
            return std::nullopt;
        const RepairHeader header{
            Kind(cell[0] & 3),
            load16(&cell[2]),
            load32(&cell[4]),
            load16(&cell[8]),
            cell[12],
            load16(&cell[10]),
            cell[1],
            cell[0] & 4 ? std::optional(load32(&cell[12]) & 0xffffff) : std::nullopt};
        const bool sound =
            header.length <= cell.size() - kSize && header.behind <= kRepairWindow &&
            (header.kind == Kind::report || header.length != 0) &&
            (header.kind != Kind::code || (header.span != 0 && header.span <= kCodeSpan));
        return sound ? std::optional(header) : std::nullopt;
    }
};

} // namespace surelink
