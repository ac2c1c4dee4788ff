#include <click/config.h>

#include "tfcpad.hh"

#include "core/shaping/shuffle.hh"
#include "elements/api/randomness.hh"

CLICK_DECLS
using namespace surelink;

namespace {

constexpr unsigned kLargestCell = 65000; // leaves room in a datagram for every header
constexpr int kMaxRejectsInARow = 64;    // so that a source of rubbish cannot hold up a cell

} // namespace

void* TFCPad::cast(const char* name) {
    return strcmp(name, Notifier::EMPTY_NOTIFIER) == 0 ? &never_empty_ : PathElement::cast(name);
}

int TFCPad::configure(Vector<String>& conf, ErrorHandler* errh) {
    bool given = false;
    if (Args(conf, this, errh).read_p("SIZE", configured_size_).read_status(given).complete() < 0)
        return -1;
    random_ = random_of(this);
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

int TFCPad::join(PathStack& own, ErrorHandler*) {
    own.fixed_cell_size = configured_size_;
    planned_ |= own.has(Role::seal);
    return 0;
}

int TFCPad::initialize(ErrorHandler* errh) {
    if (PathElement::initialize(errh) < 0)
        return -1;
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
    shuffled_.swap(before->shuffled_);
    staged_.swap(before->staged_);
    staged_bytes_ = std::exchange(before->staged_bytes_, 0);
    spi_ = before->spi_;
    packets_ = before->packets_;
    stripped_ = before->stripped_;
    data_bytes_ = before->data_bytes_;
    pad_bytes_ = before->pad_bytes_;
}

void TFCPad::prepare(CellPlan& plan) {
    if (plan.payload_size == 0)
        return;
    if (plan.spi != spi_) { // only where the old keys ended without notice is anything left
        packer_.restart();
        shuffled_.clear();
    }
    spi_ = plan.spi;
    size_ = plan.payload_size;
    room_ = plan.cells_left * (size_ - kAggfragHeader);
    window_ = plan.shuffle_window;
    turn_ = (plan.sequence - 1) % window_;
}

// Its data is the IP packet.
PacketPtr TFCPad::pull_packet() {
    for (int i = 0; i < kMaxRejectsInARow; ++i) {
        PacketPtr packet(input(0).pull());
        if (!packet)
            break;
        const uint8_t* start = packet->data();
        const Rejection rejection = cut_to_ip(*packet);
        if (!rejection) {
            if (packet->data() != start && stripped_++ == 0)
                click_chatter(
                    "%s: what precedes the IP header is not carried; for whole Ethernet "
                    "frames, use EtherIPWrap of ethernet.click, or else StripToNetworkHeader",
                    name().c_str());
            ++packets_;
            return packet;
        }
        reject(std::move(packet), *rejection, 1);
    }
    return nullptr;
}

ByteView TFCPad::next_packet() {
    if (staged_.empty()) {
        packet_ = window_ == 1 ? pull_packet() : nullptr;
    } else {
        packet_ = std::move(staged_.front());
        staged_.pop_front();
        staged_bytes_ -= packet_->length();
    }
    return packet_ ? bytes_of(*packet_) : ByteView();
}

WritablePtr TFCPad::make_cell(size_t room, bool empty) {
    WritablePtr cell = size_ ? make_packet(size_) : nullptr;
    if (!cell) {
        count_drop(size_ ? Drop::no_memory : Drop::no_key);
        return nullptr;
    }
    const MutableBytes bytes = writable_bytes_of(*cell);
    const size_t used = empty ? Packer().fill(bytes, [] { return ByteView(); })
                              : packer_.fill(
                                    bytes, [this] { return next_packet(); }, room);
    anno::set_next_header(*cell, kNextHeaderAggfrag);
    ++count_;
    data_bytes_ += used;
    pad_bytes_ += size_ - kAggfragHeader - used;
    return cell;
}

void TFCPad::pack_window() {
    shuffled_.clear();
    for (unsigned place = 0; place < window_; ++place)
        if (WritablePtr cell =
                make_cell(room_ - std::min(room_, place * (size_ - kAggfragHeader)))) {
            cell->data()[kShuffleTag] = window_ + place;
            shuffled_.push_back(std::move(cell));
        }
    shuffle_secretly(shuffled_, random_);
}

// Takes packets at the pace of the cells. A queue would take a whole window at once for a stall.
void TFCPad::stage() {
    while (staged_bytes_ < (turn_ + 1) * (size_ - kAggfragHeader)) {
        PacketPtr packet = pull_packet();
        if (!packet)
            return;
        staged_bytes_ += packet->length();
        staged_.push_back(std::move(packet));
    }
}

PacketPtr TFCPad::on_pull() {
    if (window_ > 1 && turn_ == 0)
        pack_window();
    if (window_ > 1)
        stage();
    if (shuffled_.empty())
        return make_cell(room_, window_ > 1);
    PacketPtr cell = std::move(shuffled_.back());
    shuffled_.pop_back();
    return cell;
}

void TFCPad::add_handlers() {
    expose_counters([this] { packets_ = stripped_ = data_bytes_ = pad_bytes_ = 0; });
    expose("size", [this] { return size_; });
    accept_value<unsigned>("size", [this](unsigned size, ErrorHandler* errh) {
        return refuses(errh) ? -1 : set_size(size, errh);
    });
    keep_in_swaps();
    make_live("SIZE", nullptr, Place::first);
    expose("stripped", [this] { return stripped_; });
    expose("packets", [this] { return packets_; });
    expose("data_bytes", [this] { return data_bytes_; });
    expose("pad_bytes", [this] { return pad_bytes_; });
}

CLICK_ENDDECLS
ELEMENT_REQUIRES(userlevel)
EXPORT_ELEMENT(TFCPad)
