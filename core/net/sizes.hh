// The sizes of IP and UDP headers, and of the largest packet that a tunnel carries.
#pragma once

#include <cstddef>

namespace surelink {

constexpr size_t kIpv4Header = 20;
constexpr size_t kIpv6Header = 40;
constexpr size_t kUdpHeader = 8;
constexpr size_t kMaxInnerPacket = 9000;

} // namespace surelink
