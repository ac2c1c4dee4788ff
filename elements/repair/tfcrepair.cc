#include <click/config.h>

#include "tfcrepair.hh"

#include "core/wire/aggfrag.hh"

CLICK_DECLS
using namespace surelink;

int TFCRepair::configure(Vector<String>& conf, ErrorHandler* errh) {
    String mode = "auto";
    Timestamp timeout;
    bool timeout_given = false;
    if (Args(own_arguments(conf), this, errh)
            .read_p("MODE", WordArg(), mode)
            .read("TIMEOUT", timeout)
            .read_status(timeout_given)
            .complete() < 0)
        return -1;
    forced_ = mode == "on";
    used_ = wanted_ = forced_ || mode == "auto";
    if (!wanted_ && !(mode == "off"))
        return errh->error("MODE must be auto, on or off");
    return set_up(1, timeout, timeout_given, errh);
}

int TFCRepair::join(PathStack& own, ErrorHandler*) {
    own.options |= wanted_ ? kOptionRepairs : 0;
    return 0;
}

void TFCRepair::take_state(Element* old, ErrorHandler*) {
    if (TFCRepair* before = inherit<TFCRepair>(old))
        take_over(*before);
}

bool TFCRepair::suits(const CellPlan& plan) const {
    return wanted_ && plan.has_shim && (plan.options & kOptionRepairs) &&
           (forced_ || !plan.assumed);
}

void TFCRepair::prepare(CellPlan& plan) {
    used_ = suits(plan);
    if (plan.payload_size == 0)
        return;
    size_ = plan.payload_size;
    if (used_) { // its symbols outlast an SA, so a packet may span two
        plan.spi = 0;
        plan.cells_left = UINT32_MAX;
    }
}

PacketPtr TFCRepair::on_pull() {
    if (!used_)
        return PacketPtr(input(0).pull());
    if (size_ != 0 && !repairer_->start_turn(0, size_, Clock::recent()))
        return make_cell(0, size_);
    PacketPtr payload(input(0).pull());
    if (!payload)
        return nullptr;
    const size_t symbol_size = payload->length();
    if (symbol_size > UINT16_MAX) {
        count_drop(Drop::too_long);
        return nullptr;
    }
    size_ = RepairHeader::kSize + symbol_size;
    if (is_all_padding(bytes_of(*payload)))
        return make_cell(0, size_, std::move(payload));
    WritablePtr cell = grow(std::move(payload), RepairHeader::kSize);
    if (!cell) {
        count_drop(Drop::no_memory);
        return nullptr;
    }
    repairer_->fill_with_symbol(0, writable_bytes_of(*cell), symbol_size, Clock::recent());
    ++count_;
    return cell;
}

// The peer goes on with repair for a moment after this end has turned it off.
void TFCRepair::on_push(int, PacketPtr cell) {
    if (RepairHeader::starts(bytes_of(*cell)))
        return receive(0, std::move(cell));
    repairer_->receiver.handle_interruption();
    if (repairer_->receiver.held() != 0)
        clock().wake(*this);
    output(1).push(cell.release());
}

void TFCRepair::add_handlers() {
    expose_repair();
    expose("state", [this] { return used_ ? "on" : wanted_ ? "unused" : "off"; });
}

CLICK_ENDDECLS
ELEMENT_REQUIRES(userlevel)
EXPORT_ELEMENT(TFCRepair)
