#include <click/config.h>

#include "pathdisperse.hh"

#include "elements/api/randomness.hh"

#include "elements/dispersion/scheme.hh"

CLICK_DECLS
using namespace surelink;

namespace {

constexpr Duration kBacklog = 20ms;

} // namespace

void* PathDisperse::port_cast(bool is_output, int port, const char* name) {
    if (is_output && size_t(port) < paths_.size() && strcmp(name, Layer::kName) == 0)
        return static_cast<Layer*>(&paths_[port]);
    return strcmp(name, Notifier::EMPTY_NOTIFIER) == 0 ? &never_empty_ : cast(name);
}

int PathDisperse::configure(Vector<String>& conf, ErrorHandler* errh) {
    String scheme = "split", trusted, key_file;
    if (Args(conf, this, errh)
                .read_p("SCHEME", WordArg(), scheme)
                .read("MIN_PATHS", min_paths_)
                .read("TRUSTED", trusted)
                .read("KEY_FILE", key_file)
                .complete() < 0 ||
        !read_scheme(scheme, scheme_, errh) || !read_scrambler(key_file, scrambler_, errh))
        return -1;
    if (min_paths_ < 2 || min_paths_ > unsigned(noutputs()))
        return errh->error("MIN_PATHS must be from 2 to the number of outputs");
    paths_.resize(noutputs());
    for (Path& path : paths_)
        path.owner = this;
    for (const std::string& word : words_of(trusted)) {
        char* end = nullptr;
        const size_t port = strtoul(word.c_str(), &end, 10);
        if (*end || port >= paths_.size())
            return errh->error("TRUSTED must be output numbers, from 0 to %d", noutputs() - 1);
        needs_trusted_ = paths_[port].trusted = true;
    }
    if (scheme_ == Scheme::scramble && !needs_trusted_)
        return errh->error("scramble needs a TRUSTED output, for the start of each packet");
    next_number_ = hash_seed(this, 0);
    random_ = random_of(this);
    return 0;
}

int PathDisperse::initialize(ErrorHandler* errh) {
    for (int port = 0; port < noutputs(); ++port) {
        Path& path = paths_[port];
        if (!path.stack)
            return errh->error("output %d needs a SlotScheduler that pulls from it", port);
        const auto found = PathStack::measured_after(this, port, false, errh);
        if (!found)
            return -1;
        if ((path.measured = found->empty() ? nullptr : found->front()))
            path.measured->group_passes = [this, chosen = Ports()]() mutable {
                return choose(chosen) == State::dispersing;
            };
    }
    return 0;
}

// Shares that wait are given up: their outputs may lead over other links now.
void PathDisperse::take_state(Element* old, ErrorHandler*) {
    PathDisperse* before = inherit<PathDisperse>(old);
    if (!before)
        return;
    next_number_ = before->next_number_;
}

// ---- The paths' rates, as one for the queue ----

int PathDisperse::Path::join(PathStack& own, ErrorHandler* errh) {
    stack = &own;
    if (!owner->queues_)
        owner->queues_ = PathStack::assemble(owner, &owner->puller_, errh);
    return owner->queues_ ? 0 : -1;
}

void PathDisperse::Path::on_event(PathStack&, PathEvent event, Time) {
    if (event == PathEvent::rate || event == PathEvent::limit)
        owner->tell_queues();
}

// A ModeGovernor sees each path's own shares, and an equal part of the queue.
Load PathDisperse::Path::load() const {
    return {offered_bytes, offered_packets,
            bytes +
                owner->queues_->load().queued * used / std::max<size_t>(owner->chosen_.size(), 1)};
}

bool PathDisperse::Path::is_full() const {
    return bytes > rate().bytes_in(std::max(kBacklog, 2 * stack->slot())) + 1500;
}

void PathDisperse::tell_queues() {
    PathStack& all = *queues_;
    all.pace = {};
    all.feedback = {};
    all.limit = {};
    for (const Path& path : paths_)
        if (path.stack && (path.used || chosen_.empty()))
            all.add_pace_of(*path.stack);
    all.tell(PathEvent::rate);
}

// ---- Which paths ----

PathDisperse::State PathDisperse::judge(const Ports& ports) const {
    if (ports.size() < min_paths_)
        return State::too_few_paths;
    return needs_trusted_ && !paths_[ports[0]].trusted ? State::no_trusted_path : State::dispersing;
}

