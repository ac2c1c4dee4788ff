// The sending half of repair: it numbers symbols, and holds each until the peer is done with it or
// it is too old to help.
#pragma once

#include "core/base/fifo.hh"
#include "core/base/units.hh"
#include "core/repair/buffers.hh"
#include "core/wire/repair.hh"

namespace surelink {

class RepairSender {
  public:
    static constexpr Duration kLongestLife = 2s; // of a symbol; as a rule, six round trips

    // `seed` sets where the numbers start, so that the peer can tell one run from the next.
    RepairSender(uint32_t seed, Duration shortest_life)
        : first_(seed), shortest_life_(shortest_life) {}

    void handle_time(Time now);
    // `missing` has a bit for each symbol from `awaited` on, the highest of a byte first.
    void handle_report(uint32_t awaited, ByteView missing, Time now);

    // Whether the next symbol to resend suits that way. With `others`, it does not go the same way twice.
    bool can_resend(size_t way, size_t room, bool others);
    bool can_code(size_t room) const { return !held_.empty() && newest_size_ <= room; }

    // Each fills in its part of the header, and the last two the body.
    void add_symbol(RepairHeader& header, ByteView symbol, size_t way, Time now);
    void add_position(RepairHeader& header) const;
    void add_resent(RepairHeader& header, MutableBytes body, size_t way, Time now);
    void add_code(RepairHeader& header, MutableBytes body);

  private:
    struct Held {
        Bytes bytes;
        Time sent, resent;
        size_t way = 0; // by which it last left
        bool wanted = false;
    };

    void drop_first();

    Fifo<Held> held_;
    uint32_t first_; // the number of the first that is held, or else of the next
    Duration shortest_life_;
    size_t newest_size_ = 0;
    Fifo<uint32_t> wanted_;
    Buffers buffers_;
    Time last_symbol_;
    std::optional<Duration> round_trip_;
};

} // namespace surelink
