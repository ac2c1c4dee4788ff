#include <click/config.h>

#include "elements/repair/repairing.hh"

#include "elements/api/randomness.hh"

namespace surelink {
namespace {

constexpr Duration kLongestTurn = 100us;
constexpr Duration kPacedTimeout = 20ms; // as long as a TFCUnpad would wait there

} // namespace

int RepairingElement::set_up(size_t paths, const Timestamp& timeout, bool given,
                             ErrorHandler* errh) {
    timeout_ = given ? std::optional(to_duration(timeout)) : std::nullopt;
    if (given && (timeout_ < 0s || timeout_ > 10s))
        return errh->error("TIMEOUT must be from 0 to 10s");
    repairer_.emplace(paths, random_number(random_of(this)));
    apply_timeout();
    return 0;
}

void RepairingElement::apply_timeout() {
    repairer_->receiver.set_longest_wait(timeout_.value_or(RepairReceiver::kLongestWait));
}

void RepairingElement::note_event(const PathStack& path, PathEvent event) {
    if (event != PathEvent::paced && event != PathEvent::reorder_limit)
        return;
    timeout_ = path.reorder_limit.value_or(timeout_.value_or(kPacedTimeout));
    apply_timeout();
}

void RepairingElement::take_over(RepairingElement& before) {
    const size_t paths = repairer_->ways.size();
    std::swap(repairer_, before.repairer_);
    before.repairer_->ways.resize(repairer_->ways.size());
    repairer_->ways.resize(paths);
    apply_timeout();
    clock().wake(*this);
}

PacketPtr RepairingElement::make_cell(size_t way, size_t size, PacketPtr spare) {
    const size_t lacking = spare ? size - spare->length() : 0;
    WritablePtr cell = spare ? grow(std::move(spare), lacking) : make_packet(size);
    if (!cell) {
        count_drop(Drop::no_memory);
        return nullptr;
    }
    repairer_->fill(way, writable_bytes_of(*cell), Clock::recent());
    anno::set_next_header(*cell, kNextHeaderAggfrag);
    ++count_;
    return cell;
}

void RepairingElement::receive(size_t way, PacketPtr cell) {
    arriving_ = std::move(cell);
    if (const Rejection rejection =
            repairer_->handle_cell(way, bytes_of(*arriving_), arriving_->anno_u8(anno::kOverflows),
                                   Clock::recent(), *this))
        count_drop(*rejection);
    arriving_.reset();
    if (repairer_->receiver.held() != 0)
        clock().wake(*this);
}

// Decoding follows inner traffic, so it gets half of the time at most, in short turns.
void RepairingElement::on_deadline(Time now) {
    Time end = now;
    while (repairer_->receiver.deadline() <= now && end - now < kLongestTurn) {
        repairer_->receiver.work(now, *this);
        end = Clock::now();
    }
    rest_until_ = end + std::min(end - now, 2 * kLongestTurn);
}

void RepairingElement::on_symbol(ByteView symbol, uint32_t skipped) {
    PacketPtr cell = std::move(arriving_);
    if (cell)
        cut_to(*cell, symbol);
    else if (!(cell = copy_packet(symbol))) {
        repairer_->receiver.handle_interruption();
        return count_drop(Drop::no_memory);
    }
    anno::set_in_order(*cell, skipped);
    output(inward_).push(cell.release());
}

template <class Show>
std::string RepairingElement::for_each_path(const Show& show) const {
    std::string text;
    for (const Repairer::Way& way : repairer_->ways)
        text += (text.empty() ? "" : " ") + std::to_string(show(way));
    return text;
}

void RepairingElement::expose_repair(const std::function<void()>& reset_more) {
    expose_counters([this, reset_more] {
        if (reset_more)
            reset_more();
        repairer_->sent = {};
        repairer_->receiver.counts = {};
        for (Repairer::Way& way : repairer_->ways)
            way.meter.reset_counts();
    });
    expose("symbols_sent", [this] { return repairer_->sent.symbols; });
    expose("codes_sent", [this] { return repairer_->sent.codes; });
    expose("copies_sent", [this] { return repairer_->sent.resent; });
    expose("reserve", [this] { return for_each_path([](auto& way) { return way.reserve; }); });
    expose("lost", [this] { return for_each_path([](auto& way) { return way.meter.lost(); }); });
    expose("delivered", [this] { return repairer_->receiver.counts.delivered; });
    expose("decoded", [this] { return repairer_->receiver.counts.decoded; });
    expose("resent", [this] { return repairer_->receiver.counts.resent; });
    expose("given_up", [this] { return repairer_->receiver.counts.given_up; });
    expose("held", [this] { return repairer_->receiver.held(); });
    expose("wait", [this] { return repairer_->receiver.wait(Clock::now()); });
    expose("timeout", [this] { return timeout_; });
}

} // namespace surelink
