// Our layers, for a released element that looks for the interfaces of stack_interfaces.hh.
#pragma once

#include "compat/ports.hh"
#include "compat/stack_interfaces.hh"
#include "elements/runtime/attachment.hh"

#include <map>

namespace surelink::compat {

// The pull-to-push elements that have said that they are schedulers, with their Turns if any.
struct Schedulers : std::map<const Element*, Turns*> {};

class OwnLayer final : public RateListener,
                       public CellSource,
                       public Limited,
                       public RateControl,
                       public CellSampler,
                       public PathSensor,
                       public CellPlanner,
                       public SaHolder,
                       public Origins,
                       public Fanout {
  public:
    OwnLayer(Element* element, Layer* layer) : element_(element), layer_(layer) {}

    // Null unless the element is ours, and had that interface.
    template <class Interface>
    static Interface* of(Element* element) {
        auto* layer = static_cast<Layer*>(element->cast(Layer::kName));
        const bool fans_out = !layer && element->port_cast(true, 0, Layer::kName);
        const auto is = [&](Role role) { return layer && layer->role() == role; };
        const bool fits =
            (same<Interface, Fanout> && fans_out) ||
            (same<Interface, RateListener> && is(Role::queue)) ||
            (same<Interface, CellSource> && is(Role::cells)) ||
            (same<Interface, Limited> && is(Role::clock)) ||
            (same<Interface, RateControl> && is(Role::feedback)) ||
            ((same<Interface, CellSampler> || same<Interface, PathSensor>)&&is(Role::sampler)) ||
            ((same<Interface, CellPlanner> || same<Interface, SaHolder>)&&is(Role::seal)) ||
            (same<Interface, Origins> && is(Role::carrier));
        return fits ? &find(element, layer) : nullptr;
    }

  private:
    template <class A, class B>
    static constexpr bool same = std::is_same_v<A, B>;

    static OwnLayer& find(Element* element, Layer* layer) {
        auto& all = attachment<std::map<std::pair<Element*, Layer*>, OwnLayer>>(element->router());
        return all.try_emplace({element, layer}, element, layer).first->second;
    }

    // After an error, the graph fails to load when the layer itself asks.
    PathStack& path() const {
        path_ = path_ ? path_ : PathStack::of(element_, ErrorHandler::default_handler());
        return path_ ? *path_ : stand_in_;
    }

    // The nearest pull-to-push element is the caller, and becomes the clock of the path.
    Element* scheduler() const {
        Element* at = element_;
        for (int hop = 0; at && hop < kMaxHops; ++hop) {
            if (at->input_is_pull(0) && at->output_is_push(0))
                return at;
            const std::vector<PortOf> before = feeders(at, 0);
            at = !at->output_is_push(0) ? successor(at, 0).element
                 : before.empty()       ? nullptr
                                        : before[0].element;
        }
        return nullptr;
    }
    int attach_scheduler(ErrorHandler* errh) override {
        Element* clock = scheduler();
        if (clock)
            attachment<Schedulers>(clock->router()).try_emplace(clock);
        return PathStack::of(clock && layer_at(clock) ? clock : element_, errh) ? 0 : -1;
    }

    // A queue.
    void on_rate(Rate rate, Duration slot, Duration rtt) override {
        stand_in_.pace.current = rate;
        stand_in_.pace.slot = slot;
        stand_in_.feedback.round_trip = rtt;
        layer_->join(stand_in_, ErrorHandler::default_handler());
        layer_->on_event(stand_in_, PathEvent::rate, {});
    }
    void expect_more(bool soon) override {
        stand_in_.limit.can_rise = soon;
        layer_->on_event(stand_in_, PathEvent::limit, {});
    }
    Load load() const override {
        return layer_->role() == Role::clock ? path().load() : layer_->load();
    }
    RateListener* listener_for(int output) override {
        return &find(element_, layer_at(element_, true, output));
    }
    bool passes() const override {
        const auto paths =
            PathStack::measured_after(element_, 0, false, ErrorHandler::default_handler());
        return !paths || paths->empty() || paths->front()->passes();
    }

    // What makes the cells.
    size_t fixed_size() const override {
        PathStack asked;
        layer_->join(asked, ErrorHandler::default_handler());
        return asked.fixed_cell_size;
    }
    void expect_plans() override { attach_scheduler(ErrorHandler::default_handler()); }
    void prepare(const CellPlan& given) override {
        CellPlan plan = given;
        layer_->prepare(plan);
    }

    // A clock.
    Rate top_rate() const override { return path().top_rate(); }
    Rate min_rate() const override { return path().min_rate(); }
    Duration lead() const override { return path().lead(); }
    Duration slot() const override { return path().slot(); }
    bool follows_demand() const override { return path().follows_demand(); }
    const WireMeter* meter() const override { return path().meter(); }
    int attach_limit(const RateLimit& limit, ErrorHandler* errh) override {
        return path().attach_limit(limit, errh);
    }
    void review_limits(Time instant) override { path().review_limits(instant); }
    void govern() override { path().govern(); }
    Rate capacity() const override { return path().capacity(); }
    Rate capacity(Rate rate, size_t size) const override { return path().capacity(rate, size); }

    // Feedback.
    bool controls() const override { return path().feedback.controls; }
    Duration round_trip() const override { return path().feedback.round_trip; }
    Rate lowest_rate(Rate goal) const override {
        return controls() ? capped(goal, min_rate()) : goal;
    }
    Rate rate_for(const CellPlan& given, Time departure, Time cutoff, Rate goal) override {
        CellPlan plan = given;
        plan.departure = departure;
        plan.cutoff = cutoff;
        plan.allowed = goal;
        plan.rate_cap = {};
        layer_->prepare(plan);
        return plan.rate ? plan.rate : goal;
    }
    void expect_cutoff(Time time) override { layer_->on_event(path(), PathEvent::cutoff, time); }
    void retract_cutoff(Time time) override {
        layer_->on_event(path(), PathEvent::earlier_cutoff, time);
    }
    void note_stall(Time since) override {
        path().pace.stall = 1s; // these interfaces do not say
        layer_->on_event(path(), PathEvent::stall, since);
    }

    // A sampler.
    int attach_scheduler(Element*, Rate rate, ErrorHandler* errh) override {
        const int result = attach_scheduler(errh);
        path().pace.top = rate;
        return result;
    }
    void prepare(Time cutoff, Rate rate, Rate goal) override {
        path().pace.current = rate;
        path().pace.asked = goal;
        CellPlan plan;
        plan.cutoff = cutoff;
        layer_->prepare(plan);
    }
    const Liveness& liveness() const override { return *path().sampler.liveness; }
    bool found_bad() const override { return path().sampler.found_bad(); }
    void watch(std::function<void()> on_change) override {
        if (layer_->role() == Role::carrier)
            carrier().watch(std::move(on_change));
        else
            path().sampler.watchers.push_back(std::move(on_change));
    }

    // A seal.
    int attach_scheduler(std::optional<size_t>, const RateControl*, bool,
                         ErrorHandler* errh) override {
        return attach_scheduler(errh);
    }
    void attach_turns(Turns* turns) override {
        attachment<Schedulers>(element_->router())[scheduler()] = turns;
    }
    void set_lowest_rate(Rate rate) override {
        attach_scheduler(ErrorHandler::default_handler());
        path().pace.coming = rate;
    }
    void set_limit(const RateLimit& limit) override {
        path().limit = limit;
        layer_->on_event(path(), PathEvent::limit, {});
    }
    CellPlan plan(Time departure, Time cutoff) override {
        CellPlan plan;
        plan.departure = departure;
        plan.cutoff = cutoff;
        layer_->prepare(plan);
        if (plan.carries_data)
            plan.payload_size -= layer_->overhead(plan) + path().bytes_above(*layer_, plan);
        else
            layer_->use_turn(plan);
        return plan;
    }
    uint32_t reserve_sequence() override {
        OutboundSa* sa = path().seal.control->outbound();
        return sa ? sa->reserve() : 0;
    }
    int attach_sampler(ErrorHandler* errh) override {
        return PathStack::of(element_, errh) ? 0 : -1;
    }
    const Key* probe_key(uint32_t spi, bool outbound) override {
        return path().seal.probe_key(spi, outbound);
    }
    Duration peer_gap() const override { return path().seal.peer_gap; }
    bool peer_is_abrupt() const override { return path().seal.peer_is_abrupt; }
    size_t packet_size() const override { return path().seal.packet_size; }
    bool number(Packet& packet) override {
        layer_->number(packet);
        return anno::sequence(packet) != 0;
    }

    // A carrier.
    Carrier& carrier() { return static_cast<Carrier&>(*layer_); }
    uint8_t name_origin(const std::string& device, const std::optional<Address>& address) override {
        return carrier().name_exit(device, address);
    }
    std::optional<Address> source_for(const Endpoint& to) override {
        return carrier().source_for(to);
    }

    Element* element_;
    Layer* layer_;
    mutable PathStack* path_ = nullptr;
    mutable PathStack stand_in_;
};

} // namespace surelink::compat
