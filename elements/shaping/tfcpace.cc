#include <click/config.h>

#include "tfcpace.hh"

#include "elements/api/path_stack.hh"
#include "elements/api/randomness.hh"

CLICK_DECLS
using namespace surelink;

int TFCPace::configure(Vector<String>& conf, ErrorHandler* errh) {
    Timestamp delay;
    if (Args(own_arguments(conf), this, errh).read_mp("DELAY", delay).complete() < 0)
        return -1;
    delay_ = to_duration(delay);
    if (delay_ != 0s && (delay_ < 2ms || delay_ > 2s))
        return errh->error("DELAY must be 0, or from 2ms to 2s");
    playout_ = Playout<PacketPtr>(random_of(this));
    playout_.set_delay(delay_);
    return 0;
}

int TFCPace::initialize(ErrorHandler* errh) {
    if (delay_ != 0s) {
        const auto paths = PathStack::received_by(this, errh);
        if (!paths)
            return -1;
        for (PathStack* path : *paths)
            path->tell(PathEvent::paced);
    }
    return join_clock(errh, this);
}

void TFCPace::take_state(Element* old, ErrorHandler*) {
    TFCPace* before = inherit<TFCPace>(old);
    if (!before)
        return;
    std::swap(playout_, before->playout_);
    playout_.set_delay(delay_);
    unpaced_ = before->unpaced_;
    clock().wake(*this);
}

void TFCPace::on_push(int, PacketPtr cell) {
    ++count_;
    const uint32_t departure = cell->anno_u32(anno::kSent);
    if (delay_ == 0s || departure == 0) {
        unpaced_ += departure == 0;
        return output(0).push(cell.release());
    }
    const Position position{cell->anno_u16(anno::kEpoch), anno::sequence(*cell)};
    const Time arrival = anno::arrival(*cell, Clock::recent());
    if (const Rejection rejection =
            playout_.handle_cell(position, departure, std::move(cell), arrival))
        count_drop(*rejection);
    clock().wake(*this);
}

void TFCPace::on_deadline(Time now) {
    playout_.handle_time(now, [this](PacketPtr cell) { output(0).push(cell.release()); });
}

void TFCPace::add_handlers() {
    expose_counters([this] { unpaced_ = 0; });
    expose("delay", [this] { return delay_; });
    expose("unpaced", [this] { return unpaced_; });
    expose("held", [this] { return playout_.held(); });
    expose("steps", [this] { return playout_.steps(); });
}

CLICK_ENDDECLS
ELEMENT_REQUIRES(userlevel)
EXPORT_ELEMENT(TFCPace)
