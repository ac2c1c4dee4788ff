// The local date and time. Unlike the router's clock, they follow when the system's is set.
#pragma once

#include "core/base/units.hh"

#include <ctime>

namespace surelink {

// Seconds since 1970, at a time on the router's clock.
std::time_t wall_time(Time time);

// From Monday at 00:00.
unsigned minute_of_week(std::time_t time);

struct Month {
    std::time_t start = 0, end = 0;

    // The one that holds `time`, and starts at 00:00 on that day, from 1 to 28.
    static Month around(std::time_t time, int first_day);
};

} // namespace surelink
