#include "elements/io/host_routes.hh"

#include "elements/io/socket_address.hh"

#include <cerrno>
#include <linux/netlink.h>
#include <linux/rtnetlink.h>

namespace surelink::host_routes {
namespace {

constexpr int kMaxMessagesAtOnce = 32;

Descriptor socket_for(const Address& address) {
    return Descriptor(socket(address.is_v4() ? AF_INET : AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC, 0));
}

bool bind_to(const Descriptor& socket, const Address& address) {
    SocketAddress local{};
    const socklen_t length = to_socket_address({address, 0}, false, local);
    return bind(socket.get(), &local.any, length) == 0;
}

} // namespace

Descriptor watch() {
    Descriptor watch(socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_ROUTE));
    const sockaddr_nl groups{AF_NETLINK, 0, 0,
                             RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV4_ROUTE |
                                 RTMGRP_IPV6_IFADDR | RTMGRP_IPV6_ROUTE};
    const bool bound =
        watch && bind(watch.get(), reinterpret_cast<const sockaddr*>(&groups), sizeof groups) == 0;
    return bound ? std::move(watch) : Descriptor();
}

// What a message says does not matter, since the routes are asked afresh; nor does a lost one.
void clear(const Descriptor& watch) {
    char byte = 0;
    for (int i = 0; i < kMaxMessagesAtOnce; ++i)
        if (recv(watch.get(), &byte, 1, 0) < 0 && errno != ENOBUFS)
            return;
}

// Connecting a UDP socket looks the route up, and sends nothing.
std::optional<Address> source_for(const Endpoint& to, const std::optional<Address>& from,
                                  int device, uint32_t mark) {
    const Descriptor probe = socket_for(to.address);
    if (mark)
        setsockopt(probe.get(), SOL_SOCKET, SO_MARK, &mark, sizeof mark);
    if (device)
        setsockopt(probe.get(), SOL_SOCKET, SO_BINDTOIFINDEX, &device, sizeof device);
    SocketAddress address{};
    socklen_t length = to_socket_address(to, false, address);
    if ((from && !bind_to(probe, *from)) || connect(probe.get(), &address.any, length) < 0 ||
        getsockname(probe.get(), &address.any, &length) < 0)
        return std::nullopt;
    const Address source = to_endpoint(address).address;
    // While its own address is being checked for duplicates, IPv6 falls back on the link's.
    const bool link_local = !source.is_v4() && (load16(source.bytes.data()) & 0xffc0) == 0xfe80;
    return link_local ? std::nullopt : std::optional(source);
}

bool is_local(const Address& address) {
    return bind_to(socket_for(address), address) || errno != EADDRNOTAVAIL;
}

} // namespace surelink::host_routes
