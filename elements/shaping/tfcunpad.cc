#include <click/config.h>

#include "tfcunpad.hh"

#include "core/wire/repair.hh"
#include "core/wire/replay.hh"
#include "elements/api/path_stack.hh"
#include "elements/api/randomness.hh"

CLICK_DECLS
using namespace surelink;

namespace {

constexpr unsigned kLargestWindow = 8000;
static_assert(kLargestWindow <= ReplayWindow::kSize, "ESP would drop what we wait for");
constexpr size_t kMaxBacklog = 8192; // cells; 30 ms at 3 Gbit/s
constexpr Duration kLongestTurn = 100us;
constexpr uint64_t kPacketsPerLook = 16; // at the clock, which takes as long as unpacking one

} // namespace

int TFCUnpad::configure(Vector<String>& conf, ErrorHandler* errh) {
    Timestamp timeout = to_timestamp(20ms);
    if (Args(own_arguments(conf), this, errh)
            .read("WINDOW", window_)
            .read_status(window_given_)
            .read("TIMEOUT", timeout)
            .read_status(timeout_given_)
            .complete() < 0)
        return -1;
    rounder_ = LossRounder<PacketPtr>(random_of(this));
    return set_limits(window_, to_duration(timeout), errh);
}

int TFCUnpad::set_limits(unsigned window, Duration timeout, ErrorHandler* errh) {
    if (window > kLargestWindow)
        return errh->error("WINDOW must be at most %u cells", kLargestWindow);
    if (timeout < 0s || timeout > 10s)
        return errh->error("TIMEOUT must be from 0 to 10s");
    window_ = window;
    timeout_ = timeout;
    apply_limits();
    return 0;
}

void TFCUnpad::apply_limits() {
    const bool widened = !window_given_ && !timeout_given_ && reorderer_.hold_time() > timeout_;
    reorderer_.set_limits(widened ? kLargestWindow : window_, timeout_);
    reorderer_.follow_path(!timeout_given_);
    rounder_.set_margin(timeout_);
}

void TFCUnpad::take_state(Element* old, ErrorHandler*) {
    TFCUnpad* before = inherit<TFCUnpad>(old);
    if (!before)
        return;
    std::swap(reorderer_, before->reorderer_);
    std::swap(unpacker_, before->unpacker_);
    std::swap(rounder_, before->rounder_);
    apply_limits();
    skipped_ = before->skipped_;
    backlog_.swap(before->backlog_);
    backlog_overflowed_ = before->backlog_overflowed_;
    resume_at_ = std::exchange(before->resume_at_, kNever);
    shuffled_ = before->shuffled_;
    packets_ = before->packets_;
    data_bytes_ = before->data_bytes_;
    lost_at_reset_ = before->lost_at_reset_;
    clock().wake(*this);
}

void TFCUnpad::on_push(int, PacketPtr cell) {
    if (noutputs() > 1 && RepairHeader::starts(bytes_of(*cell)))
        return output(1).push(cell.release());
    ++count_;
    now_ = Clock::recent();
    if (cell->anno_u8(anno::kRole) & anno::kInOrder) {
        const uint32_t skipped = anno::sequence(*cell);
        skipped_ += skipped;
        return deliver(std::move(cell), skipped != 0);
    }
    if (reorderer_.held() >= window_)
        apply_limits();
    // Then the annotations are of an outer tunnel, whose packet has since been stripped.
    const uint8_t was = anno::next_header(*cell);
    if ((was == kNextHeaderIpv4 || was == kNextHeaderIpv6) && cell->length() &&
        cell->data()[0] == 0)
        anno::clear(*cell);
    const Position position{cell->anno_u16(anno::kEpoch), anno::sequence(*cell)};
    if (position.sequence == 0)
        return deliver(std::move(cell), false);
    const auto in_order = [this](PacketPtr next, bool gap) { deliver(std::move(next), gap); };
    const bool asked = cell->anno_u8(anno::kRole) & anno::kShuffled;
    const uint8_t tag = asked && cell->length() > kShuffleTag ? cell->data()[kShuffleTag] : 0;
    const bool shuffled = tag >= kSmallestShuffle;
    shuffled_ += shuffled;
    if (const Rejection rejection =
            shuffled ? rounder_.handle_cell(position, tag, std::move(cell), now_, in_order)
                     : reorderer_.handle_cell(position, std::move(cell), now_, in_order))
        count_drop(*rejection);
    count_rounded();
    clock().wake(*this);
}

void TFCUnpad::on_deadline(Time now) {
    now_ = now;
    for (; !backlog_.empty() && Clock::now() - now < kLongestTurn; backlog_.pop_front())
        unpack(std::move(backlog_.front().first), backlog_.front().second);
    resume_at_ = backlog_.empty() ? kNever : now;
    const auto in_order = [this](PacketPtr next, bool gap) { deliver(std::move(next), gap); };
    reorderer_.handle_time(now, in_order);
    rounder_.handle_time(now, in_order);
    count_rounded();
}

void TFCUnpad::count_rounded() {
    if (const uint64_t rounded = rounder_.take_rounded())
        count_drop(Drop::rounded, rounded);
}

void TFCUnpad::deliver(PacketPtr cell, bool after_gap) {
    after_gap |= std::exchange(backlog_overflowed_, backlog_.size() == kMaxBacklog);
    if (backlog_overflowed_)
        return count_drop(Drop::overflow);
    const bool look = packets_ - looked_at_ >= kPacketsPerLook;
    looked_at_ = look ? packets_ : looked_at_;
    if (backlog_.empty() && !(look && clock().strict_slot_is_due()))
        return unpack(std::move(cell), after_gap);
    backlog_.push_back({std::move(cell), after_gap});
    resume_at_ = std::min(resume_at_, now_);
    clock().wake(*this);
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
        window_given_ = true;
        return set_limits(window, timeout_, errh);
    });
    keep_in_swaps();
    make_live("WINDOW");
    expose("timeout", [this] { return timeout_; });
    accept_value<Timestamp>("timeout", [this](const Timestamp& time, ErrorHandler* errh) {
        const auto paths = PathStack::received_by(this, errh);
        if (!paths || set_limits(window_, to_duration(time), errh) < 0)
            return -1;
        timeout_given_ = true;
        apply_limits();
        for (PathStack* path : *paths) {
            path->reorder_limit = timeout_;
            path->tell(PathEvent::reorder_limit);
        }
        return 0;
    });
    keep_in_swaps();
    make_live("TIMEOUT");
    expose("wait", [this] { return reorderer_.hold_time(); });
    expose("packets", [this] { return packets_; });
    expose("data_bytes", [this] { return data_bytes_; });
    expose("lost", [this] { return lost() - lost_at_reset_; });
    expose("shuffled", [this] { return shuffled_; });
    expose("held", [this] { return reorderer_.held() + rounder_.held(); });
}

CLICK_ENDDECLS
ELEMENT_REQUIRES(userlevel)
EXPORT_ELEMENT(TFCUnpad)
