#include <click/config.h>

#include "pathbond.hh"

#include <climits>

CLICK_DECLS
using namespace surelink;

namespace {

constexpr Duration kAsFast = 10ms; // of round trip
constexpr int kMaxRejectsInARow = 64;

} // namespace

void* PathBond::port_cast(bool is_output, int port, const char* name) {
    if (!is_output || port < 1 || size_t(port) > paths_.size())
        return cast(name);
    if (strcmp(name, Layer::kName) == 0)
        return static_cast<Layer*>(&paths_[port - 1]);
    return strcmp(name, Notifier::EMPTY_NOTIFIER) == 0 ? &never_empty_ : cast(name);
}

int PathBond::configure(Vector<String>& conf, ErrorHandler* errh) {
    String backups;
    Timestamp timeout;
    bool timeout_given = false;
    if (Args(conf, this, errh)
            .read("BACKUPS", backups)
            .read("TIMEOUT", timeout)
            .read_status(timeout_given)
            .complete() < 0)
        return -1;
    paths_.resize(noutputs() - 1);
    for (Path& path : paths_)
        path.owner = this;
    for (const std::string& word : words_of(backups)) {
        char* end = nullptr;
        const size_t port = strtoul(word.c_str(), &end, 10);
        if (*end || port < 1 || port > paths_.size())
            return errh->error("BACKUPS must be output numbers, from 1 to %d", noutputs() - 1);
        paths_[port - 1].backup = true;
    }
    return set_up(paths_.size(), timeout, timeout_given, errh);
}

int PathBond::initialize(ErrorHandler* errh) {
    for (const Path& path : paths_)
        if (!path.stack || !path.stack->has(Role::seal))
            return errh->error("output %d needs a SlotScheduler that pulls from it, and then a "
                               "SurelinkESP",
                               int(&path - paths_.data()) + 1);
    return join_clock(errh, this);
}

void PathBond::take_state(Element* old, ErrorHandler*) {
    PathBond* before = inherit<PathBond>(old);
    if (!before)
        return;
    take_over(*before);
    packer_ = std::exchange(before->packer_, {});
    packet_ = std::move(before->packet_);
    packed_for_ = before->packed_for_;
    for (size_t i = 0; i < std::min(paths_.size(), before->paths_.size()); ++i) {
        paths_[i].packets = before->paths_[i].packets;
        paths_[i].data_bytes = before->paths_[i].data_bytes;
        paths_[i].pad_bytes = before->paths_[i].pad_bytes;
    }
}

// ---- The paths ----

int PathBond::Path::join(PathStack& own, ErrorHandler* errh) {
    stack = &own;
    own.options |= kOptionBonds;
    if (!owner->queues_)
        owner->queues_ = PathStack::assemble(owner, &owner->puller_, errh);
    return owner->queues_ ? 0 : -1;
}

void PathBond::Path::prepare(CellPlan& plan) {
    bonded = plan.options & kOptionBonds;
    if (plan.payload_size == 0)
        return;
    size = plan.payload_size;
    spi = plan.spi;
}

void PathBond::Path::on_event(PathStack& own, PathEvent event, Time) {
    owner->note_event(own, event);
    if (event == PathEvent::rate || event == PathEvent::limit)
        owner->tell_queues();
}

// A ModeGovernor sees what each path has carried, and an equal part of the queue.
Load PathBond::Path::load() const {
    const size_t sharing = std::count_if(owner->paths_.begin(), owner->paths_.end(),
                                         [](const Path& path) { return path.used; });
    return {data_bytes, packets, used ? owner->queues_->load().queued / sharing : 0};
}

int PathBond::Path::rank() const {
    const Health health = stack->health();
    if (size == 0 || health == Health::silent)
        return size == 0 ? 5 : 4;
    // A path that congestion holds down still adds what it can.
    if (stack->sampler.found_bad && stack->sampler.found_bad() && !stack->sampler.only_throttled())
        return 3;
    return backup ? 2 : health == Health::recovering;
}

void PathBond::choose_paths() {
    int best = INT_MAX;
    for (const Path& path : paths_)
        best = std::min(best, path.rank());
    bool changed = false, enough = false;
    for (size_t i = 0; i < paths_.size(); ++i) {
        Path& path = paths_[i];
        const bool used = !enough && path.size != 0 && path.rank() == best;
        enough |= used && !path.bonded;
        changed |= std::exchange(path.used, used) != used;
        repairer_->ways[i].carries = used && path.bonded;
    }
    if (changed)
        tell_queues();
}

