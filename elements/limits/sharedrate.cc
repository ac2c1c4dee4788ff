#include <click/config.h>

#include "sharedrate.hh"

#include "elements/api/rate_parts.hh"
#include "elements/runtime/attachment.hh"

#include <unordered_map>

CLICK_DECLS
using namespace surelink;

namespace {

constexpr Duration kInterval = 250ms;

// As of the cutoff of its last turn. Without a handshake, a peer need not send to be there.
bool is_away(const PathStack& path) {
    const PathControl* control = path.seal.control;
    return control && (!control->sessions.sending() || (control->peer_hello() && !control->live()));
}

} // namespace

int SharedRate::configure(Vector<String>& conf, ErrorHandler* errh) {
    String rate;
    if (Args(conf, this, errh).read_mp("PATHS", names_).read_mp("RATE", rate).complete() < 0 ||
        !read_rate("RATE", rate, rate_, errh))
        return -1;
    return rate_ ? 0 : errh->error("give a RATE, such as 10Mbps");
}

int SharedRate::initialize(ErrorHandler* errh) {
    if (find_paths(names_, Rate(), errh) < 0)
        return -1;
    std::vector<RateDivision::Share> shares;
    uint64_t floors = 0;
    for (const Path& path : paths_) {
        shares.push_back({path.limit.floor, path.scheduler->top_rate()});
        floors += path.limit.floor.bps();
    }
    if (floors > rate_.bps())
        return errh->error("RATE must be at least the sum of the paths' MIN_RATEs, %s bit/s",
                           std::to_string(floors).c_str());
    double tops = 0;
    for (const Path& path : paths_)
        tops += static_cast<double>(path.scheduler->top_rate().bps());
    for (const Path& path : paths_)
        attachment<RateParts>(router())[path.scheduler] = static_cast<double>(rate_.bps()) / tops;
    division_.emplace(rate_, std::move(shares));
    set_limits();
    if (attach(errh) < 0)
        return -1;
    start(kInterval);
    return 0;
}

void SharedRate::take_state(Element* old, ErrorHandler*) {
    const SharedRate* before = inherit<SharedRate>(old);
    if (!before)
        return;
    std::unordered_map<std::string_view, size_t> places;
    for (size_t i = 0; i < before->paths_.size(); ++i)
        places.emplace(before->paths_[i].name, i);
    for (size_t i = 0; i < paths_.size(); ++i)
        if (const auto found = places.find(paths_[i].name);
            found != places.end() && !paths_[i].scheduler->follows_demand())
            division_->resume(i, before->division_->shares()[found->second]);
    division_->divide();
    if (set_limits())
        publish(clock().origin());
}

void SharedRate::decide(Time) {
    for (size_t i = 0; i < paths_.size(); ++i) {
        const PathStack& path = *paths_[i].scheduler;
        if (path.follows_demand())
            continue;
        if (is_away(path))
            division_->note_away(i);
        else
            division_->note_sending(i, path.pace.current);
    }
    division_->divide();
    count_ += set_limits();
}

bool SharedRate::set_limits() {
    bool changed = false;
    for (size_t i = 0; i < paths_.size(); ++i) {
        const Rate granted = division_->shares()[i].granted;
        changed |= std::exchange(paths_[i].limit.rate, granted) != granted;
    }
    return changed;
}

std::string SharedRate::listed(Rate RateDivision::Share::*which) const {
    std::string text;
    for (const RateDivision::Share& share : division_->shares())
        text += (text.empty() ? "" : " ") + std::to_string((share.*which).bps());
    return text;
}

void SharedRate::add_handlers() {
    expose_paths();
    expose("rate", [this] { return rate_; });
    expose("assured", [this] { return listed(&RateDivision::Share::assured); });
    expose("shares", [this] { return listed(&RateDivision::Share::granted); });
}

CLICK_ENDDECLS
ELEMENT_REQUIRES(userlevel)
EXPORT_ELEMENT(SharedRate)
