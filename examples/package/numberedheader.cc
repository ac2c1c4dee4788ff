#include <click/config.h>

#include "numberedheader.hh"

CLICK_DECLS
using namespace surelink;

void NumberedHeader::on_push(int port, PacketPtr cell) {
    if (port == 0) {
        WritablePtr longer = grow(std::move(cell), kSize);
        if (!longer)
            return count_drop(Drop::no_memory);
        store64(longer->data(), number_);
        ++count_;
        return output(0).push(longer.release());
    }
    if (cell->length() < kSize)
        return count_drop(Drop::truncated);
    if (const uint64_t number = load64(cell->data()); number > received_)
        missing_ += number - std::exchange(received_, number) - 1;
    cell->pull(kSize);
    output(1).push(cell.release());
}

void NumberedHeader::add_handlers() {
    expose_counters([this] { missing_ = 0; });
    expose("missing", [this] { return missing_; });
}

CLICK_ENDDECLS
EXPORT_ELEMENT(NumberedHeader)
