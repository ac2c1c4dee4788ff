// A copy of the kernel's routes through one device, kept from its listings and its news.
//
// News does not tell everything: some is lost, and some can be read in two ways. The mirror then
// says that it is in doubt, and a new listing puts it right.
#pragma once

#include "core/net/prefix_table.hh"

#include <utility>

namespace surelink {

struct NextHop {
    Address gateway; // all zeros where the route names only the device
    unsigned weight = 1;

    bool has_gateway() const { return !(gateway == Address()); }
    friend bool operator==(const NextHop& a, const NextHop& b) {
        return a.gateway == b.gateway && a.weight == b.weight;
    }
};

struct KernelRoute {
    static constexpr uint32_t kMainTable = 254;

    Prefix prefix;
    uint32_t table = kMainTable, metric = 0;
    std::vector<NextHop> hops; // through our device; none if it leads elsewhere
};

// The route that wins for each prefix, in a form that is quick to look up.
struct RouteTable {
    static constexpr size_t kMaxCounted = 4096; // gateways: four for each peer of the largest hub

    struct Hops {
        const NextHop *first = nullptr, *last = nullptr;
        const NextHop* begin() const { return first; }
        const NextHop* end() const { return last; }
    };

    Hops lookup(ByteView address) const {
        const int set = sets.lookup(address);
        return set == PrefixTable::kNoMatch
                   ? Hops()
                   : Hops{hops.data() + starts[set], hops.data() + starts[set + 1]};
    }

    PrefixTable sets;           // to places in `starts`
    std::vector<size_t> starts; // of each set in `hops`, and then the end of the last
    std::vector<NextHop> hops;
    std::vector<std::pair<Address, size_t>> gateways; // each with the number of its prefixes
    size_t prefixes = 0, ignored = 0;                 // the latter found no room
};

class RouteMirror {
  public:
    static constexpr size_t kMaxRoutes = 262'144; // twice the prefixes of the largest .conf file
    static constexpr size_t kMaxHops = 16;        // of one route; further ones are not used

    explicit RouteMirror(size_t max_routes = kMaxRoutes) : max_routes_(max_routes) {}

    // News may come in the middle of a listing.
    void begin_listing();
    void handle_listed(KernelRoute route);
    void end_listing();

    enum class News { added, replaced, removed };
    void handle_news(News news, KernelRoute route);
    // Some news was lost, or was of something that takes routes with it unannounced.
    void handle_gap() { doubt_ = disturbed_ = true; }

    // Each is true once for each cause.
    bool poll_doubt() { return std::exchange(doubt_, false); }
    bool poll_change() { return std::exchange(changed_, false); }

    // Of the routes to one prefix, one in the main table wins, and then that of the lowest metric.
    void write_to(RouteTable& table) const;

  private:
    using Key = std::tuple<decltype(PrefixOrder::key({})), bool, uint32_t, uint32_t>;
    struct Entry {
        Prefix prefix;
        std::vector<NextHop> hops;
        uint64_t listed = 0, seen = 0; // the last listing that had it; or during which it was news
        bool crowded = false;          // the kernel has further routes under this key
    };

    static Key key_of(const KernelRoute& route);
    Entry* find_or_add(const KernelRoute& route);
    void set_hops(Entry& entry, std::vector<NextHop> hops);

    size_t max_routes_;
    std::map<Key, Entry> routes_;
    uint64_t listing_ = 0;
    size_t ignored_ = 0, ignored_in_listing_ = 0;
    unsigned disturbed_in_a_row_ = 0;
    bool disturbed_ = false, doubt_ = false, changed_ = false;
};

} // namespace surelink
