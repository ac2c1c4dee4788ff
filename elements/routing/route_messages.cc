#include "elements/routing/route_messages.hh"

#include <linux/rtnetlink.h>
#include <sys/socket.h>

namespace surelink {
namespace {

// `surelink run` copies routes into its own table under this protocol, without their gateways.
constexpr uint8_t kGuardsProtocol = 83;

// Zeros where there are too few bytes.
template <class T>
T read_as(ByteView bytes) {
    T value{};
    if (bytes.size() >= sizeof value)
        std::memcpy(&value, bytes.data(), sizeof value);
    return value;
}

// Attributes and next hops both start with their length, in 16 bits.
template <class Header, class Visit>
void for_each_record(ByteView bytes, const Visit& visit) {
    while (bytes.size() >= sizeof(Header)) {
        const size_t length = read_as<uint16_t>(bytes);
        if (length < sizeof(Header) || length > bytes.size())
            return;
        visit(read_as<Header>(bytes), bytes.first(length).from(sizeof(Header)));
        bytes = bytes.from(std::min<size_t>(RTA_ALIGN(length), bytes.size()));
    }
}

void read_address(ByteView value, Address& address) {
    if (value.size() == 4 || value.size() == 16)
        address = Address::of(value);
}

void read_gateway(const rtattr& attribute, ByteView value, NextHop& hop) {
    if (attribute.rta_type == RTA_GATEWAY)
        read_address(value, hop.gateway);
    else if (attribute.rta_type == RTA_VIA && value.size() > sizeof(sa_family_t))
        read_address(value.from(sizeof(sa_family_t)), hop.gateway); // of the other IP version
}

void read_hops(ByteView list, int device, std::vector<NextHop>& hops) {
    for_each_record<rtnexthop>(list, [&](const rtnexthop& header, ByteView attributes) {
        if (header.rtnh_ifindex != device)
            return;
        NextHop& hop = hops.emplace_back(NextHop{{}, header.rtnh_hops + 1U});
        for_each_record<rtattr>(attributes, [&](const rtattr& attribute, ByteView value) {
            read_gateway(attribute, value, hop);
        });
    });
}

} // namespace

std::optional<KernelRoute> read_route(ByteView body, int device) {
    const auto header = read_as<rtmsg>(body);
    const bool v4 = header.rtm_family == AF_INET;
    if ((!v4 && header.rtm_family != AF_INET6) || header.rtm_dst_len > (v4 ? 32 : 128) ||
        header.rtm_protocol == kGuardsProtocol || header.rtm_flags & RTM_F_CLONED ||
        header.rtm_src_len != 0 || header.rtm_tos != 0)
        return std::nullopt;

    const std::array<uint8_t, 16> zeros{};
    KernelRoute route;
    route.prefix = {Address::of(ByteView(zeros).first(v4 ? 4 : 16)), header.rtm_dst_len};
    route.table = header.rtm_table;
    NextHop only;
    bool only_is_ours = false;
    for_each_record<rtattr>(body.from(sizeof header), [&](const rtattr& attribute, ByteView value) {
        switch (attribute.rta_type) {
        case RTA_DST:
            return read_address(value, route.prefix.address);
        case RTA_TABLE:
            return void(route.table = read_as<uint32_t>(value));
        case RTA_PRIORITY:
            return void(route.metric = read_as<uint32_t>(value));
        case RTA_OIF:
            return void(only_is_ours = read_as<int>(value) == device);
        case RTA_MULTIPATH:
            return read_hops(value, device, route.hops);
        default:
            return read_gateway(attribute, value, only);
        }
    });
    if (route.prefix.address.is_v4() != v4 || route.prefix.has_host_bits())
        return std::nullopt;
    if (only_is_ours && route.hops.empty())
        route.hops.push_back(only);
    if (header.rtm_type != RTN_UNICAST || device == 0)
        route.hops.clear();
    return route;
}

} // namespace surelink
