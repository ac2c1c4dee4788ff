// The routes in the messages of the kernel's routing socket.
#pragma once

#include "core/routing/route_mirror.hh"

namespace surelink {

// `body` follows the header of an RTM_NEWROUTE or RTM_DELROUTE. The result has the next hops that
// leave by `device`. There is none for what cannot decide between peers: a route of the guards, a
// cached one, and one that holds only for some sources or some type of service.
std::optional<KernelRoute> read_route(ByteView body, int device);

} // namespace surelink
