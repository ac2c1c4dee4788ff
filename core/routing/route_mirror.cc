#include "core/routing/route_mirror.hh"

#include <algorithm>

namespace surelink {
namespace {

// A host with a full BGP feed may never be quiet for a whole listing.
constexpr unsigned kMostRepeats = 2;

void remove_gateways(std::vector<NextHop>& hops, const std::vector<NextHop>& named) {
    for (const NextHop& one : named) {
        const auto is_it = [&](const NextHop& hop) { return hop.gateway == one.gateway; };
        hops.erase(std::remove_if(hops.begin(), hops.end(), is_it), hops.end());
    }
}

} // namespace

RouteMirror::Key RouteMirror::key_of(const KernelRoute& route) {
    return {PrefixOrder::key(route.prefix), route.table != KernelRoute::kMainTable, route.metric,
            route.table};
}

RouteMirror::Entry* RouteMirror::find_or_add(const KernelRoute& route) {
    const Key key = key_of(route);
    auto at = routes_.lower_bound(key);
    if (at == routes_.end() || at->first != key) {
        if (routes_.size() == max_routes_)
            return nullptr;
        at = routes_.emplace_hint(at, key, Entry{route.prefix, {}});
    }
    at->second.seen = listing_;
    return &at->second;
}

void RouteMirror::set_hops(Entry& entry, std::vector<NextHop> hops) {
    hops.resize(std::min(hops.size(), kMaxHops));
    changed_ |= entry.hops != hops;
    entry.hops = std::move(hops);
}

void RouteMirror::begin_listing() {
    ++listing_;
    ignored_in_listing_ = 0;
    disturbed_ = false;
}

// Of several routes under one key, the kernel lists first the one that it uses.
void RouteMirror::handle_listed(KernelRoute route) {
    if (route.hops.empty())
        return;
    Entry* entry = find_or_add(route);
    if (!entry)
        return void(++ignored_in_listing_);
    entry->crowded = std::exchange(entry->listed, listing_) == listing_;
    if (!entry->crowded)
        set_hops(*entry, std::move(route.hops));
}

// A listing that changes have disturbed may skip routes, so one must be missing from two of those.
void RouteMirror::end_listing() {
    const size_t before = routes_.size();
    for (auto at = routes_.begin(); at != routes_.end();) {
        const uint64_t missed = listing_ - at->second.seen;
        doubt_ |= missed == 1 && disturbed_;
        at = missed > (disturbed_ ? 1 : 0) ? routes_.erase(at) : std::next(at);
    }
    changed_ |= routes_.size() != before || ignored_ != ignored_in_listing_;
    ignored_ = ignored_in_listing_;
    disturbed_in_a_row_ = disturbed_ ? disturbed_in_a_row_ + 1 : 0;
    doubt_ |= disturbed_ && disturbed_in_a_row_ <= kMostRepeats;
    doubt_ |= ignored_ != 0 && routes_.size() < max_routes_;
}

void RouteMirror::handle_news(News news, KernelRoute route) {
    disturbed_ = true;
    const auto known = routes_.find(key_of(route));
    if (known == routes_.end()) {
        if (news == News::removed || route.hops.empty())
            return;
        if (Entry* entry = find_or_add(route))
            return set_hops(*entry, std::move(route.hops));
        ++ignored_;
        return void(changed_ = true);
    }

    Entry& entry = known->second;
    entry.seen = listing_;
    std::vector<NextHop> hops = news == News::replaced ? route.hops : entry.hops;
    if (news == News::removed) {
        remove_gateways(hops, route.hops);
    } else if (news == News::added && !route.hops.empty()) {
        // IPv6 joins routes with gateways into one. Otherwise, only a listing says which is first.
        const bool joins = !route.prefix.address.is_v4() && hops.front().has_gateway() &&
                           route.hops.front().has_gateway();
        entry.crowded |= !joins;
        if (joins) {
            remove_gateways(hops, route.hops);
            hops.insert(hops.end(), route.hops.begin(), route.hops.end());
        }
    }
    doubt_ |= entry.crowded;
    set_hops(entry, std::move(hops));
    if (entry.hops.empty()) {
        routes_.erase(known);
        doubt_ |= ignored_ != 0;
    }
}

void RouteMirror::write_to(RouteTable& table) const {
    const auto by_gateways = [](const std::vector<NextHop>* a, const std::vector<NextHop>* b) {
        return std::lexicographical_compare(
            a->begin(), a->end(), b->begin(), b->end(), [](const NextHop& x, const NextHop& y) {
                return std::tie(x.gateway.bytes, x.weight) < std::tie(y.gateway.bytes, y.weight);
            });
    };
    struct Set {
        int number;
        size_t prefixes;
    };
    std::map<const std::vector<NextHop>*, Set, decltype(by_gateways)> sets(by_gateways);

    table.sets.start();
    table.starts = {0};
    table.hops.clear();
    table.prefixes = 0;
    table.ignored = ignored_;
    const Prefix* last = nullptr;
    for (const auto& [key, entry] : routes_) {
        if (last && *last == entry.prefix)
            continue;
        last = &entry.prefix;
        const auto [set, is_new] = sets.try_emplace(&entry.hops, Set{int(sets.size()), 0});
        if (is_new) {
            table.hops.insert(table.hops.end(), entry.hops.begin(), entry.hops.end());
            table.starts.push_back(table.hops.size());
        }
        table.sets.append(entry.prefix, set->second.number);
        ++set->second.prefixes;
        ++table.prefixes;
    }
    table.sets.finish();

    std::map<std::array<uint8_t, 16>, size_t> counts;
    for (const auto& [hops, set] : sets)
        for (const NextHop& hop : *hops)
            if (hop.has_gateway() &&
                (counts.size() < RouteTable::kMaxCounted || counts.count(hop.gateway.bytes)))
                counts[hop.gateway.bytes] += set.prefixes;
    table.gateways.clear();
    for (const auto& [bytes, count] : counts)
        table.gateways.emplace_back(Address{bytes}, count);
}

} // namespace surelink
