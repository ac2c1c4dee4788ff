#include <click/config.h>

#include "surelinksocket.hh"

#include "elements/api/path_stack.hh"
#include "elements/runtime/attachment.hh"
#include "elements/io/host_routes.hh"

#include <cerrno>
#include <fcntl.h>
#include <net/if.h>
#include <system_error>

CLICK_DECLS
using namespace surelink;

namespace {

constexpr uint64_t kMaxDrained = 1024; // datagrams before a slot; a flood must not hold it up
constexpr size_t kMaxDatagram = 65507;
constexpr Duration kWidestJitter = 10ms;
// Beyond this, the time that one send takes would show in the gap to the next.
constexpr double kMostSingleCells = 10'000; // in a second
constexpr Duration kReviewAfterErrors = 100ms;
constexpr Duration kOverflowPause = 2s;

} // namespace

int SurelinkSocket::configure(Vector<String>& conf, ErrorHandler* errh) {
    String address, timing = "strict", lan_devices;
    Timestamp jitter;
    if (Args(conf, this, errh)
            .read_p("PORT", settings_.port)
            .read("ADDRESS", address)
            .read("TIMING", WordArg(), timing)
            .read("SENDER_CPU", timing_.cpu)
            .read("KEEP_BUSY", timing_.keep_busy)
            .read("JITTER", jitter)
            .read_status(jitter_given_)
            .read("MARK", settings_.mark)
            .read("OFFLOAD", settings_.offload)
            .read("LAN_DEVICES", lan_devices)
            .complete() < 0)
        return -1;
    if (!address.empty() && !(settings_.address = Address::parse(to_std(address))))
        return errh->error("ADDRESS must be an IPv4 or IPv6 address");
    timing_.strict = timing == "strict";
    if (!timing_.strict && !(timing == "relaxed"))
        return errh->error("TIMING must be strict or relaxed");
    if (timing_.cpu >= std::min<long>(sysconf(_SC_NPROCESSORS_CONF), CPU_SETSIZE))
        return errh->error("SENDER_CPU: this machine has no CPU %d", timing_.cpu);
    timing_.jitter = jitter_given_ || !timing_.strict ? to_duration(jitter) : kWidestJitter;
    if (timing_.jitter < 0s || timing_.jitter > kWidestJitter)
        return errh->error("JITTER must be from 0 to 10ms");
    if (Clock::simulated())
        return errh->error("a socket cannot follow simulated time; use FromDump and ToDump");
    lan_names_ = words_of(lan_devices);
    return 0;
}

int SurelinkSocket::initialize(ErrorHandler* errh) {
    for (int i = 0; i < router()->nelements(); ++i)
        if (const auto* other = same_class<SurelinkSocket>(router()->element(i)))
            if (!(other->timing_ == timing_))
                return errh->error(
                    "give all SurelinkSockets the same TIMING, SENDER_CPU, KEEP_BUSY and JITTER");
    if (PathStack::check_only_sealed_input(this, errh) < 0)
        return -1;
    for (const std::string& device : lan_names_) {
        lan_devices_.push_back(static_cast<int>(if_nametoindex(device.c_str())));
        if (lan_devices_.back() == 0)
            return errh->error("LAN_DEVICES: there is no device %s", device.c_str());
    }
    if (Lane::needed())
        for (const int thread : plan_lanes(router()))
            timing_.one_lane &= thread == 0;
    if (timing_.strict && !timing_.one_lane) // what passes between lanes has no budget
        return errh->error("strict timing needs all of Surelink's elements on thread 0; move them "
                           "there, or give TIMING relaxed");
    if (join_clock(errh) < 0 || open_channel(errh) < 0 || start_sender(errh) < 0)
        return -1;
    fit_timing_to_paths();
    if (!same_class<SurelinkSocket>(hotswap_element()))
        apply_timing(errh); // otherwise once the swap is certain
    clock().add(static_cast<Clock::Wan*>(this));
    clock().add(static_cast<Clock::Alarm*>(this));
    if ((netlink_ = host_routes::watch()))
        add_select(netlink_.get(), SELECT_READ);
    for (const Descriptor& watched : watched_)
        add_select(watched.get(), SELECT_READ);
    task_.initialize(this, false);
    return 0;
}

// A lane has one sender thread, which carries on through a hot swap.
int SurelinkSocket::start_sender(ErrorHandler* errh) try {
    using Senders = std::map<int, std::shared_ptr<SenderThread>>;
    std::shared_ptr<SenderThread>& sender = attachment<Senders>(router())[home_thread_number()];
    if (Router* old = router()->hotswap_router(); old && !sender)
        sender = attachment<Senders>(old)[home_thread_number()];
    sender_ = sender = sender ? sender : std::make_shared<SenderThread>();
    return 0;
} catch (const std::system_error& error) {
    return errh->error("cannot start the sender thread: %s", error.what());
}

