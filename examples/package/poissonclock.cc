#include <click/config.h>

#include "poissonclock.hh"

#include <cmath>

CLICK_DECLS
using namespace surelink;

int PoissonClock::configure(Vector<String>& conf, ErrorHandler* errh) {
    String mean_rate;
    Timestamp lead_time;
    if (Args(conf, this, errh).read_mp("RATE", mean_rate).read_p("LEAD", lead_time).complete() < 0)
        return -1;
    return set_pace(mean_rate, 1ms, to_duration(lead_time), errh);
}

void PoissonClock::on_departure(Time departure) {
    const size_t bytes = take_turn(departure);
    const Duration mean = bytes ? rate().time_for(bytes) : slot();
    const double uniform = static_cast<double>((random_number(system_random) >> 11) + 1) / 0x1p53;
    next_ = departure + from_seconds(-std::log(uniform) * to_seconds(mean)) + 1ns;
}

// The process has no memory, so after a stall it can simply start again.
uint64_t PoissonClock::give_up_until(Time time) {
    return std::exchange(next_, std::max(next_, time)) < time;
}

CLICK_ENDDECLS
EXPORT_ELEMENT(PoissonClock)
