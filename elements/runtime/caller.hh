// An element that calls others to which it is not connected, and can say which.
#pragma once

#include <click/element.hh>

#include <vector>

namespace surelink {

// It shares a lane with those. One that cannot tell casts to kCallsAfar instead.
struct Caller {
    virtual ~Caller() = default;
    virtual std::vector<Element*> callees() const = 0; // once all elements are configured
};

} // namespace surelink
