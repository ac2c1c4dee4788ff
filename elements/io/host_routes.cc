#include "elements/io/host_routes.hh"

#include "elements/io/socket_address.hh"

#include <cerrno>
#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <sys/ioctl.h>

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

// Zero if there is no route, or none `through` that device.
int device_for(const Endpoint& to, const std::optional<Address>& from, uint32_t mark,
               int through = 0) {
    struct {
        nlmsghdr header;
        rtmsg route;
        uint8_t attributes[1024];
    } message{{NLMSG_LENGTH(sizeof(rtmsg)), RTM_GETROUTE, NLM_F_REQUEST, 0, 0}, {}, {}};
    const auto add = [&](uint16_t type, const void* value, size_t size) {
        const rtattr attribute{static_cast<uint16_t>(RTA_LENGTH(size)), type};
        uint8_t* end =
            message.attributes + (message.header.nlmsg_len - NLMSG_LENGTH(sizeof(rtmsg)));
        std::memcpy(end, &attribute, sizeof attribute);
        std::memcpy(end + sizeof attribute, value, size);
        message.header.nlmsg_len += RTA_SPACE(size);
    };
    const size_t size = to.address.is_v4() ? 4 : 16;
    message.route.rtm_family = to.address.is_v4() ? AF_INET : AF_INET6;
    add(RTA_DST, &to.address.bytes[16 - size], size);
    if (from)
        add(RTA_SRC, &from->bytes[16 - size], size);
    add(RTA_MARK, &mark, sizeof mark);
    if (through) {
        add(RTA_OIF, &through, sizeof through);
        message.route.rtm_flags = RTM_F_FIB_MATCH; // or IPv4 takes any address for a neighbour's
    }

    const Descriptor kernel(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE));
    if (send(kernel.get(), &message, message.header.nlmsg_len, 0) < 0)
        return 0;
    ssize_t left = recv(kernel.get(), &message, sizeof message, MSG_DONTWAIT);
    if (left < 0 || message.header.nlmsg_type != RTM_NEWROUTE)
        return 0;
    left -= NLMSG_LENGTH(sizeof(rtmsg));
    int device = through; // a route with several next hops names none
    for (rtattr* each = RTM_RTA(&message.route); RTA_OK(each, left); each = RTA_NEXT(each, left))
        if (each->rta_type == RTA_OIF)
            std::memcpy(&device, RTA_DATA(each), sizeof device);
    return device;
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

std::optional<size_t> device_mtu(const Endpoint& to, const std::optional<Address>& from, int device,
                                 uint32_t mark) {
    ifreq request{};
    request.ifr_ifindex = device ? device : device_for(to, from, mark);
    const Descriptor any = socket_for(to.address);
    if (ioctl(any.get(), SIOCGIFNAME, &request) < 0 || ioctl(any.get(), SIOCGIFMTU, &request) < 0)
        return std::nullopt;
    return request.ifr_mtu;
}

bool needs_steering(const Endpoint& to, const Address& from, int device, uint32_t mark) {
    // Given a source, IPv6 takes the device as a hint only.
    const auto source = from.is_v4() ? std::optional(from) : std::nullopt;
    return device_for(to, from, mark) != device && device_for(to, source, mark, device) == device;
}

bool is_local(const Address& address) {
    return bind_to(socket_for(address), address) || errno != EADDRNOTAVAIL;
}

} // namespace surelink::host_routes
