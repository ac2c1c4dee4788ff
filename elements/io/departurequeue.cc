#include <click/config.h>

#include "departurequeue.hh"

#include <click/router.hh>

#include "elements/api/path_stack.hh"
#include "elements/api/randomness.hh"

CLICK_DECLS
using namespace surelink;

namespace {

constexpr Duration kWidestJitter = 10ms;
// This close to a departure, the poller does not go back to Click, whose loop makes system calls.
constexpr Duration kSpin = 100us;
constexpr int kMostInARow = 256; // packets, after which Click has a turn anyway

} // namespace

int DepartureQueue::configure(Vector<String>& conf, ErrorHandler* errh) {
    Timestamp jitter = to_timestamp(kWidestJitter);
    bool threaded = false;
    if (Args(conf, this, errh)
            .read("THREAD", thread_)
            .read_status(threaded)
            .read("JITTER", jitter)
            .complete() < 0)
        return -1;
    jitter_ = to_duration(jitter);
    if (jitter_ < 0s || jitter_ > kWidestJitter)
        return errh->error("JITTER must be from 0 to 10ms");
    if (threaded && Clock::simulated())
        return errh->error("remove THREAD: a thread that polls would stop simulated time");
    if (threaded && (thread_ < 0 || thread_ >= static_cast<int>(click_max_cpu_ids())))
        return errh->error(
            "THREAD: there is no thread %d; start Click with more, by -j or DPDK's -l", thread_);
    noise_.emplace(random_of(this));
    return 0;
}

int DepartureQueue::initialize(ErrorHandler* errh) {
    // The schedulers make up for the stalls of only one sender.
    for (int i = 0; i < router()->nelements(); ++i)
        if (Element* other = router()->element(i);
            other != this && (other->cast(class_name()) || other->cast("SurelinkSocket")))
            return errh->error("remove %s or this element: only one can time a graph's departures",
                               other->name().c_str());
    if (PathStack::check_only_sealed_input(this, errh) < 0 ||
        join_clock(errh, has_thread() ? nullptr : this) < 0)
        return -1;
    clock().add(static_cast<Clock::Wan*>(this));
    return has_thread() ? start_polling(errh) : 0;
}

int DepartureQueue::start_polling(ErrorHandler* errh) {
    if (thread_ == home_thread_number())
        return errh->error("THREAD: the cells are made on thread %d; name another", thread_);
#if HAVE_MULTITHREAD
    // A task of the element's own would lock the lane.
    poller_ = std::make_unique<Task>(
        [](Task*, void* self) { return static_cast<DepartureQueue*>(self)->poll(); }, this);
    poller_->initialize(this, false);
    poller_->move_thread(thread_);
    poller_->reschedule();
#endif
    return 0;
}

#if HAVE_BATCH
bool DepartureQueue::get_spawning_threads(Bitvector& threads, bool, int) {
    threads[has_thread() ? thread_ : home_thread_number()] = true;
    return !has_thread();
}
#endif

void DepartureQueue::take_state(Element* old, ErrorHandler*) {
    DepartureQueue* before = inherit<DepartureQueue>(old);
    if (!before)
        return;
    std::swap(waiting_, before->waiting_);
    last_seen_ = before->last_seen_;
    if (!has_thread())
        clock().wake(*this);
}

// The cells of a slot share one, which keeps them within it.
Duration DepartureQueue::offset_for(const anno::Departure& departure) {
    if (std::exchange(last_departure_, departure.time) != departure.time) {
        const Duration deviation = std::min(jitter_, departure.slot / (2 * Jitter::kReach));
        last_offset_ = Jitter().offset(deviation, noise_->draw());
    }
    return last_offset_;
}

void DepartureQueue::on_push(int, PacketPtr packet) {
    const std::optional<anno::Departure> due = anno::departure(*packet);
    const Time now = last_seen_ = Clock::recent();
    // A stock element may have held it back, or changed its timestamp. No lead is a second long.
    const bool timed = due && now - due->time <= tolerance(due->slot) && due->time < now + 1s;
    if (timed ? waiting_->add(std::move(packet), due->time + offset_for(*due), due->slot)
              : waiting_->add_untimed(std::move(packet)))
        ++count_;
    else
        count_drop(Drop::overflow);
    if (!has_thread())
        clock().wake(*this);
}

Time DepartureQueue::deadline() const {
    return waiting_->next(last_seen_);
}

void DepartureQueue::on_deadline(Time now) {
    last_seen_ = now;
    for (size_t left = waiting_->length(); left != 0; --left) {
        PacketPtr packet = waiting_->take(now);
        if (!packet)
            return;
        output(0).push(packet.release());
    }
}

bool DepartureQueue::poll() {
    int sent = 0;
    for (Time now = Clock::now(); sent < kMostInARow; now = Clock::now()) {
        const Time next = waiting_->next(now);
        if (next - now > kSpin)
            break;
        while (now < next)
            now = Clock::now();
        PacketPtr packet = waiting_->take(now);
        if (!packet)
            break;
        output(0).push(packet.release());
        ++sent;
    }
    poller_->fast_reschedule();
    return sent != 0;
}

void DepartureQueue::add_handlers() {
    expose_counters([this] { waiting_->reset_counts(); });
    expose("length", [this] { return waiting_->length(); });
    expose("stalls", [this] { return waiting_->stalls(); });
    expose("lateness", [this] {
        std::string counts;
        for (size_t i = 0; i <= Departures::kLateness.size(); ++i)
            counts += (i ? " " : "") + std::to_string(waiting_->lateness(i));
        return counts;
    });
}

CLICK_ENDDECLS
ELEMENT_REQUIRES(userlevel)
EXPORT_ELEMENT(DepartureQueue)
