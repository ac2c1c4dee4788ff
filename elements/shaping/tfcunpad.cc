#include <click/config.h>

#include "tfcunpad.hh"

#include "core/wire/replay.hh"

CLICK_DECLS
using namespace surelink;

namespace {

constexpr unsigned kLargestWindow = 8000;
static_assert(kLargestWindow <= ReplayWindow::kSize, "ESP would drop what we wait for");

} // namespace

int TFCUnpad::configure(Vector<String>& conf, ErrorHandler* errh) {
    Timestamp timeout = to_timestamp(20ms);
    if (Args(own_arguments(conf), this, errh)
            .read("WINDOW", window_)
            .read("TIMEOUT", timeout)
            .complete() < 0)
        return -1;
    return set_limits(window_, to_duration(timeout), errh);
}

int TFCUnpad::set_limits(unsigned window, Duration timeout, ErrorHandler* errh) {
    if (window > kLargestWindow)
        return errh->error("WINDOW must be at most %u cells", kLargestWindow);
    if (timeout < 0s || timeout > 10s)
        return errh->error("TIMEOUT must be from 0 to 10s");
    reorderer_.set_limits(window_ = window, timeout_ = timeout);
    rounder_.set_margin(timeout);
    return 0;
}

void TFCUnpad::take_state(Element* old, ErrorHandler*) {
    TFCUnpad* before = inherit<TFCUnpad>(old);
    if (!before)
        return;
    std::swap(reorderer_, before->reorderer_);
    std::swap(unpacker_, before->unpacker_);
    std::swap(rounder_, before->rounder_);
    reorderer_.set_limits(window_, timeout_);
    rounder_.set_margin(timeout_);
    shuffled_ = before->shuffled_;
    packets_ = before->packets_;
    data_bytes_ = before->data_bytes_;
    lost_at_reset_ = before->lost_at_reset_;
    clock().wake(*this);
}

void TFCUnpad::on_push(int, PacketPtr cell) {
    ++count_;
    now_ = Clock::recent();
    // Then the annotations are of an outer tunnel, whose packet has since been stripped.
    const uint8_t was = anno::next_header(*cell);
    if ((was == kNextHeaderIpv4 || was == kNextHeaderIpv6) && cell->length() &&
        cell->data()[0] == 0)
        anno::clear(*cell);
    const Position position{cell->anno_u16(anno::kEpoch), anno::sequence(*cell)};
    if (position.sequence == 0)
        return unpack(std::move(cell), false);
    const auto deliver = [this](PacketPtr next, bool after_gap) {
        unpack(std::move(next), after_gap);
    };
    const bool asked = cell->anno_u8(anno::kRole) & anno::kShuffled;
    const uint8_t tag = asked && cell->length() > kShuffleTag ? cell->data()[kShuffleTag] : 0;
    const bool shuffled = tag >= kSmallestShuffle;
    shuffled_ += shuffled;
    if (const Rejection rejection =
            shuffled ? rounder_.handle_cell(position, tag, std::move(cell), now_, deliver)
                     : reorderer_.handle_cell(position, std::move(cell), now_, deliver))
        count_drop(*rejection);
    count_rounded();
    clock().wake(*this);
}

void TFCUnpad::on_deadline(Time now) {
    now_ = now;
    const auto deliver = [this](PacketPtr next, bool after_gap) {
        unpack(std::move(next), after_gap);
    };
    reorderer_.handle_time(now, deliver);
    rounder_.handle_time(now, deliver);
    count_rounded();
}

void TFCUnpad::count_rounded() {
    if (const uint64_t rounded = rounder_.take_rounded())
        count_drop(Drop::rounded, rounded);
}

void TFCUnpad::unpack(PacketPtr cell, bool after_gap) {
    if (after_gap)
        unpacker_.handle_gap(*this);
    const uint8_t next_header = anno::next_header(*cell);
    if (next_header != 0 && next_header != kNextHeaderAggfrag)
        return count_drop(Drop::wrong_next_header);
    unpacker_.handle_payload(bytes_of(*cell), *this);
}

void TFCUnpad::on_packet(ByteView packet) {
    WritablePtr out = copy_packet(packet);
    if (!out)
        return count_drop(Drop::no_memory);
    mark_ip_header(*out);
    anno::set_time(*out, now_);
    ++packets_;
    data_bytes_ += packet.size();
    output(0).push(out.release());
}

void TFCUnpad::add_handlers() {
    expose_counters([this] {
        packets_ = data_bytes_ = shuffled_ = 0;
        lost_at_reset_ = lost();
    });
    expose("window", [this] { return window_; });
    accept_value<unsigned>("window", [this](unsigned window, ErrorHandler* errh) {
        return set_limits(window, timeout_, errh);
    });
    expose("timeout", [this] { return timeout_; });
    accept_value<Timestamp>("timeout", [this](const Timestamp& time, ErrorHandler* errh) {
        return set_limits(window_, to_duration(time), errh);
    });
    expose("packets", [this] { return packets_; });
    expose("data_bytes", [this] { return data_bytes_; });
    expose("lost", [this] { return lost() - lost_at_reset_; });
    expose("shuffled", [this] { return shuffled_; });
    expose("held", [this] { return reorderer_.held() + rounder_.held(); });
}

CLICK_ENDDECLS
ELEMENT_REQUIRES(userlevel)
EXPORT_ELEMENT(TFCUnpad)
