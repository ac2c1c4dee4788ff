// The interfaces by which a path's elements found each other, as released. Layer takes their place.
#pragma once

#include "elements/api/packets.hh"
#include "elements/api/path_stack.hh"

namespace surelink {

// Named by a limiter: SlotScheduler.
struct Limited {
    static constexpr const char* kName = "surelink::Limited";
    virtual ~Limited() = default;

    virtual Rate top_rate() const = 0;
    virtual Rate min_rate() const = 0;
    virtual Duration lead() const = 0;
    virtual Duration slot() const = 0;
    virtual bool follows_demand() const = 0;
    virtual const WireMeter* meter() const = 0; // null without a SurelinkESP

    // The limit must stay where it is. Changes count from the next review, for later cells.
    virtual int attach_limit(const RateLimit& limit, ErrorHandler* errh) = 0;
    virtual void review_limits(Time instant) = 0;
    virtual void govern() = 0; // the path's elements become Governed

    // In inner packets: what the path carries now, and at most in a mode.
    virtual Rate capacity() const = 0;
    virtual Rate capacity(Rate rate, size_t packet_size) const = 0;
    virtual Load load() const = 0;
};

// A path's element with a handler that shows on the WAN. Under a leak budget, it must refuse.
struct Governed {
    static constexpr const char* kRefusal = "that would leak: the graph has a ModeGovernor";
    bool governed = false;
};

// Downstream: CongestionFeedback, which adds the shim to each cell.
struct RateControl : Governed {
    static constexpr const char* kName = "surelink::RateControl";
    virtual ~RateControl() = default;

    virtual int attach_scheduler(ErrorHandler* errh) = 0;
    virtual bool controls() const = 0; // otherwise it only reports to the peer
    virtual Duration round_trip() const = 0;
    virtual Rate lowest_rate(Rate goal) const = 0;
    virtual Rate min_rate() const { return {}; }

    // The rate from this turn on, which only what arrived before `cutoff` may affect.
    virtual Rate rate_for(const CellPlan& plan, Time departure, Time cutoff, Rate goal) = 0;
    virtual void expect_cutoff(Time cutoff) = 0; // of the next turn
    virtual void retract_cutoff(Time) {}         // that turn has been brought forward
    virtual void note_stall(Time) {}             // the cells from then on may have left late
};

// Upstream of a SurelinkESP: SlotScheduler.
struct Turns {
    virtual ~Turns() = default;

    // The next turn comes no later than the first that may know of this event.
    virtual void bring_forward(Time event) = 0;
};

// Downstream: SurelinkESP.
struct CellPlanner : Governed {
    static constexpr const char* kName = "surelink::CellPlanner";
    virtual ~CellPlanner() = default;

    // `payload_size` is the size that the TFCPad insists on, or zero; nothing if there is no TFCPad.
    virtual int attach_scheduler(std::optional<size_t> payload_size, const RateControl* control,
                                 bool sampled, ErrorHandler* errh) = 0;
    virtual void attach_turns(Turns*) {}
    virtual void set_lowest_rate(Rate rate) = 0;
    virtual void set_limit(const RateLimit&) {} // all of the path's, as one
    virtual const WireMeter* meter() const { return nullptr; }

    // Only what arrived before `cutoff` may affect the plan.
    virtual CellPlan plan(Time departure, Time cutoff) = 0;
    virtual uint32_t reserve_sequence() = 0;
};

// Downstream: StealthSampler.
struct CellSampler {
    static constexpr const char* kName = "surelink::CellSampler";
    virtual ~CellSampler() = default;

    virtual int attach_scheduler(Element* scheduler, Rate rate, ErrorHandler* errh) = 0;
    virtual void prepare(Time cutoff, Rate rate, Rate goal) = 0; // for the next cell
};

// Downstream of a StealthSampler: SurelinkESP.
struct SaHolder {
    static constexpr const char* kName = "surelink::SaHolder";
    virtual ~SaHolder() = default;

    // From then on it seals what it is given, under the annotated next header.
    virtual int attach_sampler(ErrorHandler* errh) = 0;
    virtual const Key* probe_key(uint32_t spi, bool outbound) = 0;
    virtual Duration peer_gap() const = 0; // zero if unknown
    virtual bool peer_is_abrupt() const { return false; }
    virtual size_t packet_size() const = 0;

    // Where there is no scheduler: sets the SPI and sequence annotations, if there are keys.
    virtual bool number(Packet& packet) = 0;
};

// Downstream of a ConsistentHashSplit: StealthSampler.
struct PathSensor {
    static constexpr const char* kName = "surelink::PathSensor";
    virtual ~PathSensor() = default;

    virtual const Liveness& liveness() const = 0;
    virtual void watch(std::function<void()> on_change) = 0; // of its health
    virtual bool found_bad() const { return false; }         // by the monitor
};

// Downstream of a SurelinkESP: SurelinkSocket.
struct Origins {
    static constexpr const char* kName = "surelink::Origins";
    virtual ~Origins() = default;

    // The value of Endpoint::local that sends from there; zero if there are too many.
    virtual uint8_t name_origin(const std::string& device,
                                const std::optional<Address>& address) = 0;

    // The address from which datagrams would leave; nothing if there is no way.
    virtual std::optional<Address> source_for(const Endpoint& to) = 0;
    virtual void watch(std::function<void()> on_change) = 0; // of any such answer, perhaps
};

// Upstream: TFCPad.
struct CellSource : Governed {
    static constexpr const char* kName = "surelink::CellSource";
    virtual ~CellSource() = default;

    virtual size_t fixed_size() const = 0;
    virtual void expect_plans() = 0;
    virtual void prepare(const CellPlan& plan) = 0; // for the next pull
    virtual Load load() const { return {}; }
};

// Upstream: TFCQueue.
struct RateListener {
    static constexpr const char* kName = "surelink::RateListener";
    virtual ~RateListener() = default;

    virtual void on_rate(Rate rate, Duration slot, Duration rtt) = 0; // rtt is zero if unknown
    virtual void expect_more(bool) {}                                 // the rate may soon rise
    virtual Load load() const { return {}; }
};

// Upstream of several schedulers: PathDisperse. It speaks for them to the queue before it.
struct Fanout {
    static constexpr const char* kName = "surelink::Fanout";
    virtual ~Fanout() = default;

    virtual RateListener* listener_for(int output) = 0;
    virtual bool passes() const = 0; // whether enough of the paths work
};

} // namespace surelink
