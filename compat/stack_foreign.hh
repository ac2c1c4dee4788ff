// A released element that has the interfaces of stack_interfaces.hh, as a layer for our paths.
#pragma once

#include "compat/stack_own.hh"

namespace surelink::compat {

template <class Interface>
Interface* foreign(Element* element) {
    return element ? static_cast<Interface*>(element->cast(Interface::kName)) : nullptr;
}

class ForeignCarrier final : public Carrier {
  public:
    explicit ForeignCarrier(Origins* origins) : origins_(origins) {}

  private:
    uint8_t name_exit(const std::string& device, const std::optional<Address>& address) override {
        return origins_->name_origin(device, address);
    }
    std::optional<Address> source_for(const Endpoint& to) override {
        return origins_->source_for(to);
    }
    void watch(std::function<void()> on_change) override { origins_->watch(std::move(on_change)); }

    Origins* origins_;
};

// A foreign scheduler, which calls its neighbours itself.
class ForeignClock final : public Layer {
  public:
    explicit ForeignClock(Element* element)
        : element_(element), limited_(foreign<Limited>(element)) {}

  private:
    Role role() const override { return Role::clock; }
    int join(PathStack& path, ErrorHandler*) override {
        path.pace = {kHighestRate, kHighestRate, Rate(), 1ms};
        if (limited_)
            path.pace = {limited_->top_rate(), kHighestRate, Rate(), limited_->slot(),
                         limited_->lead()};
        return 0;
    }
    void on_event(PathStack& path, PathEvent event, Time time) override {
        if (Turns* turns = attachment<Schedulers>(element_->router())[element_];
            turns && event == PathEvent::urgent)
            turns->bring_forward(time);
        if (!limited_ || event != PathEvent::limit)
            return;
        limit_ = path.limit;
        if (!std::exchange(attached_, true))
            limited_->attach_limit(limit_, ErrorHandler::default_handler());
        if (path.governed)
            limited_->govern();
        limited_->review_limits(time);
    }

    Element* element_;
    Limited* limited_;
    RateLimit limit_;
    bool attached_ = false;
};

class ForeignLayer final : public Layer, private Turns {
  public:
    ForeignLayer(Element* element, int output)
        : fanout_(foreign<Fanout>(element)), queue_(foreign<RateListener>(element)),
          source_(foreign<CellSource>(element)), control_(foreign<RateControl>(element)),
          sampler_(foreign<CellSampler>(element)), sensor_(foreign<PathSensor>(element)),
          planner_(foreign<CellPlanner>(element)), holder_(foreign<SaHolder>(element)) {
        if (fanout_ && output >= 0)
            queue_ = fanout_->listener_for(output);
    }

    Role role() const override {
        return source_               ? Role::cells
               : queue_              ? Role::queue
               : control_            ? Role::feedback
               : sampler_ || sensor_ ? Role::sampler
               : planner_ || holder_ ? Role::seal
                                     : Role::header;
    }

  private:
    int join(PathStack& path, ErrorHandler* errh) override {
        path_ = &path;
        Element* clock = path.element(Role::clock);
        driven_ = clock && !dynamic_cast<ForeignClock*>(layer_at(clock));
        if (fanout_)
            path.group_passes = [this] { return fanout_->passes(); };
        if (source_)
            path.fixed_cell_size = source_->fixed_size();
        if (control_)
            path.feedback = {control_->controls(), control_->min_rate(), {}};
        if (sensor_) {
            path.sampler.liveness = &sensor_->liveness();
            path.sampler.found_bad = [this] { return sensor_->found_bad(); };
            sensor_->watch([&path] {
                for (const auto& watcher : path.sampler.watchers)
                    watcher();
            });
        }
        if (planner_)
            path.seal.meter = planner_->meter();
        if (holder_) {
            path.seal.probe_key = [this](uint32_t spi, bool out) {
                return holder_->probe_key(spi, out);
            };
            path.seal.packet_size = holder_->packet_size();
            if (path.has(Role::sampler) && !foreign<PathSensor>(path.element(Role::sampler)) &&
                holder_->attach_sampler(errh) < 0)
                return -1;
        }
        return driven_ ? attach(path, errh) : 0;
    }

