// One path: its layers, from the queue down to the carrier, and what they know of each other.
//
// This is the only code that walks the graph. It finds a path's layers once, past any stock elements,
// and checks their order. From then on a layer states facts here, and reads those of the others.
#pragma once

#include "core/limits/wire_meter.hh"
#include "core/path/path_control.hh"
#include "core/probing/liveness.hh"
#include "elements/api/layer.hh"

#include <deque>

namespace surelink {

// Clocks find their paths first. Other elements may ask from Click's default phase on.
constexpr int kClockPhase = Element::CONFIGURE_PHASE_DEFAULT - 1;

// The most bytes between ESP and the AGGFRAG header, so that the smallest packet has room for data.
constexpr size_t kMaxLayerBytes = 160;

// What a ModeGovernor, a RateTimetable or a DataCap allows one path. Zeros are no limit.
struct RateLimit {
    Rate rate, floor; // now, and at the least
    Rate receive_rate, receive_floor;
    size_t packet_size = 0;
    Time until = kNever; // no change comes before
    bool follows_demand = false, resizes = false;
    bool can_rise = false; // at the next instant, if there is demand
};

class PathStack {
  public:
    // ---- Finding paths, in initialize(). After an error, which they report, these give nothing.

    static PathStack* of(Element* layer, ErrorHandler* errh);
    static PathStack* assemble(Element* head, Layer* layer, ErrorHandler* errh);
    // The path whose seal gets that output's packets on its way in.
    static PathStack* entered_by(Element* from, int output, ErrorHandler* errh);
    // The paths whose received cells reach that element's first input.
    static std::optional<std::vector<PathStack*>> received_by(Element* to, ErrorHandler* errh);
    // The paths whose samplers get them on the way out. Without `every_branch`, only first outputs
    // are followed, and no further than the next element that picks a path or a peer.
    static std::optional<std::vector<PathStack*>>
    measured_after(Element* from, int output, bool every_branch, ErrorHandler* errh);
    static PathStack& so_far(Element* layer);          // an empty one, if it has not been found yet
    static std::deque<PathStack>& all(Router* router); // that have been found so far
    static int check_only_sealed_input(Element* carrier, ErrorHandler* errh);

    // ---- Its layers

    Element* element(Role role) const; // the highest, or null
    bool has(Role role) const { return element(role) != nullptr; }
    std::string name(Role role) const { return has(role) ? element(role)->name().c_str() : ""; }
    Carrier* carrier() const;
    // Whether the seal gets that layer's packets as they are, not within somebody's encapsulation.
    bool seals(const Layer& layer) const { return seal_ && index_of(layer) >= first_sealed_; }
    // What the layers add to a cell before it reaches that one.
    size_t bytes_above(const Layer& layer, const CellPlan& plan) const;
    // What a cell takes on the wire, as configured. Zero where the layers do not make cells.
    size_t usual_size() const;

    // ---- Turns

    CellPlan plan(Time departure);
    void use_turn(const CellPlan& plan) { seal_->use_turn(plan); }
    void number(Packet& packet) { seal_->number(packet); }
    // Annotates a packet that the clock has pulled, and returns its size on the wire.
    size_t dispatch(Packet& packet, const CellPlan& plan);
    Time cutoff_for(Time departure) const;
    void tell(PathEvent event, Time time = {});
    void resume(const PathStack& before);    // at its rate, after a hot swap
    void add_pace_of(const PathStack& path); // for the stack of a queue that several paths share

    // ---- Facts, by the layer that states them

    struct Pace {
        Rate top, asked, coming; // as configured; as written since; and soon, if that is lower
        Duration slot{}, lead{};
        size_t overhead = 0; // that elements add which are no layers
        Rate current{};
        Duration stall{};            // how long the last one was
        bool counts_packets = false; // of any size, so its rates are not really in bits
    } pace;
    size_t fixed_cell_size = 0;
    std::optional<Duration> reorder_limit; // as written to the TFCUnpad that gets its cells
    uint16_t options = 0;                  // bits for the handshake, from the layers above the seal
    struct {
        bool controls = false; // otherwise it only reports to the peer
        Rate min_rate;
        Duration round_trip{}; // zero if unknown
    } feedback;
    struct {
        const Liveness* liveness = nullptr;
        std::function<bool()> found_bad;             // by the monitor
        std::vector<std::function<void()>> watchers; // called when its health changes
        std::function<bool()> only_throttled;        // which is one way of being found bad
    } sampler;
    struct {
        PathControl* control = nullptr;
        const WireMeter* meter = nullptr;
        std::function<const Key*(uint32_t spi, bool outbound)> probe_key;
        size_t packet_size = 0;
        Duration peer_gap{}; // zero if unknown
        bool peer_is_abrupt = false;
        bool has_keys = false; // an element before its input 1 has taken charge of them
    } seal;
    std::function<bool()> group_passes; // for one of several paths that work only together

    Health health() const { return sampler.liveness ? sampler.liveness->health() : Health::up; }
    bool passes() const { return group_passes ? group_passes() : health() != Health::silent; }
    Rate goal() const { return capped(capped(pace.asked, peer_cap_), limit.rate); }
    Rate lowest_rate() const; // that the peer must expect

    // ---- For limiters

    RateLimit limit;       // all of them, as one
    bool governed = false; // then every handler that shows on the WAN must refuse, with these words
    static constexpr const char* kRefusal = "that would leak: the graph has a ModeGovernor";

    Rate top_rate() const { return pace.top; }
    Rate min_rate() const { return feedback.min_rate ? feedback.min_rate : kDefaultMinRate; }
    Duration lead() const { return pace.lead; }
    Duration slot() const { return pace.slot; }
    bool follows_demand() const { return limit.follows_demand; }
    const WireMeter* meter() const { return seal.meter; }
    void govern() { governed = true; }

    // The limit must stay where it is. Changes count from the next review, for later cells.
    int attach_limit(const RateLimit& added, ErrorHandler* errh);
    void review_limits(Time instant);

    // In inner packets: what the path carries now, and at most in a mode.
    Rate capacity() const { return inner_rate(pace.current, last_size_); }
    Rate capacity(Rate rate, size_t packet_size) const;
    Load load() const;

  private:
    friend class PathFinder;
    struct Member {
        Layer* layer;
        Element* element;
    };

    size_t index_of(const Layer& layer) const;
    Rate inner_rate(Rate rate, size_t packet_size) const;

    std::vector<Member> members_; // from the highest to the lowest
    size_t head_ = 0;             // the clock's place among them
    size_t first_sealed_ = 0;
    Layer* seal_ = nullptr;
    bool refused_ = false;

    std::vector<const RateLimit*> limits_;
    Rate peer_cap_;
    uint64_t turns_ = 0;
    size_t last_size_ = 0, fitting_size_ = 0, cell_overhead_ = 0; // on the wire
};

} // namespace surelink
