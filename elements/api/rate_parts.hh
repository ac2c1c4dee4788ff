// The paths that cannot all be at their top rates at once. It is a router's attachment.
#pragma once

#include "elements/api/path_stack.hh"

#include <unordered_map>

namespace surelink {

// What part of its top rate each such path has, when all want theirs. It follows from the
// configuration alone, and is complete once all elements are initialized.
struct RateParts : std::unordered_map<const PathStack*, double> {
    Rate usual_rate(const PathStack& path) const {
        const auto found = find(&path);
        const double part = found == end() ? 1 : std::min(found->second, 1.0);
        return Rate(1 +
                    static_cast<uint64_t>(part * static_cast<double>(path.top_rate().bps() - 1)));
    }
};

} // namespace surelink
