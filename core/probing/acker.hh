// The receiving half of stealth probing: it picks the peer's probes again, and counts them.
#pragma once

#include "core/base/fifo.hh"
#include "core/probing/picker.hh"

#include <deque>

namespace surelink {

// An authentic packet that is no replay.
struct Incoming {
    uint32_t spi, sequence;
    Share share;
    Time time;
    uint8_t overflows = 0; // changes when our socket has dropped datagrams
};

class Acker {
  public:
    // A probe that others overtook by more than this, or than kReorderWindow, is lost: TFCUnpad
    // may have given its cell up.
    static constexpr Duration kMaxOvertaken = 20ms;

    // Returns whether the packet is a probe.
    bool handle_arrival(const Incoming& packet, const ProbeKeyOf& key_of);

    // Fills in the ack, which reflects just what arrived before `cutoff`.
    void report(ProbeField& field, Time departure, Time cutoff);

  private:
    // The highest sequence number that had come by then.
    struct Progress {
        uint32_t sequence = 0;
        Time time;
    };
    struct Sa {
        ProbePicker picker;
        Fifo<Progress> recent{};
        uint32_t highest = 0, newest_probe = 0;
        uint16_t received = 0;
        Time newest_arrival{};
    };
    // The ack as it stands from `time` on.
    struct State {
        Time time, newest_arrival;
        uint32_t newest;
        uint16_t received;
        bool after_overflow;
    };

    Sa* find(uint32_t spi, const ProbeKeyOf& key_of);
    static bool in_time(Sa& sa, const Incoming& packet);

    std::deque<Sa> sas_; // the newest first
    uint8_t socket_overflows_ = 0;
    bool overflowed_ = false;
    Fifo<State> waiting_;
    std::optional<State> current_;
    uint8_t era_ = 0;
};

} // namespace surelink
