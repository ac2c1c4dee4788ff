// One end of a repaired stream, over one path or several: it decides what each turn carries.
//
// A turn goes to the first of these: a request that is due, a symbol that the peer has asked for, a
// code that the measured loss calls for, new data, a spare code, a report. None of it shows outside
// the cell, so all of it may follow inner traffic.
#pragma once

#include "core/base/token_bucket.hh"
#include "core/repair/loss_meter.hh"
#include "core/repair/receiver.hh"
#include "core/repair/sender.hh"

namespace surelink {

class Repairer {
  public:
    struct Way {
        bool carries = true; // otherwise it gets only reports
        LossMeter meter;
        uint8_t peer_loss = 0; // as in the header
        double reserve = 0;    // the share of a full path's turns that go to codes

        uint16_t turn = 0;
        double owed = 0;                      // codes
        unsigned since_code = 0, spacing = 1; // turns; of spare codes
        unsigned since_request = 0;
        uint64_t requests = 0; // that it has carried
        Time requested;
    };

    // A bond must outwait the difference between its paths' delays, and a path's falling silent.
    Repairer(size_t paths, uint32_t seed)
        : ways(paths), receiver(paths > 1 ? 500ms : 200ms),
          sender_(seed, paths > 1 ? 1000ms : 500ms) {}

    // Starts a turn for a cell of that size, and returns whether new data may have it.
    bool start_turn(size_t way, size_t size, Time now);
    // One of these two ends it. The symbol is in place, behind the room for the header.
    void fill_with_symbol(size_t way, MutableBytes cell, size_t symbol_size, Time now);
    void fill(size_t way, MutableBytes cell, Time now);

    Rejection handle_cell(size_t way, ByteView cell, uint8_t overflows, Time now,
                          RepairReceiver::Sink& sink);

    std::vector<Way> ways;
    RepairReceiver receiver;
    struct {
        uint64_t symbols = 0, codes = 0, resent = 0;
    } sent;

  private:
    enum class Need { none, request, resend, code };

    bool may_request(const Way& way, Time now, Duration after_new, Duration after_old) const;
    RepairHeader start_header(Way& way);

    RepairSender sender_;
    // Codes are made in the slot, a few microseconds each, so they must not be able to fill it.
    TokenBucket coding_{25us, 48};
    Need need_ = Need::none; // of this turn
};

} // namespace surelink