int SurelinkSocket::open_channel(ErrorHandler* errh) {
    const auto* before = same_class<SurelinkSocket>(hotswap_element());
    std::string error;
    if (before && before->settings_.port == settings_.port &&
        before->settings_.address == settings_.address)
        channel_ = before->channel_;
    else if (!(channel_ = UdpChannel::open(settings_, error)))
        return errh->error("%s", error.c_str());
    watched_[0] = Descriptor(fcntl(channel_->descriptor(), F_DUPFD_CLOEXEC, 0));
    watched_[1] = Descriptor(fcntl(channel_->other_descriptor(), F_DUPFD_CLOEXEC, 0));
    return watched_[0] && watched_[1] ? 0 : errh->error("%s", strerror(errno));
}

// From the configuration alone, so that nothing that load can move has a say.
void SurelinkSocket::fit_timing_to_paths() {
    double slots = 0, cells = 0; // in a second; empty slots do not count
    Duration longest_slot{};
    for (const PathStack& path : PathStack::all(router()))
        if (path.has(Role::clock) && path.carrier()) {
            const Duration gap = path.top_rate().time_for(path.seal.packet_size);
            slots += 1 / to_seconds(std::max(gap, path.slot()));
            cells += 1 / to_seconds(gap);
            longest_slot = std::max(longest_slot, path.slot());
        }
    fitted_ = timing_;
    fitted_.singly = !jitter_given_ && cells > 0 && cells <= kMostSingleCells;
    if (cells == 0)
        longest_slot = fitted_.interval;
    else
        fitted_.interval = from_seconds(1 / (fitted_.singly ? cells : slots));
    if (timing_.strict && !jitter_given_)
        fitted_.jitter = std::min(kWidestJitter, longest_slot / (2 * Jitter::kReach));
}

void SurelinkSocket::apply_timing(ErrorHandler* errh) {
    timing_lacks_ = sender_->apply(fitted_);
    if (!timing_lacks_.empty())
        errh->warning("strict timing lacks %s", timing_lacks_.c_str());
}

void SurelinkSocket::take_state(Element* old, ErrorHandler* errh) {
    const SurelinkSocket* before = inherit<SurelinkSocket>(old);
    if (!before)
        return;
    if (before->sender_ != sender_) // only one may use the channel
        before->sender_->wait_until_idle();
    locals_ = before->locals_;
    overflow_marks_ = before->overflow_marks_;
    received_bytes_ = before->received_bytes_;
    last_source_ = before->last_source_;
    last_received_ = before->last_received_;
    apply_timing(errh);
    if (std::string error; !channel_->apply(settings_, error))
        errh->error("%s", error.c_str());
}

void SurelinkSocket::cleanup(CleanupStage) {
    for (const Descriptor& watched : watched_)
        if (watched)
            remove_select(watched.get(), SELECT_READ);
    if (netlink_)
        remove_select(netlink_.get(), SELECT_READ);
    if (sender_ && channel_.use_count() == 1)
        sender_->wait_until_idle();
    channel_.reset();
}

void SurelinkSocket::on_push(int, PacketPtr packet) {
    const Endpoint to = anno::endpoint(*packet, anno::kTo);
    if (to.port == 0)
        return count_drop(Drop::no_address);
    if (packet->length() > kMaxDatagram)
        return count_drop(Drop::too_long);

    Datagrams one{packet->data(), packet->length(), 1, to, {}, 0, anno::ecn(*packet)};
    if (!set_exit(one))
        return count_drop(Drop::no_device);
    // Other messages may go to any address that somebody has forged.
    const ByteView bytes = bytes_of(*packet);
    const bool lasting = !is_message(bytes) || (bytes.size() >= kMessageHeader &&
                                                message_type(bytes) == MessageType::initiation);
    const auto socket = channel_->socket_for(one, lasting, Clock::to_monotonic(Clock::recent()));
    if (!socket)
        return count_drop(Drop::no_device);
    one.socket = *socket;
    std::optional<anno::Departure> due = anno::departure(*packet);
    // Those of a scheduler that is no PathClock, or that a second tunnel seals, have only a timestamp.
    if (const auto* scheduler = due ? nullptr : clock().filling(anno::time(*packet)))
        due = {anno::time(*packet), scheduler->slot()};
    SenderThread::Departure departure;
    // A stock element may have held it back, or changed its timestamp. No lead is a second long.
    if (due && Clock::recent() - due->time <= tolerance(due->slot) &&
        due->time < Clock::recent() + 1s)
        departure = {Clock::to_monotonic(due->time), due->slot, tolerance(due->slot)};
    if (!clock().fills_slot())
        task_.reschedule(); // the clock flushes only after a slot
    if (!sender_->add(*channel_, one, departure))
        count_drop(Drop::overflow);
}