void PathBond::tell_queues() {
    PathStack& all = *queues_;
    const bool any = std::any_of(paths_.begin(), paths_.end(), [](auto& p) { return p.used; });
    all.pace = {};
    all.feedback = {};
    all.limit = {};
    for (const Path& path : paths_)
        if (path.stack && (path.used || !any))
            all.add_pace_of(*path.stack);
    all.tell(PathEvent::rate);
}

// All that follows a cell must wait for it.
bool PathBond::leaves_to_faster(const Path& path) const {
    return std::any_of(paths_.begin(), paths_.end(), [&](const Path& other) {
        return other.used && other.had_room && other.stack->feedback.round_trip > 0s &&
               other.stack->feedback.round_trip + other.stack->pace.current.time_for(other.size) +
                       kAsFast <
                   path.stack->feedback.round_trip;
    });
}

size_t PathBond::symbol_size() const {
    size_t least = SIZE_MAX;
    for (const Path& path : paths_)
        if (path.used || path.rank() < 4) // any that may have to send it again
            least = std::min(least, path.size);
    return least - RepairHeader::kSize;
}

// ---- Cells ----

size_t PathBond::pack(Path& path, MutableBytes payload) {
    const uint32_t stream = path.bonded ? 0 : path.spi;
    if (std::exchange(packed_for_, stream) != stream)
        packer_.restart();
    return packer_.fill(payload, [this, &path] {
        for (int i = 0; i < kMaxRejectsInARow && (packet_ = PacketPtr(input(0).pull())); ++i) {
            ByteView inner;
            const Rejection rejection = find_ip(*packet_, inner);
            path.packets += !rejection;
            if (!rejection)
                return inner;
            count_drop(*rejection);
        }
        return ByteView();
    });
}

PacketPtr PathBond::on_pull_from(int port) {
    const size_t way = port - 1;
    Path& path = paths_[way];
    choose_paths();
    WritablePtr cell = path.size ? make_packet(path.size) : nullptr;
    if (!cell) {
        count_drop(path.size ? Drop::no_memory : Drop::no_key);
        return nullptr;
    }
    const MutableBytes bytes = writable_bytes_of(*cell);
    size_t data = 0;
    if (!path.bonded) {
        data = path.used ? pack(path, bytes) : Packer().fill(bytes, [] { return ByteView(); });
    } else if (repairer_->start_turn(way, path.size, Clock::recent()) && !leaves_to_faster(path)) {
        const size_t size = symbol_size();
        data = pack(path, bytes.slice(RepairHeader::kSize, size));
        path.had_room = data + kAggfragHeader < size;
        if (data != 0)
            repairer_->fill_with_symbol(way, bytes, size, Clock::recent());
    }
    path.data_bytes += data;
    path.pad_bytes += path.size - data;
    if (path.bonded && data == 0)
        return make_cell(way, path.size, std::move(cell));
    anno::set_next_header(*cell, kNextHeaderAggfrag);
    ++count_;
    return cell;
}

template <class Show>
std::string PathBond::joined(const Show& show) const {
    std::string text;
    for (const Path& path : paths_)
        text += (text.empty() ? "" : " ") + std::string(show(path));
    return text;
}

void PathBond::add_handlers() {
    expose_repair([this] {
        for (Path& path : paths_)
            path.data_bytes = path.pad_bytes = 0;
    });
    expose("state", [this] {
        const auto is_plain = [](const Path& path) { return path.used && !path.bonded; };
        return std::any_of(paths_.begin(), paths_.end(), is_plain) ? "unused" : "on";
    });
    expose("paths", [this] {
        return joined([](const Path& path) {
            return path.stack->has(Role::sampler) ? path.stack->name(Role::sampler) : "-";
        });
    });
    expose("shares", [this] {
        const auto all = static_cast<double>(std::max<uint64_t>(queues_->pace.current.bps(), 1));
        return joined([all](const Path& path) {
            return std::to_string(path.used * static_cast<double>(path.stack->pace.current.bps()) /
                                  all);
        });
    });
    expose("configured_weights",
           [this] { return joined([](const Path& path) { return path.backup ? "0" : "1"; }); });
    expose("data_bytes",
           [this] { return joined([](auto& path) { return std::to_string(path.data_bytes); }); });
    expose("pad_bytes",
           [this] { return joined([](auto& path) { return std::to_string(path.pad_bytes); }); });
}

CLICK_ENDDECLS
ELEMENT_REQUIRES(userlevel)
EXPORT_ELEMENT(PathBond)
