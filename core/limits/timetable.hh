// Rates by the time of day and the day of the week.
#pragma once

#include "core/base/units.hh"

#include <map>

namespace surelink {

class Timetable {
  public:
    // Reads entries of [DAY[-DAY]] HH:MM RATE, such as "Mon-Fri 08:00 10Mbps, 18:00 1Mbps". Each
    // holds until the next. Of two for the same minute, the later counts.
    static std::optional<Timetable> parse(std::string text);

    // The week starts on Monday at 00:00.
    Rate at(unsigned minute_of_week) const;
    Rate lowest() const;
    Rate highest() const;

  private:
    std::map<unsigned, Rate> from_minute_;
};

} // namespace surelink
