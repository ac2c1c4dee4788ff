// How the elements of one path find, and talk to, each other.
//
// A SlotScheduler looks upstream through pull inputs and downstream through first outputs, past
// any stock elements, for neighbours that answer Element::cast() with one of these interfaces.
#pragma once

#include <click/element.hh>
#include <click/error.hh>

#include "core/address.hh"
#include "core/crypto.hh"
#include "core/limits/wire_meter.hh"
#include "core/probing/liveness.hh"

#include <algorithm>
#include <vector>

namespace surelink {

// What one cell's time on the wire is for. It is decided before any data is pulled.
struct CellPlan {
    bool carries_data = true; // otherwise the planner has used the time itself, or left it empty
    size_t payload_size = 0;  // zero leaves it to the source
    size_t packet_size = 0;   // on the wire, with that payload
    size_t fitting_size = 0;  // the same, if no mode had lowered it
    size_t outer_headers = 0; // IP and UDP
    uint32_t spi = 0;
    uint32_t cells_left = UINT32_MAX; // under this SPI, this one included
    uint32_t sequence = 0;            // that the cell will get
    unsigned shuffle_window = 1;      // as the peer wants it; 1 for none
    bool ecn = true;                  // whether marks on our cells mean congestion
    Rate rate_cap;                    // the peer's; zero for none
    bool has_shim = true;             // where there is a RateControl
    Duration peer_gap{};              // the longest between the peer's cells, if known
    bool moved = false;               // from this turn on, cells take another way
};

// What a ModeGovernor, a RateTimetable or a DataCap allows one path. Zeros are no limit.
struct RateLimit {
    Rate rate, floor; // now, and at the least
    Rate receive_rate, receive_floor;
    size_t packet_size = 0;
    Time until = kNever; // no change comes before
    bool follows_demand = false, resizes = false;
    bool can_rise = false; // at the next instant, if there is demand
};

// What has been offered to a path so far, and the bytes of it that wait.
struct Load {
    uint64_t bytes = 0, packets = 0, queued = 0;
};

// Named by those three: SlotScheduler.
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

// Schedulers and key holders introduce themselves to their neighbours before those initialize.
constexpr int kIntroductionPhase = Element::CONFIGURE_PHASE_DEFAULT - 1;

template <class Interface>
Interface* cast_to(Element* element) {
    return static_cast<Interface*>(element->cast(Interface::kName));
}

// Every such element that `from` pulls from, directly or not.
template <class Interface>
std::vector<Interface*> find_upstream(Element* from) {
    std::vector<Interface*> found;
    std::vector<Element*> reached{from};
    for (size_t i = 0; i < reached.size(); ++i)
        for (int port = 0; port < reached[i]->ninputs(); ++port) {
            Element* next =
                reached[i]->input_is_pull(port) ? reached[i]->input(port).element() : nullptr;
            if (!next || std::count(reached.begin(), reached.end(), next))
                continue;
            reached.push_back(next);
            if (Interface* interface = cast_to<Interface>(next))
                found.push_back(interface);
        }
    return found;
}

constexpr int kMaxHops = 64; // a graph may have loops

template <class Interface>
struct Downstream {
    Interface* element = nullptr;
    int input = 0; // at which the packets reach it
    int hops = 0;
    Element* itself = nullptr;
};

// The first such element that `from` pushes to from output `port`, directly or not.
template <class Interface>
Downstream<Interface> find_downstream(Element* from, int port) {
    for (int hop = 0; hop < kMaxHops && port < from->noutputs() && from->output_is_push(port);
         ++hop) {
        const int input = from->output(port).port();
        from = from->output(port).element();
        port = 0;
        if (Interface* interface = cast_to<Interface>(from))
            return {interface, input, hop, from};
    }
    return {};
}

} // namespace surelink
