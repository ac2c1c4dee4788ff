#include "clock.hh"

#include <algorithm>
#include <ctime>

namespace {

bool simulated = false;
Timestamp simulated_now;

Timestamp read_clock(clockid_t clock) {
    timespec time{};
    clock_gettime(clock, &time);
    return Timestamp::make_nsec(time.tv_sec, time.tv_nsec);
}

Timestamp tick() {
    return simulated_now += Timestamp::make_nsec(1);
}

} // namespace

Timestamp Timestamp::now() {
    return simulated ? tick() : read_clock(CLOCK_REALTIME);
}

Timestamp Timestamp::now_steady() {
    return simulated ? tick() : read_clock(CLOCK_MONOTONIC);
}

int Timestamp::warp_class() {
    return simulated ? warp_simulation : warp_none;
}

namespace driver {

void start_simulated_time(Timestamp start) {
    simulated = true;
    simulated_now = start;
}

bool time_is_simulated() {
    return simulated;
}

void jump_to(Timestamp time) {
    simulated_now = std::max(simulated_now, time);
}

Timestamp real_steady_time() {
    return read_clock(CLOCK_MONOTONIC);
}

} // namespace driver
