#include <click/config.h>

#include "stealthsampler.hh"

CLICK_DECLS
using namespace surelink;

namespace {

constexpr Duration kHeartbeat = 50ms, kIdleAfter = 1s;
constexpr double kLoggedSeconds = 4;

std::string percent(Share share) {
    char text[16];
    snprintf(text, sizeof text, "%g%%", share.fraction() * 100);
    return text;
}

const char* verdict_name(uint8_t verdict) {
    return kVerdictNames[verdict < kVerdictNames.size() ? verdict : 0];
}

} // namespace

void* StealthSampler::cast(const char* name) {
    if (strcmp(name, CellSampler::kName) == 0)
        return static_cast<CellSampler*>(this);
    return strcmp(name, PathSensor::kName) == 0 ? static_cast<PathSensor*>(this)
                                                : Element::cast(name);
}

// ---- Setting up ----

int StealthSampler::configure(Vector<String>& conf, ErrorHandler* errh) {
    String share = "2%";
    bool sized = false;
    if (Args(conf, this, errh)
            .read_p("SHARE", share)
            .read("LOG_SIZE", log_size_)
            .read_status(sized)
            .complete() < 0)
        return -1;
    if (sized && (log_size_ < 16 || log_size_ > 1 << 20))
        return errh->error("LOG_SIZE must be from 16 to 1048576 entries");
    state_.emplace(State{Prober(1, random_number(system_random))});
    return set_share(share, errh);
}

int StealthSampler::attach_scheduler(Element* scheduler, Rate rate, ErrorHandler* errh) {
    if (std::exchange(scheduler_, scheduler))
        return errh->error("%s already has a SlotScheduler; give each its own", name().c_str());
    goal_ = rate;
    return 0;
}

size_t StealthSampler::default_log_size() const {
    if (!scheduler_)
        return 4096;
    const double cells = goal_.bytes_in(from_seconds(kLoggedSeconds)) / double(sas_->packet_size());
    return std::clamp<size_t>(cells * share_.fraction(), 256, 65536);
}

int StealthSampler::initialize(ErrorHandler* errh) {
    const Downstream<SaHolder> esp = find_downstream<SaHolder>(this, 0);
    if (!esp.element || esp.input != 0)
        return errh->error("connect output 0 to input 0 of a SurelinkESP, with no queue between");
    sas_ = esp.element;
    if (sas_->attach_sampler(errh) < 0 || join_clock(errh) < 0)
        return -1;
    outbound_key_ = [this](uint32_t spi) { return sas_->probe_key(spi, true); };
    inbound_key_ = [this](uint32_t spi) { return sas_->probe_key(spi, false); };
    log_size_ = log_size_ ? log_size_ : default_log_size();
    state_->prober.resize_logs(log_size_);
    clock().add(this);
    if (!scheduler_)
        clock().wake_by(next_heartbeat_ = clock().origin());
    return 0;
}

void StealthSampler::take_state(Element* old, ErrorHandler*) {
    StealthSampler* before = inherit<StealthSampler>(old);
    if (!before)
        return;
    std::swap(state_, before->state_);
    state_->prober.set_least_share(share_);
    state_->prober.resize_logs(log_size_);
    for (const auto& watcher : watchers_)
        watcher();
    clock().wake_by(deadline());
}

// ---- Out ----

void StealthSampler::push(int port, Packet* packet) {
    if (port == 1)
        receive(PacketPtr(packet));
    else if (scheduler_)
        send_cell(PacketPtr(packet));
    else
        send_packet(PacketPtr(packet));
}

void StealthSampler::prepare(Time cutoff, Rate rate, Rate goal) {
    cutoff_ = cutoff;
    rate_ = rate;
    goal_ = goal;
}

ProbeField StealthSampler::field_for(const Packet& packet, Time departure, bool may_probe) {
    ProbeField field;
    if (may_probe)
        field.share = state_->prober.handle_departure({packet.anno_u32(anno::kSpi),
                                                       packet.anno_u32(anno::kSequence), departure,
                                                       rate_, goal_},
                                                      outbound_key_);
    if (departure >= state_->verdict_due)
        state_->verdict = state_->next_verdict;
    field.verdict = state_->verdict;
    field.hearing = state_->liveness.hearing();
    state_->acker.report(field, departure, scheduler_ ? cutoff_ : kNever);
    return field;
}

void StealthSampler::send_cell(PacketPtr packet) {
    // There is no shim where the peer's graph cannot read one.
    if (packet->anno_u8(anno::kNextHeader) == kNextHeaderShim && packet->length() >= Shim::kSize) {
        WritablePacket* cell = packet.release()->uniqueify();
        if (!cell)
            return count_drop(Drop::no_memory);
        packet.reset(cell);
        field_for(*cell, anno::time(*cell), true)
            .write(writable_bytes_of(*cell).first(Shim::kSize).last(Shim::kFieldSize));
    }
    ++count_;
    output(0).push(packet.release());
}

void StealthSampler::send_packet(PacketPtr packet) {
    if (const Rejection rejection = cut_to_ip(*packet))
        return count_drop(*rejection);
    WritablePtr trailed = grow(std::move(packet), 0, ProbeField::kBrief);
    if (!trailed)
        return count_drop(Drop::no_memory);
    if (!sas_->number(*trailed))
        return count_drop(Drop::no_key);
    last_traffic_ = Clock::now();
    field_for(*trailed, last_traffic_, true)
        .write(writable_bytes_of(*trailed).last(ProbeField::kBrief));
    trailed->set_anno_u8(anno::kNextHeader, next_header_for(bytes_of(*trailed)));
    ++count_;
    output(0).push(trailed.release());
}

