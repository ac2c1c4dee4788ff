#include "core/shaping/aqm.hh"

#include <algorithm>
#include <cmath>

namespace surelink {

bool Codel::signal(Duration sojourn, bool standing, Time now, const Parameters& parameters) {
    if (sojourn < parameters.target || !standing) {
        above_since_ = kNever;
        signalling_ = false;
        return false;
    }
    above_since_ = std::min(above_since_, now);
    if (signalling_) {
        if (now < next_signal_)
            return false;
        ++count_;
    } else {
        if (now - above_since_ < parameters.interval)
            return false;
        // Soon after the last episode, start from the frequency that ended it.
        const uint32_t needed = count_ - first_count_;
        const bool recent = now - next_signal_ < 16 * parameters.interval;
        first_count_ = count_ = recent && needed > 1 ? needed : 1;
        next_signal_ = now;
        signalling_ = true;
    }
    next_signal_ += from_seconds(to_seconds(parameters.interval) / std::sqrt(count_));
    return true;
}

bool Red::signal(size_t backlog, size_t limit, Time now, Duration limit_as_time) {
    constexpr double kTopProbability = 0.1;

    // The average follows time rather than arrivals, so it also decays while the queue is idle.
    const double weight = 1 - std::exp(-to_seconds(now - last_) / to_seconds(limit_as_time));
    average_ += weight * (static_cast<double>(backlog) - average_);
    last_ = now;

    const double level = 8 * average_ / static_cast<double>(limit);
    if (level < 1) {
        owed_ = 0;
        return false;
    }
    owed_ += level < 3 ? kTopProbability * (level - 1) / 2
                       : kTopProbability + (1 - kTopProbability) * (level - 3) / 3;
    if (owed_ < threshold_)
        return false;
    // Spacing the signals evenly at random avoids both clusters and lock-step.
    owed_ = 0;
    threshold_ = std::uniform_real_distribution<double>(0, 2)(random_);
    return true;
}

} // namespace surelink
