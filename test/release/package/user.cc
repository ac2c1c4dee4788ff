#include <click/config.h>

#include "user.hh"

#include "core/congestion/shim.hh"
#include "elements/common/neighbours.hh"

CLICK_DECLS
using namespace surelink;

namespace {

constexpr Rate kSchedulersRate{2'000'000};

template <class Interface, class Self>
void* cast_as(Self* self, const char* name) {
    return strcmp(name, Interface::kName) == 0 ? static_cast<Interface*>(self)
                                               : self->Element::cast(name);
}

std::string name_of(const Element* element) {
    return element ? to_std(element->name()) : "-";
}

} // namespace

void* UserQueue::cast(const char* name) {
    return cast_as<RateListener>(this, name);
}

void UserQueue::on_rate(Rate rate, Duration slot, Duration) {
    rate_ = rate;
    slot_ = slot;
}

void UserQueue::on_push(int, PacketPtr packet) {
    ++load_.packets;
    load_.bytes += packet->length();
    if (packets_.size() < kCapacity)
        packets_.push_back(std::move(packet));
}

PacketPtr UserQueue::on_pull() {
    if (packets_.empty())
        return nullptr;
    PacketPtr packet = std::move(packets_.front());
    packets_.pop_front();
    return packet;
}

void UserQueue::add_handlers() {
    expose("rate", [this] { return rate_; });
    expose("slot", [this] { return slot_; });
}

void* UserPad::cast(const char* name) {
    return cast_as<CellSource>(this, name);
}

PacketPtr UserPad::on_pull() {
    WritablePtr cell = plan_.payload_size ? make_packet(plan_.payload_size) : nullptr;
    if (!cell)
        return nullptr;
    packer_.fill(writable_bytes_of(*cell), [this] {
        packet_.reset(input(0).pull());
        return packet_ ? bytes_of(*packet_) : ByteView();
    });
    cell->set_anno_u8(anno::kNextHeader, kNextHeaderAggfrag);
    return cell;
}

void UserPad::add_handlers() {
    expose("expects_plans", [this] { return expects_plans_; });
    expose("payload_size", [this] { return plan_.payload_size; });
    expose("packet_size", [this] { return plan_.packet_size; });
    expose("governed", [this] { return governed; });
}

void* UserControl::cast(const char* name) {
    return cast_as<RateControl>(this, name);
}

int UserControl::attach_scheduler(ErrorHandler*) {
    ++schedulers_;
    return 0;
}

Rate UserControl::lowest_rate(Rate goal) const {
    return Rate(goal.bps() / 2);
}

Rate UserControl::rate_for(const CellPlan& plan, Time, Time, Rate goal) {
    has_shim_ = plan.has_shim;
    return lowest_rate(goal);
}

void UserControl::on_push(int, PacketPtr cell) {
    if (!has_shim_)
        return output(0).push(cell.release());
    if (WritablePtr grown = grow(std::move(cell), Shim::kSize)) {
        Shim shim;
        shim.sequence = ++count_;
        shim.time = wrapped_microseconds(anno::time(*grown));
        shim.write(grown->data());
        grown->set_anno_u8(anno::kNextHeader, kNextHeaderShim);
        output(0).push(grown.release());
    }
}

void UserControl::add_handlers() {
    expose("schedulers", [this] { return schedulers_; });
    expose("has_shim", [this] { return has_shim_; });
    expose("expects_cutoff", [this] { return expects_cutoff_; });
}

void* UserSensor::cast(const char* name) {
    return cast_as<PathSensor>(this, name);
}

void UserSensor::watch(std::function<void()> on_change) {
    watchers_.push_back(std::move(on_change));
}

void UserSensor::add_handlers() {
    accept("hear", [this](const String&, ErrorHandler*) {
        liveness_.handle_arrival(Clock::now(), 1, true);
        for (const auto& on_change : watchers_)
            on_change();
        return 0;
    });
}

int UserWatcher::initialize(ErrorHandler* errh) {
    sampler_ = find_sampler(this, 0);
    holder_ = find_downstream<SaHolder>(this, 0);
    if (!sampler_ || !holder_.element || find_downstream<PathSensor>(this, 0).itself != sampler_)
        return errh->error("expected a PathSensor, and then a SaHolder");
    cast_to<PathSensor>(sampler_)->watch([this] { ++changes_; });
    neighbours_ = name_of(feeders(this, 0).at(0).element) + " " +
                  name_of(successor(this, 0).element) + " " + name_of(sampler_) + " " +
                  name_of(holder_.itself) + " " + name_of(first_resizer(this, holder_.hops + 2));
    if (resizes(this) || check_way_back(sampler_, holder_.itself, errh) < 0)
        return -1;
    forget_neighbours(router());
    return 0;
}

void UserWatcher::on_push(int, PacketPtr packet) {
    spi_ = packet->anno_u32(anno::kSpi);
    output(0).push(packet.release());
}

