// Which of Click's threads each of our elements works on.
#pragma once

#include <click/element.hh>

#include <vector>

namespace surelink {

// Cast to by an element that only passes packets on, so that its neighbours may be in other lanes.
constexpr const char* kLaneBoundary = "surelink::LaneBoundary";

// Cast to by one that calls elements to which it is not connected. Its graph has a single lane.
constexpr const char* kCallsAfar = "surelink::CallsAfar";

// An element that works within a lane.
struct LaneMember {
    virtual ~LaneMember() = default;
    virtual void count_overflow(uint64_t packets) = 0; // for which its lane had no room
};

// The thread of each element's lane, by its index. Elements that are connected, other than through
// a boundary, get the highest home thread that any of ours among them has.
std::vector<int> plan_lanes(Router* router);

} // namespace surelink
