// The sending half of stealth probing: it picks probes, and logs them and the peer's acks.
#pragma once

#include "core/probing/picker.hh"
#include "core/probing/ring_log.hh"

#include <deque>

namespace surelink {

struct Outgoing {
    uint32_t spi, sequence;
    Time time;
    Rate rate, goal; // zero without a scheduler
};

class Prober {
  public:
    static constexpr double kProbesPerSecond = 20; // at least, where there are that many packets
    static constexpr size_t kProbeEntry = 24, kAckEntry = 32;
    enum class AckKind : uint8_t { ack, nothing_new, silence };

    Prober(size_t log_size, uint64_t run)
        : probes_(kProbeEntry, log_size, run), acks_(kAckEntry, log_size, run) {}

    void set_least_share(Share share) { least_ = share; }
    void resize_logs(size_t log_size);

    // Returns the share under which the packet was drawn; the peer needs it to draw the same.
    Share handle_departure(const Outgoing& packet, const ProbeKeyOf& key_of);

    // `peer_time` is the shim's departure time.
    void handle_report(const ProbeField& field, uint32_t peer_time, Time arrival);
    void note_silence(Time time) { log_ack({}, AckKind::silence, time); }

    Share share() const { return needed_.code() > least_.code() ? needed_ : least_; }
    const RingLog& probes() const { return probes_; }
    const RingLog& acks() const { return acks_; }

  private:
    struct Sa {
        ProbePicker picker;
        uint32_t last_probe = 0, acked = 0;
        uint16_t received = 0;
    };
    struct Ack {
        uint32_t spi = 0, sequence = 0, window = 0;
        ProbeField field;
    };

    void meter(Time time);
    void find_news(Ack& ack);
    void log_ack(const Ack& ack, AckKind kind, Time time);

    Share least_, needed_ = Share::at_least(1);
    Time metered_since_;
    uint64_t metered_packets_ = 0, probes_before_ = 0;

    std::deque<Sa> sas_; // the newest first
    uint32_t peer_time_ = 0;
    Time last_logged_;
    uint8_t logged_verdict_ = 0;
    RingLog probes_, acks_;
};

} // namespace surelink
