#include <click/config.h>

#include "tfcqueue.hh"

#include "elements/api/randomness.hh"

CLICK_DECLS
using namespace surelink;

namespace {

constexpr size_t kRoomToRise = 64 << 10; // the first windows of four TCP connections
// A drop may take 2 us, and a flood must not choose how many come before a slot.
constexpr size_t kDropsAtOnce = 8;
constexpr Duration kBetweenSheds = 100us;

int check(const QueueSettings& settings, ErrorHandler* errh) {
    for (const Duration time : {settings.delay, settings.codel.target, settings.codel.interval})
        if (time < 1ms || time > 60s)
            return errh->error("DELAY, TARGET and INTERVAL must be from 1ms to 60s");
    if (settings.capacity < 1 || settings.capacity > 1'000'000)
        return errh->error("CAPACITY must be from 1 to 1000000 packets");
    return 0;
}

} // namespace

void* TFCQueue::cast(const char* name) {
    void* shown = strcmp(name, "Storage") == 0 ? &storage_ : nullptr;
    if (strcmp(name, Notifier::EMPTY_NOTIFIER) == 0)
        shown = static_cast<Notifier*>(&nonempty_);
    if (!shown)
        return BaseElement::cast(name);
    watched_ = true;
    return shown;
}

int TFCQueue::configure(Vector<String>& conf, ErrorHandler* errh) {
    QueueSettings settings;
    String discipline = "fq_codel", rate;
    unsigned capacity = settings.capacity;
    Timestamp delay = to_timestamp(settings.delay), target = to_timestamp(settings.codel.target),
              interval = to_timestamp(settings.codel.interval);
    if (Args(conf, this, errh)
                .read("DISCIPLINE", WordArg(), discipline)
                .read("DELAY", delay)
                .read("RATE", rate)
                .read("CAPACITY", capacity)
                .read("TARGET", target)
                .read("INTERVAL", interval)
                .read("ECN", settings.ecn)
                .complete() < 0 ||
        !read_rate("RATE", rate, configured_rate_, errh))
        return -1;

    if (discipline == "red")
        settings.discipline = Discipline::red;
    else if (discipline == "droptail")
        settings.discipline = Discipline::drop_tail;
    else if (!(discipline == "fq_codel"))
        return errh->error("DISCIPLINE must be fq_codel, red or droptail");
    settings.delay = to_duration(delay);
    settings.codel = {to_duration(target), to_duration(interval)};
    settings.capacity = capacity;
    settings.drops_at_once = kDropsAtOnce;
    if (check(settings, errh) < 0)
        return -1;

    // Secret, so that no host can aim at another's bucket; but simulations should repeat.
    seed_ = hash_seed(this);
    queue_.emplace(settings, seed_);
    storage_.set_capacity(capacity);
    return nonempty_.initialize(Notifier::EMPTY_NOTIFIER, router());
}

int TFCQueue::initialize(ErrorHandler* errh) {
    if (scheduled_ && configured_rate_)
        return errh->error("remove RATE: the SlotScheduler that pulls from this queue sets it");
    if (!scheduled_ && !configured_rate_)
        return errh->error("give RATE, or have a SlotScheduler pull from this queue");
    if (configured_rate_)
        queue_->set_rate(rate_ = configured_rate_, 0s);
    return join_clock(errh, this);
}

void TFCQueue::take_state(Element* old, ErrorHandler*) {
    if (TFCQueue* before = inherit<TFCQueue>(old)) {
        marks_ = before->marks_;
        seed_ = before->seed_;
        queue_->know_flows_of(*before->queue_);
        queue_->set_rate(rate_, slot_, rtt_);
        offered_bytes_ = before->offered_bytes_;
        before->queue_->drain([this](PacketPtr packet) { enqueue(std::move(packet)); });
    }
}

void TFCQueue::on_event(PathStack& path, PathEvent event, Time) {
    if (event != PathEvent::rate && event != PathEvent::limit)
        return;
    scheduled_ = true;
    queue_->set_least_limit(path.limit.can_rise ? kRoomToRise : 0);
    queue_->set_rate(rate_ = path.pace.current, slot_ = path.slot(),
                     rtt_ = path.feedback.round_trip);
}

int TFCQueue::change(const QueueSettings& settings, ErrorHandler* errh) {
    if (check(settings, errh) < 0)
        return -1;
    queue_->change(settings);
    storage_.set_capacity(settings.capacity);
    queue_->set_rate(rate_, slot_, rtt_);
    return 0;
}

