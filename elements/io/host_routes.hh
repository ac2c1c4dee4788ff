// What the host's addresses and routes allow, and when they may have changed.
#pragma once

#include "core/net/address.hh"
#include "elements/runtime/descriptor.hh"

namespace surelink::host_routes {

// Readable after any change of a device, an address or a route. It may be closed.
Descriptor watch();
void clear(const Descriptor& watch);

// The source address of datagrams sent like this; nothing if they cannot be.
std::optional<Address> source_for(const Endpoint& to, const std::optional<Address>& from,
                                  int device, uint32_t mark);

// Of the device by which they leave. Unlike the path's MTU, ICMP cannot change it.
std::optional<size_t> device_mtu(const Endpoint& to, const std::optional<Address>& from, int device,
                                 uint32_t mark);

// Whether that device has a route to there, though the host would choose another.
bool needs_steering(const Endpoint& to, const Address& from, int device, uint32_t mark);

bool is_local(const Address& address);

} // namespace surelink::host_routes
