#include "elements/runtime/sender_thread.hh"

#include "elements/runtime/short_sleeps.hh"

#include <pthread.h>
#include <system_error>

namespace surelink {
namespace {

// What is left after the last short sleep is spun away, so that the time that waking took does not show.
constexpr Duration kSpin = 100us;
constexpr Duration kLongestSleep = 50ms;                 // between looks at the stop flag
constexpr int kSenderPriority = 20, kGraphPriority = 10; // below the kernel's interrupt threads

// The threads that `click -j` starts later do not inherit it: they spin while they wait for others.
bool set_priority(pthread_t thread, int priority) {
    const sched_param parameters{priority};
    return pthread_setschedparam(thread, SCHED_FIFO | SCHED_RESET_ON_FORK, &parameters) == 0;
}

bool set_cpus(pthread_t thread, const cpu_set_t& cpus) {
    return pthread_setaffinity_np(thread, sizeof cpus, &cpus) == 0;
}

int last_cpu(const cpu_set_t& cpus) {
    int cpu = CPU_SETSIZE - 1;
    while (cpu > 0 && !CPU_ISSET(cpu, &cpus))
        --cpu;
    return cpu;
}

} // namespace

SenderThread::SenderThread() : bytes_(kBytes), batches_(kBatches) {
    sem_init(&wake_, 0, 0);
    sched_getaffinity(0, sizeof allowed_cpus_, &allowed_cpus_);
    thread_ = std::thread([this] { run(); });
}

SenderThread::~SenderThread() {
    stop_ = true;
    sem_post(&wake_);
    thread_.join();
    sem_destroy(&wake_);
}

std::string SenderThread::apply(const Timing& timing) {
    const pthread_t sender = thread_.native_handle(), graph = graph_;
    spin_ = timing.strict;
    deviation_ = timing.jitter;
    cpu_ = -1;
    busy_thread_.reset();
    // With several lanes, the first thread may be the LAN's, and must not outrank those that seal.
    const bool realtime = set_priority(sender, kSenderPriority) &&
                          (!timing.one_lane || set_priority(graph, kGraphPriority));
    if (!timing.strict) {
        set_cpus(sender, allowed_cpus_);
        set_cpus(graph, allowed_cpus_);
        return "";
    }
    const int cpu = timing.cpu < 0 ? last_cpu(allowed_cpus_) : timing.cpu;
    cpu_set_t own, others = allowed_cpus_;
    CPU_ZERO(&own);
    CPU_SET(cpu, &own);
    CPU_CLR(cpu, &others);

    std::string missing;
    if (!set_cpus(sender, own) || CPU_COUNT(&others) == 0 || !set_cpus(graph, others))
        missing = "a CPU of its own for the sender thread";
    else
        cpu_ = cpu;
    try {
        if (cpu_ >= 0)
            busy_thread_.emplace(timing.keep_busy);
    } catch (const std::system_error&) {
        missing = "a third thread";
    }
    if (!realtime)
        missing += std::string(missing.empty() ? "" : " and ") + "real-time priority";
    return missing;
}

bool SenderThread::add(Channel& channel, const Datagrams& one, const Departure& departure) {
    const size_t before_wrap = kBytes - bytes_used_ % kBytes;
    const size_t skipped = one.size > before_wrap ? before_wrap : 0;
    if (skipped || before_wrap == kBytes || open_.channel != &channel ||
        open_.departure.time != departure.time || !open_.datagrams.same_kind(one))
        flush();
    if (bytes_used_ + skipped + one.size - bytes_freed_ > kBytes ||
        batches_made_ - batches_sent_ == kBatches)
        return false;

    uint8_t* place = &bytes_[(bytes_used_ + skipped) % kBytes];
    copy_bytes({one.data, one.size}, place);
    if (open_.datagrams.count == 0) {
        open_ = {&channel, one, departure, given_up_};
        open_.datagrams.data = place;
        // The offsets stay within a slot, or cells would queue up behind each other.
        open_.jitter = std::min(deviation_, departure.slot / (2 * Jitter::kReach));
        open_.noise = open_.jitter > 0s ? noise_.draw() : 0;
    } else {
        ++open_.datagrams.count;
    }
    open_.end = bytes_used_ += skipped + one.size;
    return true;
}

void SenderThread::flush() {
    if (open_.datagrams.count == 0)
        return;
    const Duration departure = open_.departure.time;
    batches_[batches_made_ % kBatches] = std::exchange(open_, {});
    ++batches_made_;
    if (departure.count() < idle_until_)
        sem_post(&wake_);
}

void SenderThread::expect(Duration departure) {
    expected_ = departure.count();
    if (busy_thread_)
        busy_thread_->expect(departure);
}

void SenderThread::wait_until_idle() {
    flush();
    while (batches_sent_ != batches_made_)
        std::this_thread::sleep_for(200us);
}

void SenderThread::run() {
    begin_thread("surelink-send");
    while (!stop_) {
        if (batches_sent_ == batches_made_) {
            idle();
            continue;
        }
        const Batch& batch = batches_[batches_sent_ % kBatches];
        const Duration late = batch.departure.time != 0s ? await(batch) : 0s;
        batch.channel->send(batch.datagrams, last_sent_ = monotonic_now());
        if (batch.jitter > 0s)
            jitter_.handle_lateness(late, batch.jitter);
        bytes_freed_ = batch.end;
        ++batches_sent_;
    }
}

void SenderThread::idle() {
    const Duration expected(expected_.load()), wake = spin_ ? expected - kApproach : expected;
    const bool timed = wake > monotonic_now();
    idle_until_ = timed ? expected.count() : INT64_MAX;
    if (batches_sent_ == batches_made_) { // or flush() may not have seen idle_until_
        const timespec at = to_timespec(wake);
        timed ? sem_clockwait(&wake_, CLOCK_MONOTONIC, &at) : sem_wait(&wake_);
    }
    idle_until_ = 0;
}

// Returns by how much it has overshot.
Duration SenderThread::await(const Batch& batch) {
    const Duration offset = jitter_.offset(batch.jitter, batch.noise);
    Duration postponed = std::max(Duration(postponed_.load()), batch.given_up);
    while (!stop_) {
        postponed_ = postponed.count();
        const Duration due = batch.departure.time + offset + postponed - batch.given_up;
        const Duration wake = spin_ ? due - kSpin : due;
        Duration now = monotonic_now();
        if (now < wake) {
            const Duration next = spin_ ? end_of_short_sleep(now, due, due - last_sent_) : wake;
            sleep_until(std::min({next, wake, now + kLongestSleep}));
            continue;
        }
        while (now < due)
            now = monotonic_now();
        if (now - due <= batch.departure.tolerance)
            return now - due;
        postponed += round_up(now - due, batch.departure.slot);
        ++stalls_;
    }
    return 0s;
}

} // namespace surelink
