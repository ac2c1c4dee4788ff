// The switch from real to simulated time.
#pragma once

#include <click/timestamp.hh>

namespace driver {

/// From now on, Timestamp's clocks are simulated.
void start_simulated_time(Timestamp start);
bool time_is_simulated();
/// Moves the simulated clock forward, never back.
void jump_to(Timestamp time);
/// The machine's monotonic clock, simulation or not.
Timestamp real_steady_time();

} // namespace driver
