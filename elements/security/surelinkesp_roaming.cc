// SurelinkESP's endpoints, and what it does when the host's way to them changes.
#include <click/config.h>

#include "surelinkesp.hh"

#include <fcntl.h>

CLICK_DECLS
using namespace surelink;

namespace {

constexpr size_t kMaxEndpoints = 8;
constexpr Duration kReadEndpointsEvery = 250ms;

} // namespace

bool SurelinkESP::set_endpoints(const std::vector<std::string>& words) {
    std::vector<Endpoint> all;
    for (const std::string& word : words) {
        const std::optional<Endpoint> endpoint = Endpoint::parse(word);
        if (!endpoint || all.size() == kMaxEndpoints)
            return false;
        all.push_back(*endpoint);
    }
    settings_.endpoint = all.empty() ? std::nullopt : std::optional(all[0]);
    settings_.fallbacks.assign(all.begin() + !all.empty(), all.end());
    return true;
}

// A file that is missing or bad changes nothing.
void SurelinkESP::read_endpoint_file(Time now) {
    if (endpoint_file_.empty() || now < next_file_read_)
        return;
    next_file_read_ = Time(round_up(now.time_since_epoch() + 1ns, kReadEndpointsEvery));
    const Descriptor file(::open(endpoint_file_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    char text[512];
    const ssize_t size = file ? read(file.get(), text, sizeof text) : 0;
    if (size > 0 && set_endpoints(words_of(String(text, static_cast<int>(size)))) && keying_)
        keying_->reconfigure(settings_, *this);
}

std::optional<Address> SurelinkESP::source_for(Endpoint to) const {
    to.local = origin_ ? origin_ : to.local;
    return to.port ? origins_->source_for(to) : std::nullopt;
}

// Only the way to this peer counts, so a change on the LAN's side does not show.
void SurelinkESP::review_way() {
    if (!keying_ || !origins_)
        return;
    const Endpoint to = remote();
    const bool same_remote = std::exchange(reviewed_remote_, to) == to;
    const std::optional<Address> before = std::exchange(source_, source_for(to));
    // An end that calls follows its routes, even where the peer began the last handshake.
    const Endpoint unpinned{to.address, to.port};
    const bool pinned = to.local != 0 && settings_.endpoint && !origin_;
    const auto chosen = std::exchange(own_choice_, pinned ? source_for(unpinned) : source_);
    if (pinned && own_choice_ && same_remote && !(own_choice_ == chosen))
        keying_->handle_new_way(unpinned, Clock::now());
    else if (source_ && same_remote && !(source_ == before))
        keying_->handle_new_way(std::nullopt, Clock::now());
    if (source_ || to.port == 0)
        return;
    for (const Endpoint& other : settings_.endpoints())
        if (source_for(other))
            return keying_->handle_new_way(other, Clock::now());
}

Turn SurelinkESP::poll_turn(Time departure, Time cutoff) {
    read_endpoint_file(departure);
    Turn turn = keying_->poll_turn(departure, cutoff);
    if (turn.moved || !(remote() == reviewed_remote_)) {
        reviewed_remote_ = {};
        review_way();
    }
    return turn;
}

void SurelinkESP::on_urgent(Time event) {
    if (turns_) {
        turns_->bring_forward(event);
    } else if (!padding_) {
        next_tick_ = std::min(next_tick_, std::max(event + 1us, Clock::now()));
        clock().wake(*this);
    }
}

void SurelinkESP::add_roaming_handlers() {
    expose("moves", [this] { return keying_ ? keying_->statistics().moves : 0; });
    expose("peer_options", [this] {
        const Hello* hello = keying_ ? keying_->peer_hello() : nullptr;
        return hello ? std::optional(hello->options) : std::nullopt;
    });
    expose("source", [this] { return source_ ? source_->text() : ""; });
    expose("endpoint_file", [this] { return to_std(endpoint_file_); });
    accept("announce", [this](const String& text, ErrorHandler* errh) {
        const std::vector<std::string> words = words_of(text);
        const auto next = words.size() == 1 ? Endpoint::parse(words[0]) : std::nullopt;
        if (!next)
            return errh->error("expected an address and a port, such as 192.0.2.1:4500");
        if (governed)
            return errh->error(kRefusal);
        return keying_ && keying_->announce(*next, Clock::now())
                   ? 0
                   : errh->error("the path has no keys, or its peer cannot follow");
    });
}

CLICK_ENDDECLS
