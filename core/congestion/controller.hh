// The interface of a congestion controller. To add one, put a file like loss.cc in this folder;
// graphs can then name it. For .conf files, also add its name to CONTROLLERS in surelink/config/peers.py.
//
// A controller sees what the WAN did to our cells, and nothing else: no clock, no inner traffic.
#pragma once

#include "core/base/units.hh"

#include <functional>
#include <map>
#include <memory>

namespace surelink {

// What one report from the peer says about the cells since the report before.
struct Sample {
    Time now;     // when the report arrived
    Time sent_at; // when the newest of those cells left
    uint32_t sent = 0;
    int32_t lost = 0; // negative if cells that were reported missing have turned up
    uint32_t marked = 0;
    Duration arrival_span{}; // over which they arrived
    Duration delay{};        // least one-way delay among them, plus the offset between the clocks
    Duration rtt{};          // without the time that the report waited for its cell
    uint32_t in_flight = 0;  // cells that have been made since the newest of those
};

// Rates are in bit/s.
struct Sending {
    double rate;     // in force
    Time rate_since; // departure of the first cell at that rate
    double min_rate, goal_rate;
    double cell_bits;
};

class Controller {
  public:
    virtual ~Controller() = default;

    // Returns the rate to send at, which the caller keeps between the minimum and the goal. A
    // controller starts at the minimum, and is replaced by a new one after an outage.
    virtual double on_sample(const Sample& sample, const Sending& sending) = 0;

    // The goal had been holding the rate down, and has risen. The caller may have raised the rate.
    virtual void on_more_room() {}
};

using ControllerFactory = std::function<std::unique_ptr<Controller>()>;

std::map<std::string, ControllerFactory>& controllers();

template <class T>
struct RegisterController {
    explicit RegisterController(const char* name) {
        controllers()[name] = [] { return std::make_unique<T>(); };
    }
};

} // namespace surelink
