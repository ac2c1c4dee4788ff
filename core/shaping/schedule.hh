// When the cells of one path leave.
#pragma once

#include "core/base/units.hh"

#include <cstddef>
#include <vector>

namespace surelink {

// Each cell has an ideal time, which follows from the rate without rounding error, and leaves in
// the first slot at or after it. So a slot holds a whole number of cells, and the fraction carries.
class Schedule {
  public:
    // A start that is missed moves on by whole `start_step`s, so that schedules which were to start
    // apart do not fall together.
    Schedule(Rate rate, Duration slot, Time start, Duration start_step = 0s)
        : rate_(rate), slot_(slot), start_step_(start_step), origin_(start), ideal_(start),
          next_slot_(start) {}

    // The departure time of the next cell.
    Time next_slot() const { return next_slot_; }

    // That cell had this size.
    void spend(size_t bytes);

    // There was nothing to send. Unused time is not saved up.
    void pass();

    // Gives up all cells that were due before `time`; later ones keep their times. Returns the
    // number of slots that had cells in them.
    uint64_t skip_until(Time time);

    // The next cell leaves no later than it would at this rate, after one at `time`.
    void hasten(Time time, Rate rate);

    // A cell leaves in the first slot at or after `time`, whatever earlier ones are still to leave.
    // The times must rise.
    void bring_forward(Time time);

    void set_rate(Rate rate);
    Rate rate() const { return rate_; }
    Duration slot() const { return slot_; }

  private:
    void advance(uint64_t cells);
    void pull_to(Time time);
    Time slot_at_or_after(Time time) const { return origin_ + round_up(time - origin_, slot_); }

    Rate rate_;
    Duration slot_, start_step_;
    Time origin_;
    Time ideal_;
    uint64_t remainder_ = 0; // of ideal_, in nanoseconds times bit/s
    Time next_slot_;
    size_t cell_ = 0;          // size of the last cell; zero after a pass
    std::vector<Time> urgent_; // its caller limits how often they come
};

} // namespace surelink