void StealthSampler::send_ack(Time now, bool may_probe) {
    WritablePtr ack = make_packet(Shim::kSize);
    if (!ack || !sas_->number(*ack))
        return;
    Shim shim;
    shim.time = wrapped_microseconds(now);
    shim.write(ack->data());
    field_for(*ack, now, may_probe).write(writable_bytes_of(*ack).last(Shim::kFieldSize));
    ack->set_anno_u8(anno::kNextHeader, kNextHeaderShim);
    output(0).push(ack.release());
}

// ---- In ----

void StealthSampler::receive(PacketPtr packet) {
    const Time now = Clock::now(), arrival = anno::arrival(*packet, now);
    const uint8_t next_header = packet->anno_u8(anno::kNextHeader);
    const bool is_ip = next_header == kNextHeaderIpv4 || next_header == kNextHeaderIpv6;
    const ByteView payload = bytes_of(*packet);
    ByteView inner = payload;
    std::optional<ProbeField> field;
    if (next_header == kNextHeaderShim && payload.size() >= Shim::kSize) {
        if ((field = ProbeField::read(payload.first(Shim::kSize).last(Shim::kFieldSize))))
            state_->prober.handle_report(*field, Shim::read(payload.data()).time, arrival);
    } else if (is_ip) {
        if (const Rejection rejection = ip::trim(inner))
            return count_drop(*rejection);
        field = ProbeField::read(payload.from(inner.size()).first(ProbeField::kBrief));
    }
    const bool probe = note_arrival(*packet, field, arrival);
    if (scheduler_)
        return output(1).push(packet.release());

    if (probe)
        send_ack(now, false);
    if (is_ip) {
        packet->take(payload.size() - inner.size());
        mark_ip_header(*packet);
        output(1).push(packet.release());
    } else if (next_header != kNextHeaderShim || payload.size() != Shim::kSize) {
        count_drop(Drop::wrong_next_header);
    }
}

// Returns whether the packet is a probe.
bool StealthSampler::note_arrival(const Packet& packet, const std::optional<ProbeField>& field,
                                  Time arrival) {
    Liveness& liveness = state_->liveness;
    const Health before = liveness.health();
    liveness.set_longest_gap(sas_->peer_gap());
    liveness.handle_arrival(arrival, !field || field->hearing);
    announce(before);
    clock().wake_by(liveness.deadline());
    if (!field)
        return false;
    state_->peer_verdict = field->verdict;
    return state_->acker.handle_arrival({packet.anno_u32(anno::kSpi),
                                         packet.anno_u32(anno::kSequence), field->share, arrival,
                                         packet.anno_u8(anno::kOverflows)},
                                        inbound_key_);
}

// ---- Time ----

Time StealthSampler::deadline() const {
    return std::min(state_->liveness.deadline(), next_heartbeat_);
}

void StealthSampler::on_deadline(Time now) {
    const Health before = state_->liveness.health();
    state_->liveness.handle_time(now);
    announce(before);
    if (now >= next_heartbeat_) {
        next_heartbeat_ = now + kHeartbeat;
        send_ack(now, now - last_traffic_ > kIdleAfter);
    }
}

void StealthSampler::announce(Health before) {
    if (state_->liveness.health() == before)
        return;
    if (state_->liveness.health() == Health::silent)
        state_->prober.note_silence(state_->liveness.changed());
    for (const auto& watcher : watchers_)
        watcher();
}

// ---- Handlers ----

int StealthSampler::set_share(const String& text, ErrorHandler* errh) {
    const std::vector<std::string> words = words_of(text);
    char* unit = nullptr;
    const double number = words.size() == 1 ? strtod(words[0].c_str(), &unit) : 0;
    if (!(number >= 0.01 && number <= 100) || strcmp(unit, "%") != 0)
        return errh->error("SHARE must be a percentage from 0.01%% to 100%%, such as 2%%");
    state_->prober.set_least_share(share_ = Share::at_least(number / 100));
    return 0;
}

int StealthSampler::set_verdict(const String& text, ErrorHandler* errh) {
    const std::vector<std::string> words = words_of(text);
    const auto* found =
        std::find(kVerdictNames.begin(), kVerdictNames.end(), words.empty() ? "" : words[0]);
    const std::optional<Time> due = words.size() == 2 ? parse_instant(words[1]) : Time();
    if (found == kVerdictNames.end() || !due || words.size() > 2)
        return errh->error("expected unknown, good, lossy, slow, throttled or silent, and perhaps "
                           "a time that is at most a minute ahead");
    state_->next_verdict = found - kVerdictNames.begin();
    state_->verdict_due = *due;
    return 0;
}

void StealthSampler::add_handlers() {
    expose_counters();
    expose_bytes("probes", [this] { return state_->prober.probes().dump(Clock::now()); });
    expose_bytes("acks", [this] { return state_->prober.acks().dump(Clock::now()); });
    expose("log_size", [this] { return log_size_; });
    expose("share", [this] { return percent(share_); });
    accept("share",
           [this](const String& text, ErrorHandler* errh) { return set_share(text, errh); });
    expose("current_share", [this] { return percent(state_->prober.share()); });
    expose("state", [this] {
        constexpr const char* kNames[] = {"up", "recovering", "silent"};
        return kNames[static_cast<int>(liveness().health())];
    });
    expose("silences", [this] { return liveness().silences(); });
    expose("verdict", [this] { return verdict_name(state_->next_verdict); });
    accept("verdict",
           [this](const String& text, ErrorHandler* errh) { return set_verdict(text, errh); });
    expose("peer_verdict", [this] { return verdict_name(state_->peer_verdict); });
    expose("scheduler", [this] { return scheduler_ ? to_std(scheduler_->name()) : ""; });
}

CLICK_ENDDECLS
ELEMENT_REQUIRES(userlevel)
EXPORT_ELEMENT(StealthSampler)
