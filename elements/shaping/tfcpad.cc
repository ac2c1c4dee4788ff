#include <click/config.h>

#include "tfcpad.hh"

CLICK_DECLS
using namespace surelink;

namespace {

constexpr unsigned kLargestCell = 65000; // leaves room in a datagram for every header
constexpr int kMaxRejectsInARow = 64;    // so that a source of rubbish cannot hold up a cell

} // namespace

void* TFCPad::cast(const char* name) {
    return strcmp(name, CellSource::kName) == 0 ? static_cast<CellSource*>(this)
                                                : Element::cast(name);
}

int TFCPad::configure(Vector<String>& conf, ErrorHandler* errh) {
    bool given = false;
    if (Args(conf, this, errh).read_p("SIZE", configured_size_).read_status(given).complete() < 0)
        return -1;
    return given ? set_size(configured_size_, errh) : 0;
}

int TFCPad::set_size(unsigned size, ErrorHandler* errh) {
    if (planned_)
        return errh->error("the SurelinkESP sets the size; change its PACKET_SIZE in a hot swap");
    if (size <= kAggfragHeader || size > kLargestCell)
        return errh->error("SIZE must be from 5 to %u bytes", kLargestCell);
    size_ = size;
    return 0;
}

int TFCPad::initialize(ErrorHandler* errh) {
    if (size_ == 0 && !planned_)
        return errh->error("give SIZE, or connect this to a SlotScheduler and then a SurelinkESP");
    return 0;
}

void TFCPad::take_state(Element* old, ErrorHandler*) {
    TFCPad* before = inherit<TFCPad>(old);
    if (!before)
        return;
    packer_ = std::exchange(before->packer_, {});
    packet_ = std::move(before->packet_);
    spi_ = before->spi_;
    packets_ = before->packets_;
    data_bytes_ = before->data_bytes_;
    pad_bytes_ = before->pad_bytes_;
}

void TFCPad::prepare(const CellPlan& plan) {
    if (plan.spi != spi_)
        packer_.restart(); // only where the old keys ended without notice
    spi_ = plan.spi;
    size_ = plan.payload_size;
    room_ = plan.cells_left * (size_ - kAggfragHeader);
}

ByteView TFCPad::next_packet() {
    for (int i = 0; i < kMaxRejectsInARow; ++i) {
        packet_.reset(input(0).pull());
        if (!packet_)
            break;
        ByteView inner;
        const Rejection rejection = find_ip(*packet_, inner);
        if (!rejection) {
            ++packets_;
            return inner;
        }
        reject(std::move(packet_), *rejection, 1);
    }
    return {};
}

PacketPtr TFCPad::on_pull() {
    WritablePtr cell = size_ ? make_packet(size_) : nullptr;
    if (!cell) {
        count_drop(size_ ? Drop::no_memory : Drop::no_key);
        return nullptr;
    }
    const size_t used = packer_.fill(
        writable_bytes_of(*cell), [this] { return next_packet(); }, room_);
    cell->set_anno_u8(anno::kNextHeader, kNextHeaderAggfrag);
    ++count_;
    data_bytes_ += used;
    pad_bytes_ += size_ - kAggfragHeader - used;
    return cell;
}

void TFCPad::add_handlers() {
    expose_counters([this] { packets_ = data_bytes_ = pad_bytes_ = 0; });
    expose("size", [this] { return size_; });
    accept_value<unsigned>(
        "size", [this](unsigned size, ErrorHandler* errh) { return set_size(size, errh); });
    expose("packets", [this] { return packets_; });
    expose("data_bytes", [this] { return data_bytes_; });
    expose("pad_bytes", [this] { return pad_bytes_; });
}

CLICK_ENDDECLS
ELEMENT_REQUIRES(userlevel)
EXPORT_ELEMENT(TFCPad)
