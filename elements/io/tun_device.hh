// Making a Linux TUN device, and giving it addresses and routes.
#pragma once

#include "core/net/address.hh"
#include "elements/runtime/descriptor.hh"

#include <string>

namespace surelink {

// These throw std::system_error, whose text says what failed. The device, and with it all that is
// set here, goes away when its last descriptor is closed.
namespace tun {

// Every packet read or written has an OffloadHeader before it.
Descriptor open(const std::string& name);

// Which protocols the kernel hands over unsegmented, and takes so.
enum class Offloads { none, tcp, tcp_and_udp };
Offloads set_offloads(const Descriptor& device, Offloads wanted); // returns what it grants

void bring_up(const std::string& name, unsigned mtu);

// Here the prefix may have host bits.
void add_address(const std::string& name, const Prefix& address);
void remove_address(const std::string& name, const Prefix& address);

void add_route(const std::string& name, const Prefix& prefix);
void restore_route(const std::string& name, const Prefix& prefix); // it may still be there
void remove_route(const std::string& name, const Prefix& prefix);

} // namespace tun
} // namespace surelink
