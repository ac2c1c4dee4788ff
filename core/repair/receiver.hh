// The receiving half of repair: it delivers symbols once and in order, mends holes from codes, and
// asks for what those do not mend.
//
// Taking a cell in costs a copy at most. All else is done by work(), in small steps.
#pragma once

#include "core/base/drops.hh"
#include "core/repair/buffers.hh"
#include "core/shaping/lateness.hh"
#include "core/wire/repair.hh"

#include <map>

namespace surelink {

class RepairReceiver {
  public:
    struct Sink {
        virtual ~Sink() = default;
        // `skipped` symbols are lost just before it. Where that is unknown, it is 1.
        virtual void on_symbol(ByteView symbol, uint32_t skipped) = 0;
    };
    struct Counts {
        uint64_t delivered = 0, decoded = 0, resent = 0, given_up = 0; // symbols
    };

    // Within this time the sender says that it has given a symbol up, unless it has gone.
    static constexpr Duration kLongestWait = 2500ms;
    static constexpr size_t kMaxCodes = 2048;

    // It asks for a hole after that time at the latest, while the sender still has the symbol.
    explicit RepairReceiver(Duration longest_patience) : longest_patience_(longest_patience) {}

    bool starts_run(const RepairHeader& header, Time now) const;
    void set_longest_wait(Duration wait) { longest_wait_ = wait; }

    // `expect_codes` makes it keep the last symbols that it delivers, which codes may cover.
    Rejection handle_cell(const RepairHeader& header, ByteView body, Time now, bool expect_codes,
                          Sink& sink);
    // Cells of another kind have come in between, so no hole before them is worth a wait.
    void handle_interruption() {
        skipped_ = std::max(skipped_, 1U);
        floor_ = std::max(floor_, end_);
    }

    Time deadline() const;
    void work(Time now, Sink& sink);

    std::optional<uint32_t> awaited() const;
    uint64_t requests() const { return requests_; } // rises with each hole that is asked for
    bool is_asking() const { return next_ < examined_; }
    // Writes the bits for RepairSender::handle_report, and returns their size.
    size_t write_missing(MutableBytes out);

    size_t held() const { return end_ - next_; } // with the holes
    Duration wait(Time now) const { return lateness_.wait(now); }
    Counts counts;

  private:
    struct Slot {
        Bytes bytes; // empty in a hole, and perhaps once it is delivered
        Time seen;   // when it was first known to exist
    };
    struct Code {
        uint64_t begin;
        uint16_t seed;
        Bytes bytes;
    };
    using Codes = std::multimap<uint64_t, Code>; // by their ends

    uint64_t first() const { return end_ - slots_.size(); }
    Slot& slot(uint64_t index) { return slots_[index - first()]; }
    const Slot& slot(uint64_t index) const { return slots_.begin()[index - first()]; }
    bool lacks(uint64_t index) const { return index < first() || slot(index).bytes.empty(); }

    std::optional<uint64_t> locate(const RepairHeader& header, Time now);
    void learn_of(uint64_t end, Time now);
    Rejection add_symbol(uint64_t index, bool resent, ByteView bytes, Time now, bool keep,
                         Sink& sink);
    Rejection add_code(uint64_t end, const RepairHeader& header, ByteView bytes);
    void deliver(ByteView symbol, Sink& sink);
    void advance();
    Time ask_at() const;
    bool mend(uint64_t hole);
    bool solve(const std::vector<uint64_t>& holes, const std::vector<Codes::iterator>& codes);

    // Indices are the symbols' numbers, with more bits. Zero is before the first cell.
    uint64_t next_ = 0, end_ = 0; // to deliver; and after the newest that is known to exist
    uint64_t floor_ = 0;          // the sender has none before it
    uint64_t examined_ = 0;       // the holes before it are being asked for
    Fifo<Slot> slots_;            // up to end_, from kCodeSpan before next_
    Codes codes_;
    Buffers buffers_;
    Lateness lateness_;
    Duration longest_patience_, longest_wait_ = kLongestWait;
    bool changed_ = false; // so that the first hole may be mended now
    uint32_t skipped_ = 0;
    uint64_t requests_ = 0;
    Time now_, heard_, last_code_, last_symbol_;
    uint32_t last_run_ = 0; // where the peer's run before this one ended, and when
    Time last_run_ended_;
};

} // namespace surelink
