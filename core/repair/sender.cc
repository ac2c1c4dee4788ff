#include "core/repair/sender.hh"

#include "core/repair/code.hh"
#include "core/wire/shim.hh"

namespace surelink {
namespace {

constexpr Duration kGuessedRoundTrip = 200ms;

} // namespace

void RepairSender::drop_first() {
    buffers_.give_back(std::move(held_.front().bytes));
    held_.pop_front();
    ++first_;
}

void RepairSender::handle_time(Time now) {
    const Duration life =
        std::clamp(6 * round_trip_.value_or(kGuessedRoundTrip), shortest_life_, kLongestLife);
    while (!held_.empty() && now - held_.front().sent > life)
        drop_first();
    if (now - last_symbol_ > kLongestLife)
        buffers_.shrink();
}

void RepairSender::handle_report(uint32_t awaited, ByteView missing, Time now) {
    const int32_t done = Wrapping<24>::difference(awaited, first_);
    if (std::abs(done) > int32_t{3 * kRepairWindow})
        return; // it is about another run
    if (done > 0 && size_t(done) <= held_.size() && held_[done - 1].resent == Time()) {
        const Duration sample = now - held_[done - 1].sent;
        round_trip_ = round_trip_ ? (7 * *round_trip_ + sample) / 8 : sample;
    }
    // A run that has by chance begun just behind the last one jumps ahead here.
    const uint32_t first = first_ + std::max(done, 0);
    while (first_ != first && !held_.empty())
        drop_first();
    first_ = first;

    const Duration patience = round_trip_.value_or(kGuessedRoundTrip) * 5 / 4 + 2ms;
    const size_t passed = std::max(-done, 0);
    for (size_t i = 0; i < held_.size() && (passed + i) / 8 < missing.size(); ++i) {
        Held& held = held_[i];
        if (missing[(passed + i) / 8] << (passed + i) % 8 & 0x80 && !held.wanted &&
            now - held.resent > patience && wanted_.size() < kRepairWindow) {
            held.wanted = true;
            wanted_.push_back(first_ + i);
        }
    }
}

bool RepairSender::can_resend(size_t way, size_t room, bool others) {
    for (; !wanted_.empty(); wanted_.pop_front())
        if (const uint32_t at = wanted_.front() - first_; at < held_.size()) {
            if (held_[at].bytes.size() <= room)
                return !others || held_[at].way != way;
            held_[at].wanted = false; // the next request may find a way with larger cells
        }
    return false;
}

void RepairSender::add_position(RepairHeader& header) const {
    header.behind = held_.size();
    header.number = first_ + header.behind;
}

void RepairSender::add_symbol(RepairHeader& header, ByteView symbol, size_t way, Time now) {
    if (held_.size() == kRepairWindow)
        drop_first();
    add_position(header);
    header.kind = RepairHeader::Kind::symbol;
    header.length = newest_size_ = symbol.size();
    held_.push_back({buffers_.copy(symbol), last_symbol_ = now, Time(), way});
}

void RepairSender::add_resent(RepairHeader& header, MutableBytes body, size_t way, Time now) {
    header.kind = RepairHeader::Kind::resent;
    header.number = wanted_.front();
    header.behind = header.number - first_;
    wanted_.pop_front();
    Held& held = held_[header.behind];
    held.resent = now;
    held.way = way;
    held.wanted = false;
    header.length = held.bytes.size();
    copy_bytes(held.bytes, body.data());
}

// Of the newest symbols, as far back as they have one size.
void RepairSender::add_code(RepairHeader& header, MutableBytes body) {
    add_position(header);
    header.kind = RepairHeader::Kind::code;
    header.length = newest_size_;
    code::Sum sum;
    for (size_t at = held_.size();
         at-- != 0 && header.span < kCodeSpan && held_[at].bytes.size() == newest_size_;
         ++header.span)
        sum.add(code::coefficient(header.turn, first_ + at), held_[at].bytes.data());
    sum.write(body.first(newest_size_));
}

} // namespace surelink