void UserWatcher::add_handlers() {
    const auto sensor = [this] { return cast_to<PathSensor>(sampler_); };
    expose("neighbours", [this] { return neighbours_; });
    expose("up", [sensor] { return sensor()->liveness().health() == Health::up; });
    expose("found_bad", [sensor] { return sensor()->found_bad(); });
    expose("changes", [this] { return changes_; });
    expose("packet_size", [this] { return holder_.element->packet_size(); });
    expose("peer_gap", [this] { return holder_.element->peer_gap(); });
    expose("has_probe_key", [this] { return holder_.element->probe_key(spi_, true) != nullptr; });
}

int UserScheduler::initialize(ErrorHandler* errh) {
    const std::vector<CellSource*> sources = find_upstream<CellSource>(this);
    listeners_ = find_listeners(this);
    control_ = find_downstream<RateControl>(this, 0).element;
    sampler_ = find_downstream<CellSampler>(this, 0).element;
    planner_ = find_downstream<CellPlanner>(this, 0).element;
    if (sources.size() != 1 || !planner_)
        return errh->error("expected one CellSource upstream, and a CellPlanner downstream");
    if (join_clock(errh) < 0 || (control_ && control_->attach_scheduler(errh) < 0) ||
        (sampler_ && sampler_->attach_scheduler(this, kSchedulersRate, errh) < 0))
        return -1;
    source_ = sources[0];
    source_->expect_plans();
    planner_->attach_turns(this);
    planner_->set_lowest_rate(control_ ? control_->lowest_rate(kSchedulersRate) : kSchedulersRate);
    schedule_.emplace(kSchedulersRate, slot(), clock().origin() + lead(), 0s);
    for (RateListener* listener : listeners_)
        listener->on_rate(kSchedulersRate, slot(), 0s);
    clock().add(this);
    return planner_->attach_scheduler(source_->fixed_size(), control_, sampler_ != nullptr, errh);
}

void UserScheduler::fill_slot() {
    last_departure_ = next_departure();
    while (next_departure() == last_departure_)
        take_turn(last_departure_);
    if (control_)
        control_->expect_cutoff(next_departure() - lead() - kArrivalGuard);
}

void UserScheduler::bring_forward(Time event) {
    schedule_->bring_forward(std::max(event + kArrivalGuard + lead(), last_departure_) + 1ns);
    if (control_)
        control_->retract_cutoff(next_departure() - lead() - kArrivalGuard);
    clock().wake(*this);
}

void UserScheduler::take_turn(Time departure) {
    const Time cutoff = departure - lead() - kArrivalGuard;
    const CellPlan plan = planner_->plan(departure, cutoff);
    const Rate goal = capped(kSchedulersRate, plan.rate_cap);
    const Rate rate = control_ ? control_->rate_for(plan, departure, cutoff, goal) : goal;
    if (rate != schedule_->rate()) {
        schedule_->set_rate(rate);
        for (RateListener* listener : listeners_)
            listener->on_rate(rate, slot(), control_ ? control_->round_trip() : 0s);
    }
    schedule_->spend(plan.packet_size);
    if (!plan.carries_data)
        return;
    source_->prepare(plan);
    if (sampler_)
        sampler_->prepare(cutoff, rate, goal);
    if (Packet* cell = input(0).pull()) {
        anno::set_time(*cell, departure);
        cell->set_anno_u32(anno::kSpi, plan.spi);
        cell->set_anno_u32(anno::kSequence, planner_->reserve_sequence());
        output(0).push(cell);
    }
}

int UserLimiter::configure(Vector<String>& conf, ErrorHandler* errh) {
    return Args(conf, this, errh).read_mp("PATHS", names_).complete();
}

int UserLimiter::initialize(ErrorHandler* errh) {
    if (find_paths(names_, Rate(), errh) < 0)
        return -1;
    rate_ = top();
    decide(clock().origin());
    if (attach(errh) < 0)
        return -1;
    start(100ms);
    return 0;
}

void UserLimiter::decide(Time) {
    for (Path& path : paths_)
        path.limit.rate = scaled(rate_, path);
}

void UserLimiter::add_handlers() {
    expose_paths();
    accept("rate", [this](const String& text, ErrorHandler* errh) {
        return read_rate("rate", text, rate_, errh) ? check_range("rate", rate_, rate_, errh) : -1;
    });
    accept("govern", [this](const String&, ErrorHandler*) {
        paths_[0].scheduler->govern();
        return 0;
    });
    expose("offered", [this] { return paths_[0].scheduler->load().packets; });
    expose("capacity", [this] { return paths_[0].scheduler->capacity(); });
    expose("metered", [this] { return paths_[0].scheduler->meter() != nullptr; });
}

CLICK_ENDDECLS
ELEMENT_REQUIRES(userlevel)
EXPORT_ELEMENT(UserQueue)
EXPORT_ELEMENT(UserPad)
EXPORT_ELEMENT(UserControl)
EXPORT_ELEMENT(UserSensor)
EXPORT_ELEMENT(UserWatcher)
EXPORT_ELEMENT(UserScheduler)
EXPORT_ELEMENT(UserLimiter)