PathDisperse::State PathDisperse::choose(Ports& chosen) const {
    // Good ones; then with any trusted one that works; then all that work.
    for (const int lenience : {0, 1, 2}) {
        chosen.clear();
        for (size_t port = 0; port < paths_.size(); ++port) {
            const Path& path = paths_[port];
            const Health health = path.measured ? path.measured->health() : Health::up;
            const bool good =
                health == Health::up && !(path.measured && path.measured->sampler.found_bad());
            if (good || (health != Health::silent && lenience + path.trusted >= 2))
                chosen.insert(path.trusted ? chosen.begin() : chosen.end(), port);
        }
        if (judge(chosen) == State::dispersing)
            break;
    }
    const State state = judge(chosen);
    if (state != State::dispersing)
        chosen.clear();
    return state;
}

void PathDisperse::use(const Ports& chosen) {
    if (chosen == chosen_)
        return;
    chosen_ = chosen;
    for (size_t port = 0; port < paths_.size(); ++port)
        paths_[port].used = std::count(chosen.begin(), chosen.end(), port);
    tell_queues();
}

// ---- Packets ----

PacketPtr PathDisperse::on_pull_from(int port) {
    Path& path = paths_[port];
    if (path.shares.empty()) {
        choose(candidates_);
        use(candidates_);
        const bool waits = std::any_of(chosen_.begin(), chosen_.end(),
                                       [this](size_t other) { return paths_[other].is_full(); });
        const PacketPtr packet((path.used && !waits && work_.take(Clock::now())) || chosen_.empty()
                                   ? input(0).pull()
                                   : nullptr);
        ByteView inner;
        if (!packet)
            return nullptr;
        if (const Rejection rejection =
                chosen_.empty() ? Drop::too_few_paths : find_ip(*packet, inner))
            count_drop(*rejection);
        else
            disperse(inner);
    }
    if (path.shares.empty())
        return nullptr;
    PacketPtr share = std::move(path.shares.front());
    path.shares.pop_front();
    path.bytes -= share->length();
    return share;
}

void PathDisperse::disperse(ByteView packet) {
    const size_t count = chosen_.size();
    whole_.assign(packet.begin(), packet.end());
    if (scheme_ == Scheme::split) {
        whole_.resize(std::max(packet.size() + Packager::kOverhead, count * kLeastShare));
        packager_.seal(whole_, random_);
    } else {
        scrambler_->scramble(whole_);
    }
    // Each path has its header to carry too.
    std::array<double, kMaxShares> weights{};
    std::array<size_t, kMaxShares> sizes{};
    double sum = 0;
    for (size_t i = 0; i < count; ++i)
        sum += weights[i] = static_cast<double>(paths_[chosen_[i]].rate().bps());
    for (size_t i = 0; i < count; ++i)
        weights[i] =
            std::max(weights[i] / sum * static_cast<double>(whole_.size() + count * kShareHeader) -
                         kShareHeader,
                     1.0);
    divide(whole_.size(), {weights.data(), count}, {sizes.data(), count});

    ShareHeader header{next_number_++, scheme_, 0, static_cast<uint8_t>(count)};
    for (ByteView rest = whole_; header.index < count; rest = rest.from(sizes[header.index++])) {
        WritablePtr share = make_packet(kShareHeader + sizes[header.index]);
        if (!share)
            return count_drop(Drop::no_memory);
        copy_bytes(rest.first(sizes[header.index]), share->data() + kShareHeader);
        header.write(writable_bytes_of(*share));
        mark_ip_header(*share);
        Path& path = paths_[chosen_[header.index]];
        path.bytes += share->length();
        path.offered_bytes += share->length();
        ++path.offered_packets;
        path.shares.push_back(std::move(share));
    }
    ++count_;
}

void PathDisperse::add_handlers() {
    expose_counters();
    expose("scheme", [this] { return name_of(scheme_); });
    expose("min_paths", [this] { return min_paths_; });
    expose("state", [this] {
        constexpr const char* kNames[] = {"dispersing", "too_few_paths", "no_trusted_path"};
        Ports chosen;
        return kNames[static_cast<int>(choose(chosen))];
    });
    expose("shares", [this] {
        Ports chosen;
        choose(chosen);
        std::vector<double> rates(paths_.size());
        double sum = 0;
        for (const size_t port : chosen)
            sum += rates[port] = static_cast<double>(paths_[port].rate().bps());
        std::string text;
        for (const double rate : rates)
            text += (text.empty() ? "" : " ") + std::to_string(rate / std::max(sum, 1.0));
        return text;
    });
    expose("paths", [this] {
        std::string text;
        for (const Path& path : paths_)
            text += (text.empty() ? "" : " ") +
                    (path.measured ? path.measured->name(Role::sampler) : "-");
        return text;
    });
}

CLICK_ENDDECLS
ELEMENT_REQUIRES(userlevel)
EXPORT_ELEMENT(PathDisperse)