    int attach(PathStack& path, ErrorHandler* errh) {
        if (source_ && path.has(Role::seal))
            source_->expect_plans();
        if (control_)
            return control_->attach_scheduler(errh);
        if (sampler_ && path.has(Role::seal))
            return sampler_->attach_scheduler(path.element(Role::clock), path.top_rate(), errh);
        if (!planner_)
            return 0;
        planner_->attach_turns(this);
        planner_->set_lowest_rate(lowest_ = path.lowest_rate());
        Element* feedback = path.element(Role::feedback);
        RateControl* control = foreign<RateControl>(feedback);
        return planner_->attach_scheduler(
            path.has(Role::cells) ? std::optional(path.fixed_cell_size) : std::nullopt,
            control || !feedback ? control : OwnLayer::of<RateControl>(feedback),
            path.has(Role::sampler), errh);
    }

    size_t overhead(const CellPlan& plan) const override {
        return control_ && plan.has_shim ? Shim::kSize : 0;
    }

    void prepare(CellPlan& plan) override {
        if (planner_)
            take_plan(plan);
        if (holder_)
            follow_peer();
        if (control_) {
            plan.rate = control_->rate_for(plan, plan.departure, plan.cutoff, plan.goal());
            path_->feedback.round_trip = control_->round_trip();
        }
        if (sampler_ && plan.payload_size)
            sampler_->prepare(plan.cutoff, path_->pace.current, plan.goal());
        if (source_ && plan.payload_size)
            source_->prepare(plan);
    }

    // Its payload size allows for the shim already.
    void take_plan(CellPlan& plan) {
        if (lowest_ != path_->lowest_rate())
            planner_->set_lowest_rate(lowest_ = path_->lowest_rate());
        const CellPlan given = std::exchange(plan, planner_->plan(plan.departure, plan.cutoff));
        plan.departure = given.departure;
        plan.cutoff = given.cutoff;
        plan.allowed = given.allowed;
        if (plan.payload_size && plan.has_shim && path_->has(Role::feedback))
            plan.payload_size += Shim::kSize;
        spi_ = plan.spi;
    }

    void follow_peer() {
        path_->seal.peer_gap = holder_->peer_gap();
        path_->seal.peer_is_abrupt = holder_->peer_is_abrupt();
    }

    void number(Packet& packet) override {
        if (planner_ && driven_)
            return anno::set_number(packet, spi_, planner_->reserve_sequence());
        if (holder_ && holder_->number(packet))
            follow_peer();
    }

    void on_event(PathStack& path, PathEvent event, Time time) override {
        if (!driven_)
            return;
        for (Governed* part : std::initializer_list<Governed*>{source_, control_, planner_})
            if (part)
                part->governed = path.governed;
        if (queue_ && event == PathEvent::rate)
            queue_->on_rate(path.pace.current, path.slot(), path.feedback.round_trip);
        if (queue_ && event == PathEvent::limit)
            queue_->expect_more(path.limit.can_rise);
        if (planner_ && event == PathEvent::limit)
            planner_->set_limit(path.limit);
        if (control_ && event == PathEvent::cutoff)
            control_->expect_cutoff(time);
        if (control_ && event == PathEvent::earlier_cutoff)
            control_->retract_cutoff(time);
        if (control_ && event == PathEvent::stall)
            control_->note_stall(time);
    }

    Load load() const override {
        return source_ ? source_->load() : queue_ ? queue_->load() : Load();
    }
    void bring_forward(Time event) override { path_->tell(PathEvent::urgent, event); }

    Fanout* fanout_;
    RateListener* queue_;
    CellSource* source_;
    RateControl* control_;
    CellSampler* sampler_;
    PathSensor* sensor_;
    CellPlanner* planner_;
    SaHolder* holder_;

    PathStack* path_ = nullptr;
    bool driven_ = false; // by a clock of ours
    Rate lowest_;
    uint32_t spi_ = 0;
};

inline Layer* find_foreign_layer(Element* element, bool is_output, int port) {
    Router* router = element->router();
    if (Origins* origins = foreign<Origins>(element))
        return &attachment<std::map<Element*, ForeignCarrier>>(router)
                    .try_emplace(element, origins)
                    .first->second;
    if (foreign<Limited>(element) || attachment<Schedulers>(router).count(element))
        return &attachment<std::map<Element*, ForeignClock>>(router)
                    .try_emplace(element, element)
                    .first->second;
    const int output = is_output && foreign<Fanout>(element) ? port : -1;
    auto& all = attachment<std::map<std::pair<Element*, int>, ForeignLayer>>(router);
    Layer* layer = &all.try_emplace({element, output}, element, output).first->second;
    return layer->role() == Role::header ? nullptr : layer;
}

// Loading a package that includes this header is what turns the search on.
inline const bool kSearching = (find_other_layer = find_foreign_layer) != nullptr;

} // namespace surelink::compat