void TFCQueue::add_time_handlers(const char* name, Duration& (*field)(QueueSettings&)) {
    expose(name, [this, field] {
        QueueSettings settings = queue_->settings();
        return field(settings);
    });
    accept_value<Timestamp>(name, [this, field](const Timestamp& time, ErrorHandler* errh) {
        QueueSettings settings = queue_->settings();
        field(settings) = to_duration(time);
        return change(settings, errh);
    });
    keep_in_swaps();
}

void TFCQueue::on_push(int, PacketPtr packet) {
    ++count_;
    offered_bytes_ += packet->length();
    enqueue(std::move(packet));
}

void TFCQueue::enqueue(PacketPtr packet) {
    ByteView inner;
    if (const Rejection rejection = find_ip(*packet, inner))
        return drop(std::move(packet), *rejection);
    const ip::Flow flow = ip::flow_of(inner);
    const Pool pool = !queue_->flooded() || flow[ip::kFlowProtocol] != 6 ? Pool::other
                      : ip::is_syn(inner)                                ? Pool::syn
                                                                         : Pool::tcp;
    queue_->enqueue(std::move(packet), inner.size(), ip::flow_hash(flow, seed_), Clock::recent(),
                    *this, pool);
    show_length();
    shed_later();
}

void TFCQueue::shed_later() {
    if (shed_at_ == kNever && queue_->is_over_limit()) {
        shed_at_ = Clock::recent() + kBetweenSheds;
        clock().wake(*this);
    }
}

void TFCQueue::on_deadline(Time) {
    shed_at_ = kNever;
    queue_->shed(*this);
    show_length();
    shed_later();
}

// Both take a memory fence, which costs a packet more than the queue does.
void TFCQueue::show_length() {
    if (!watched_)
        return;
    storage_.set_tail(queue_->packets());
    if (nonempty_.active() == storage_.empty())
        nonempty_.set_active(!storage_.empty());
}

PacketPtr TFCQueue::on_pull() {
    PacketPtr packet = queue_->dequeue(Clock::recent(), *this);
    show_length();
    if (const PacketPtr* next = queue_->upcoming(0))
        prefetch(bytes_of(**next));
    if (const PacketPtr* after = queue_->upcoming(1))
        __builtin_prefetch(after->get());
    return packet;
}

bool TFCQueue::mark(PacketPtr& packet) {
    ByteView inner;
    if (find_ip(*packet, inner) || !ip::ecn_capable(inner))
        return false;
    const size_t offset = inner.data() - packet->data();
    // Working on a clone, which uniqueify() frees if it fails, leaves us a packet to drop.
    Packet* source = packet->shared() ? packet->clone() : packet.release();
    WritablePacket* writable = source ? source->uniqueify() : nullptr;
    if (!writable)
        return false;
    packet.reset(writable);
    ip::mark_congestion(writable_bytes_of(*writable).from(offset));
    ++marks_;
    return true;
}

void TFCQueue::drop(PacketPtr packet, Drop reason) {
    reject(std::move(packet), reason, 1);
}

void TFCQueue::add_handlers() {
    expose_counters([this] { marks_ = 0; });
    add_time_handlers("delay", [](QueueSettings& s) -> Duration& { return s.delay; });
    make_live("DELAY", "100ms");
    add_time_handlers("target", [](QueueSettings& s) -> Duration& { return s.codel.target; });
    make_live("TARGET", "5ms");
    add_time_handlers("interval", [](QueueSettings& s) -> Duration& { return s.codel.interval; });
    make_live("INTERVAL", "100ms");
    expose("capacity", [this] { return queue_->settings().capacity; });
    accept_value<unsigned>("capacity", [this](unsigned capacity, ErrorHandler* errh) {
        QueueSettings settings = queue_->settings();
        settings.capacity = capacity;
        return change(settings, errh);
    });
    keep_in_swaps();
    make_live("CAPACITY", "16384");
    expose("length", [this] { return queue_->packets(); });
    expose("bytes", [this] { return queue_->bytes(); });
    expose("limit", [this] { return queue_->limit(); });
    expose("flooded", [this] { return queue_->flooded(); });
    expose("marks", [this] { return marks_; });
}

CLICK_ENDDECLS
ELEMENT_REQUIRES(userlevel)
EXPORT_ELEMENT(TFCQueue)
