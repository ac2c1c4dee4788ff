// What a monthly cap on both directions leaves for the time until its next review.
#pragma once

#include "core/base/units.hh"

#include <algorithm>
#include <cmath>

namespace surelink {

struct Allowance {
    static constexpr Duration kAdvance = std::chrono::hours(7 * 24);
    static constexpr double kMargin = 0.005; // for a peer that is slow to obey, and for crashes

    uint64_t cap = 0; // bytes
    Rate floor;       // each way; the rest of the month at this rate is always set aside
    Duration review{};
    bool on_demand = false;

    // In bit/s, both directions together. A constant stream gets an even pace. A rate that follows
    // demand is mostly low, so it may spend as fast as it likes, but at most a week ahead.
    double rate(uint64_t used, Duration left, Duration month) const {
        const double least = 2.0 * static_cast<double>(floor.bps());
        const double all = 8.0 * static_cast<double>(cap) * (1 - kMargin);
        double spare = all - 8.0 * static_cast<double>(used) - least * to_seconds(left);
        // The peer takes a moment to obey, so at most half of it goes in one review.
        Duration horizon = 2 * review;
        if (on_demand)
            spare -= std::max(all - least * to_seconds(month), 0.0) *
                     std::max(to_seconds(left - kAdvance), 0.0) / to_seconds(month);
        else
            horizon = std::max(horizon, left);
        // In steps of a quarter octave, since the peer is told of each change in a handshake.
        const double factor = 1 + std::max(spare, 0.0) / to_seconds(horizon) / least;
        return least * std::exp2(std::floor(4 * std::log2(factor)) / 4);
    }
};

} // namespace surelink
