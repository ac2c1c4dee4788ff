#include <click/config.h>

#include "consistenthashsplit.hh"

#include <click/confparse.hh>

#include "elements/api/randomness.hh"

#include <numeric>
#include <sstream>

CLICK_DECLS
using namespace surelink;

namespace {

template <class Items, class Show>
std::string joined(const Items& items, Show show) {
    std::ostringstream text;
    text.precision(12);
    for (const auto& item : items)
        text << (&item == &items[0] ? "" : " ") << show(item);
    return text.str();
}

} // namespace

int ConsistentHashSplit::configure(Vector<String>& conf, ErrorHandler* errh) {
    String weights, key_file;
    Vector<String> named;
    for (const String& argument : conf)
        if (named.empty() && !argument.empty() && strchr("0123456789.", argument[0]))
            weights += " " + argument;
        else
            named.push_back(argument);
    if (!weights.empty())
        named.push_back("WEIGHTS" + weights);
    if (Args(named, this, errh)
                .read_p("WEIGHTS", AnyArg(), weights)
                .read("KEY_FILE", key_file)
                .complete() < 0 ||
        !read_key_file("KEY_FILE", key_file, key_, errh))
        return -1;
    weights_.assign(noutputs(), 1);
    if (!weights.empty() && parse_weights(cp_unquote(weights), errh) < 0)
        return -1;
    configured_ = weights_;
    if (!(key_given_ = !key_file.empty()) && (!Clock::simulated() || is_seeded(this)))
        random_of(this)(key_);
    split_.emplace(key_);
    counts_.resize(noutputs());
    return 0;
}

int ConsistentHashSplit::parse_weights(const String& text, ErrorHandler* errh) {
    std::vector<double> weights;
    for (const std::string& word : words_of(text)) {
        char* end = nullptr;
        const double weight = weights.emplace_back(strtod(word.c_str(), &end));
        if (*end || !(weight == 0 || (weight >= 1e-6 && weight <= 1e12)))
            return errh->error("a weight must be 0, or a number from 1e-6 to 1e12");
    }
    if (weights.size() != size_t(noutputs()))
        return errh->error("give %d weights, one for each output", noutputs());
    if (*std::max_element(weights.begin(), weights.end()) == 0)
        return errh->error("at least one weight must be above 0");
    weights_ = weights;
    return 0;
}

int ConsistentHashSplit::initialize(ErrorHandler* errh) {
    seen_.resize(noutputs(), {Health::up, Time()});
    for (int port = 0; port < noutputs(); ++port) {
        const auto found = PathStack::measured_after(this, port, false, errh);
        if (!found)
            return -1;
        if (PathStack* path = paths_.emplace_back(found->empty() ? nullptr : found->front())) {
            seen_[port].first = Health::silent;
            path->sampler.watchers.emplace_back([this, port] { look_at(port); });
        }
    }
    choose_paths();
    return join_clock(errh);
}

void ConsistentHashSplit::take_state(Element* old, ErrorHandler*) {
    const ConsistentHashSplit* before = inherit<ConsistentHashSplit>(old);
    if (!before)
        return;
    if (!key_given_)
        split_.emplace(key_ = before->key_);
    if (configured_ == before->configured_) {
        weights_ = before->weights_;
        counts_ = before->counts_;
    }
    choose_paths();
}

void ConsistentHashSplit::look_at(size_t port) {
    const Liveness& path = *paths_[port]->sampler.liveness;
    call_in_lane([this, port, seen = std::pair(path.health(), path.changed())] {
        seen_[port] = seen;
        choose_paths();
    });
}

void ConsistentHashSplit::choose_paths() {
    // The paths of the least rank are used.
    std::vector<std::tuple<bool, Duration, bool, Health>> ranks;
    for (size_t port = 0; port < weights_.size(); ++port) {
        const auto [health, changed] = seen_[port];
        const bool silent = health == Health::silent;
        ranks.emplace_back(silent, silent ? Time() - changed : 0s, weights_[port] == 0, health);
    }
    const auto least = *std::min_element(ranks.begin(), ranks.end());
    std::vector<double> used(weights_.size());
    for (size_t port = 0; port < used.size(); ++port)
        if (ranks[port] == least)
            used[port] = weights_[port] > 0 ? weights_[port] : 1;
    split_->set_weights(used);
}

void ConsistentHashSplit::on_push(int, PacketPtr packet) {
    const size_t port = split_->path_for(ip::flow_of(network_bytes(*packet)));
    ++count_;
    ++counts_[port];
    output(port).push(packet.release());
}

void ConsistentHashSplit::add_handlers() {
    const auto as_is = [](auto number) { return number; };
    expose_counters([this] { counts_.assign(counts_.size(), 0); });
    expose("counts", [this, as_is] { return joined(counts_, as_is); });
    expose("configured_weights", [this, as_is] { return joined(configured_, as_is); });
    expose("weights", [this, as_is] { return joined(weights_, as_is); });
    accept("weights", [this](const String& text, ErrorHandler* errh) {
        if (parse_weights(text, errh) < 0)
            return -1;
        choose_paths();
        return 0;
    });
    make_live("WEIGHTS", nullptr, Place::first, [this] { configured_ = weights_; });
    expose("shares", [this] {
        const std::vector<double>& used = split_->weights();
        const double total = std::accumulate(used.begin(), used.end(), 0.0);
        return joined(used, [total](double weight) { return std::to_string(weight / total); });
    });
    expose("paths", [this] {
        return joined(paths_,
                      [](const PathStack* path) { return path ? path->name(Role::sampler) : "-"; });
    });
}

CLICK_ENDDECLS
ELEMENT_REQUIRES(userlevel)
EXPORT_ELEMENT(ConsistentHashSplit)
