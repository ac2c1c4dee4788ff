#include "core/probing/acker.hh"

#include "core/wire/format.hh"

namespace surelink {
namespace {

constexpr size_t kMaxSas = 4;
constexpr size_t kMaxWaiting = 256;     // beyond that, the last two are merged
constexpr Duration kProgressStep = 2ms; // so `recent` has at most a dozen entries

} // namespace

Acker::Sa* Acker::find(uint32_t spi, const ProbeKeyOf& key_of) {
    for (Sa& sa : sas_)
        if (sa.picker.spi() == spi)
            return &sa;
    const Key* key = key_of(spi);
    if (!key)
        return nullptr;
    if (sas_.size() == kMaxSas)
        sas_.pop_back();
    return &sas_.emplace_front(Sa{ProbePicker(spi, *key)});
}

bool Acker::in_time(Sa& sa, const Incoming& packet) {
    const Time limit = packet.time - kMaxOvertaken;
    while (sa.recent.size() > 1 && sa.recent[1].time < limit)
        sa.recent.pop_front();
    sa.highest = std::max(sa.highest, packet.sequence);
    if (sa.recent.empty() || packet.time - sa.recent.back().time >= kProgressStep)
        sa.recent.push_back({sa.highest, packet.time});
    else
        sa.recent.back().sequence = sa.highest;
    return sa.highest - packet.sequence <= kReorderWindow &&
           (sa.recent.front().time >= limit || packet.sequence > sa.recent.front().sequence);
}

bool Acker::handle_arrival(const Incoming& packet, const ProbeKeyOf& key_of) {
    overflowed_ |= std::exchange(socket_overflows_, packet.overflows) != packet.overflows;
    Sa* sa = find(packet.spi, key_of);
    if (!sa || !in_time(*sa, packet) || !sa->picker.picks(packet.sequence, packet.share))
        return false;
    ++sa->received;
    if (packet.sequence > sa->newest_probe) {
        sa->newest_probe = packet.sequence;
        sa->newest_arrival = packet.time;
    }
    if (waiting_.size() == kMaxWaiting) {
        overflowed_ |= waiting_.back().after_overflow;
        waiting_.pop_back();
    }
    waiting_.push_back({packet.time, sa->newest_arrival, probe_name(packet.spi, sa->newest_probe),
                        sa->received, std::exchange(overflowed_, false)});
    return true;
}

void Acker::report(ProbeField& field, Time departure, Time cutoff) {
    bool overflowed = false;
    for (; !waiting_.empty() && waiting_.front().time < cutoff; waiting_.pop_front()) {
        current_ = waiting_.front();
        overflowed |= current_->after_overflow;
    }
    field.era = era_ += overflowed; // once a report, so that it cannot wrap unseen
    if (!current_)
        return;
    const int64_t hold =
        std::max(departure - current_->newest_arrival, Duration::zero()) / Shim::kHoldUnit;
    field.acking = hold <= UINT16_MAX;
    field.newest = current_->newest;
    field.received = current_->received;
    field.hold = hold;
}

} // namespace surelink
