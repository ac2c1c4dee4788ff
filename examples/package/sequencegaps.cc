#include <click/config.h>

#include "sequencegaps.hh"

CLICK_DECLS

void SequenceGaps::on_push(int, surelink::PacketPtr cell) {
    const uint32_t sequence = cell->anno_u32(surelink::anno::kSequence);
    gaps_ += sequence != last_ + 1;
    last_ = sequence;
    ++count_;
    output(0).push(cell.release());
}

void SequenceGaps::add_handlers() {
    expose_counters([this] { gaps_ = 0; });
    expose("gaps", [this] { return gaps_; });
}

CLICK_ENDDECLS
EXPORT_ELEMENT(SequenceGaps)
