// The base of the stock elements that move packets with a task of their own.
#pragma once

#include <click/task.hh>

#include "../limits.hh"
#include "../stock_element.hh"

namespace driver {

/// Calls move_packet() for as long as that gets anywhere, and then parks until something else has
/// happened in the graph. So a write to `active`, for one, needs no wake-up of its own.
class Pump : public StockElement {
  public:
    bool run_task(Task*) final {
        const uint64_t pulled_before = pulled_packets;
        const int burst = _burst < 0 ? limits::burst : std::min(_burst, limits::burst);
        int moved = 0;
        if (_active && !blocked())
            while (moved < burst && _active && move_packet())
                ++moved;
        if (moved > 0 || pulled_packets != pulled_before)
            _task.reschedule();
        else
            _task.park();
        return moved > 0;
    }

  protected:
    void start_pump() { _task.initialize(this, true); }
    /// False if there was nothing to do.
    virtual bool move_packet() = 0;
    /// Asked once before each burst.
    virtual bool blocked() const { return false; }

    bool _active = true;
    int _burst = 1; ///< Negative for as many as there are.

  private:
    Task _task{this};
};

} // namespace driver
