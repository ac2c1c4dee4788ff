// The released name of host_routes.
#pragma once

#include "elements/io/host_routes.hh"

namespace surelink {
namespace ways = host_routes;
}