void SurelinkSocket::on_task() {
    hand_over();
}

void SurelinkSocket::flush(Time next_departure) {
    hand_over();
    sender_->expect(Clock::to_monotonic(next_departure));
}

void SurelinkSocket::hand_over() {
    sender_->flush();
    if (channel_->unsent.load() == 0)
        return;
    count_drop(Drop::send_error, channel_->unsent.exchange(0));
    review_routes(kReviewAfterErrors);
}

void SurelinkSocket::drain() {
    const uint64_t before = count_;
    while (receive() && count_ - before < kMaxDrained) {
    }
}

bool SurelinkSocket::receive() {
    const Clock::Batch batch(Clock::now());
    return channel_->receive([&](const Received& received) { deliver(received); });
}

void SurelinkSocket::note_overflow(uint32_t datagrams) {
    count_drop(Drop::overflow, datagrams);
    ++overflow_marks_;
    if (const Time now = Clock::recent(); now - std::exchange(last_overflow_, now) > kOverflowPause)
        first_overflow_ = now;
}

void SurelinkSocket::deliver(const Received& received) {
    ++count_;
    if (received.overflows)
        note_overflow(received.overflows);
    if (received.damaged)
        count_drop(Drop::damaged, received.damaged);
    received_bytes_ += received.datagram.size() + received.source.overhead();
    if (std::count(lan_devices_.begin(), lan_devices_.end(), received.device))
        return count_drop(Drop::from_lan);
    last_source_ = received.source;
    last_received_ = Clock::from_monotonic(received.time);
    if (received.datagram.empty())
        return count_drop(Drop::empty);
    if (received.source.port == 0)
        return count_drop(Drop::no_address);
    WritablePtr packet = copy_packet(received.datagram);
    if (!packet)
        return count_drop(Drop::no_memory);
    if (last_source_.local == 0)
        last_source_.local = name_local(received.local, received.device);
    anno::set_endpoint(*packet, last_source_, anno::kFrom);
    anno::set_ecn(*packet, received.ecn);
    anno::set_time(*packet, *last_received_);
    packet->set_anno_u8(anno::kOverflows, overflow_marks_);
    push_if_wanted(0, std::move(packet));
}

void SurelinkSocket::add_handlers() {
    expose_counters([this] { received_bytes_ = channel_->sent = channel_->sent_bytes = 0; });
    expose("port", [this] { return channel_->port(); });
    expose("received_bytes", [this] { return received_bytes_; });
    expose("sent", [this] { return channel_->sent.load(); });
    expose("sent_bytes", [this] { return channel_->sent_bytes.load(); });
    expose("last_source", [this] { return last_source_.text(); });
    expose("receive_age", [this] { return age_of(last_received_); });
    expose("last_error",
           [this] { return channel_->last_error ? strerror(channel_->last_error) : ""; });
    expose("timing", [this] { return timing_.strict ? "strict" : "relaxed"; });
    expose("timing_lacks", [this] { return timing_lacks_; });
    expose("sender_cpu",
           [this] { return sender_->cpu() < 0 ? std::nullopt : std::optional(sender_->cpu()); });
    expose("jitter", [this] { return fitted_.jitter; });
    expose("trains", [this] { return timing_.strict && !fitted_.singly && channel_->segments(); });
    expose("keeps_busy", [this] { return timing_.keep_busy && sender_->cpu() >= 0; });
    expose("stalls", [this] { return sender_->stalls(); });
    expose("crowded", [this] { return sender_->crowded(); });
    expose("overflowing", [this] {
        const bool lately = Clock::now() - last_overflow_ <= kOverflowPause;
        return lately ? last_overflow_ - first_overflow_ : 0s;
    });
    expose("offloads", [this] {
        const bool gso = channel_->segments(), gro = channel_->coalesces();
        return gso && gro ? "gso gro" : gso ? "gso" : gro ? "gro" : "";
    });
}

CLICK_ENDDECLS
ELEMENT_REQUIRES(userlevel)
EXPORT_ELEMENT(SurelinkSocket)
