// Endpoints as the socket calls have them.
#pragma once

#include "core/net/address.hh"

#include <netinet/in.h>
#include <sys/socket.h>

namespace surelink {

union SocketAddress {
    sockaddr any;
    sockaddr_in v4;
    sockaddr_in6 v6;
};

inline socklen_t to_socket_address(const Endpoint& endpoint, bool ipv6, SocketAddress& out) {
    if (ipv6 || !endpoint.address.is_v4()) {
        out.v6 = {AF_INET6, htons(endpoint.port), 0, {}, 0};
        std::memcpy(&out.v6.sin6_addr, endpoint.address.bytes.data(), 16);
        return sizeof out.v6;
    }
    out.v4 = {AF_INET, htons(endpoint.port), {}, {}};
    std::memcpy(&out.v4.sin_addr, endpoint.address.v4_bytes(), 4);
    return sizeof out.v4;
}

inline Address address_of(const in_addr& address) {
    return Address::v4(reinterpret_cast<const uint8_t*>(&address));
}

inline Endpoint to_endpoint(const SocketAddress& address) {
    if (address.any.sa_family == AF_INET)
        return {address_of(address.v4.sin_addr), ntohs(address.v4.sin_port)};
    return {Address::v6(address.v6.sin6_addr.s6_addr), ntohs(address.v6.sin6_port)};
}

} // namespace surelink
