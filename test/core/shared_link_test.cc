// The mirror of the kernel's routes, and the choice of a peer by them.
#include "core/routing/shared_link.hh"

#include <gtest/gtest.h>

namespace surelink {
namespace {

using News = RouteMirror::News;

Address at(const std::string& text) {
    return *Address::parse(text);
}

KernelRoute route(const std::string& prefix, const std::vector<std::string>& gateways,
                  uint32_t metric = 0, uint32_t table = KernelRoute::kMainTable) {
    KernelRoute made{*Prefix::parse(prefix), table, metric, {}};
    for (const std::string& gateway : gateways)
        made.hops.push_back({at(gateway)});
    return made;
}

RouteTable table_of(const RouteMirror& mirror) {
    RouteTable table;
    mirror.write_to(table);
    return table;
}

std::string gateways(const RouteMirror& mirror, const std::string& address) {
    const RouteTable table = table_of(mirror);
    std::string text;
    for (const NextHop& hop : table.lookup(on_wire(at(address))))
        text += (text.empty() ? "" : " ") + hop.gateway.text();
    return text;
}

void list(RouteMirror& mirror, const std::vector<KernelRoute>& routes, bool disturbed = false) {
    mirror.begin_listing();
    for (const KernelRoute& one : routes)
        mirror.handle_listed(one);
    if (disturbed)
        mirror.handle_news(News::added, route("192.0.2.0/24", {}));
    mirror.end_listing();
}

RouteTable table_of(const std::vector<KernelRoute>& routes) {
    RouteMirror mirror;
    list(mirror, routes);
    return table_of(mirror);
}

Bytes packet(const std::string& from, const std::string& to, uint16_t port = 9) {
    const bool v4 = at(from).is_v4();
    Bytes bytes((v4 ? kIpv4Header : kIpv6Header) + kUdpHeader);
    bytes[0] = v4 ? 0x45 : 0x60;
    bytes[v4 ? 9 : 6] = ip::kUdp;
    copy_bytes(on_wire(at(from)), &bytes[v4 ? 12 : 8]);
    copy_bytes(on_wire(at(to)), &bytes[v4 ? 16 : 24]);
    store16(&bytes[bytes.size() - kUdpHeader], port);
    return bytes;
}

SharedLink link_of(std::vector<std::string_view> lists, bool bypass = false) {
    return SharedLink(
        std::make_shared<AllowedPrefixes>(AllowedPrefixes::Text{std::move(lists), bypass, true}));
}

TEST(RouteMirror, ABackupTakesOverWhenTheBetterRouteGoes) {
    RouteMirror mirror;
    list(mirror, {route("10.0.0.0/8", {"10.9.0.4"}), route("10.1.0.0/16", {"10.9.0.3"}, 0, 7),
                  route("10.1.0.0/16", {"10.9.0.2"}, 20), route("10.1.0.0/16", {"10.9.0.1"}, 10)});
    EXPECT_EQ(gateways(mirror, "10.1.0.1"), "10.9.0.1");
    mirror.handle_news(News::removed, route("10.1.0.0/16", {"10.9.0.1"}, 10));
    EXPECT_EQ(gateways(mirror, "10.1.0.1"), "10.9.0.2");
    mirror.handle_news(News::replaced, route("10.1.0.0/16", {}, 20));
    EXPECT_EQ(gateways(mirror, "10.1.0.1"), "10.9.0.3");
    mirror.handle_news(News::removed, route("10.1.0.0/16", {"10.9.0.3"}, 0, 7));
    EXPECT_EQ(gateways(mirror, "10.1.0.1"), "10.9.0.4");
    EXPECT_FALSE(mirror.poll_doubt());
}

TEST(RouteMirror, OnlyIpv6JoinsRoutesUnderOneKey) {
    RouteMirror mirror;
    mirror.handle_news(News::added, route("fd00::/16", {"fe80::1"}));
    mirror.handle_news(News::added, route("fd00::/16", {"fe80::2", "fe80::1"}));
    EXPECT_EQ(gateways(mirror, "fd00::1"), "fe80::2 fe80::1");
    EXPECT_FALSE(mirror.poll_doubt());
    mirror.handle_news(News::added, route("10.0.0.0/8", {"10.9.0.1"}));
    mirror.handle_news(News::added, route("10.0.0.0/8", {"10.9.0.2"}));
    EXPECT_EQ(gateways(mirror, "10.0.0.1"), "10.9.0.1");
    EXPECT_TRUE(mirror.poll_doubt());
}

TEST(RouteMirror, ARouteGoesWhenOneQuietListingOrTwoDisturbedOnesLackIt) {
    for (const bool disturbed : {false, true}) {
        RouteMirror mirror;
        list(mirror, {route("10.0.0.0/8", {"10.9.0.1"})});
        list(mirror, {}, disturbed);
        EXPECT_EQ(table_of(mirror).prefixes, disturbed ? 1 : 0);
        EXPECT_EQ(mirror.poll_doubt(), disturbed);
        list(mirror, {}, disturbed);
        EXPECT_EQ(table_of(mirror).prefixes, 0);
    }
}

TEST(RouteMirror, AHostThatIsNeverQuietIsNotListedForEver) {
    RouteMirror mirror;
    int listings = 0;
    do
        list(mirror, {route("10.0.0.0/8", {"10.9.0.1"})}, true);
    while (++listings < 100 && mirror.poll_doubt());
    EXPECT_EQ(listings, 3);
}

TEST(RouteMirror, RoutesBeyondTheLimitAreCountedAndComeInOnceThereIsRoom) {
    RouteMirror mirror(2);
    std::vector<KernelRoute> routes;
    for (const char* prefix : {"10.1.0.0/16", "10.2.0.0/16", "10.3.0.0/16"})
        routes.push_back(route(prefix, std::vector<std::string>(20, "10.9.0.1")));
    list(mirror, routes);
    EXPECT_EQ(table_of(mirror).ignored, 1);
    EXPECT_EQ(table_of(mirror).hops.size(), RouteMirror::kMaxHops);
    EXPECT_FALSE(mirror.poll_doubt());
    mirror.handle_news(News::removed, routes[0]);
    EXPECT_TRUE(mirror.poll_doubt());
    list(mirror, {routes[1], routes[2]});
    EXPECT_EQ(table_of(mirror).ignored, 0);
    EXPECT_NE(gateways(mirror, "10.3.0.1"), "");
}

TEST(SharedLink, OnlyTheFlowsOfANextHopThatGoesMove) {
    const SharedLink link =
        link_of({"10.9.0.1 10.0.0.0/8", "10.9.0.2 10.0.0.0/8", "10.9.0.3 10.0.0.0/8"});
    const RouteTable three = table_of({route("10.0.0.0/8", {"10.9.0.1", "10.9.0.2", "10.9.0.3"})}),
                     two = table_of({route("10.0.0.0/8", {"10.9.0.3", "10.9.0.1"})});
    std::array<int, 4> flows{};
    for (uint16_t port = 0; port < 3000; ++port) {
        const Bytes one = packet("10.0.0.1", "10.1.0.1", port);
        const int before = link.choose(one, three), after = link.choose(one, two);
        ++flows.at(before);
        EXPECT_TRUE(before == 2 ? after == 1 || after == 3 : after == before);
    }
    for (const int peer : {1, 2, 3})
        EXPECT_NEAR(flows[peer], 1000, 100);
}

TEST(SharedLink, APeersOwnAddressComesFromAnotherOnlyByARoute) {
    SharedLink link = link_of({"10.9.0.1 10.0.0.0/8", "10.9.0.2"});
    const Bytes relayed = packet("10.9.0.2", "10.9.0.9");
    EXPECT_EQ(link.admit(1, relayed, RouteTable()), Drop::source_not_allowed);
    EXPECT_EQ(link.admit(1, relayed, table_of({route("10.9.0.2", {"10.9.0.1"})})), Rejection());
}

TEST(SharedLink, NoRouteTakesTheBypassToAPeer) {
    SharedLink link = link_of({"10.9.0.1 10.0.0.0/8", "10.7.0.0/16"}, true);
    const RouteTable routes = table_of({route("10.7.0.0/24", {"10.9.0.1"})});
    EXPECT_EQ(link.choose(packet("10.0.0.1", "10.7.0.1"), routes), 2);
    EXPECT_EQ(link.admit(1, packet("10.7.0.1", "10.0.0.1"), routes), Drop::source_not_allowed);
    EXPECT_EQ(link.peer_at(at("10.7.0.1")), kNoPeer);
}

TEST(SharedLink, ALinkLocalAddressIsItsFirstSendersAndAPeerKeepsFour) {
    SharedLink link = link_of({"::/0", "::/0"});
    const RouteTable none;
    const auto hello = [&](int peer, int host) {
        return link.admit(peer, packet("fe80::" + std::to_string(host), "ff02::5"), none);
    };
    EXPECT_EQ(link.choose(packet("fe80::9", "fe80::1"), none), SharedLink::kEveryPeer);
    EXPECT_EQ(hello(1, 1), Rejection());
    EXPECT_EQ(hello(2, 1), Drop::source_not_allowed);
    for (int host = 2; host < 100; ++host)
        EXPECT_EQ(hello(2, host), Rejection());
    EXPECT_EQ(link.choose(packet("fe80::9", "fe80::1"), none), 1);
    EXPECT_EQ(link.learned(2),
              (std::vector{at("fe80::96"), at("fe80::97"), at("fe80::98"), at("fe80::99")}));
    EXPECT_EQ(link.peer_at(at("fe80::95")), kNoPeer);
}

TEST(SharedLink, HeadersDoNotHideARouterAdvertisement) {
    SharedLink link = link_of({"::/0"});
    for (size_t headers = 0; headers < 30; ++headers) {
        Bytes bytes = packet("fe80::1", "ff02::1");
        bytes.resize(kIpv6Header + 8 * headers + 16);
        for (size_t i = 0; i <= headers; ++i) {
            bytes[i == 0 ? 6 : kIpv6Header + 8 * (i - 1)] = i == headers ? 58 : 60;
            bytes[kIpv6Header + 8 * i + 1] = 0;
        }
        bytes[kIpv6Header + 8 * headers] = 134;
        EXPECT_EQ(link.admit(1, bytes, RouteTable()), Drop::link_local) << headers;
    }
}

} // namespace
} // namespace surelink
