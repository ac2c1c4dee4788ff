#include <click/config.h>

#include "elements/limits/calendar.hh"

#include "elements/api/element.hh"

namespace surelink {
namespace {

std::tm local(std::time_t time) {
    std::tm fields{};
    localtime_r(&time, &fields);
    return fields;
}

} // namespace

std::time_t wall_time(Time time) {
    // It moves only by whole seconds and rarely, so how long this takes to read cannot matter.
    static std::chrono::seconds offset{};
    const Duration measured = to_duration(Timestamp::now()) - Clock::now().time_since_epoch();
    if (std::chrono::abs(measured - offset) > 1s)
        offset = std::chrono::round<std::chrono::seconds>(measured);
    return (time.time_since_epoch() + offset) / 1s;
}

unsigned minute_of_week(std::time_t time) {
    const std::tm fields = local(time);
    return ((fields.tm_wday + 6) % 7 * 24 + fields.tm_hour) * 60 + fields.tm_min;
}

Month Month::around(std::time_t time, int first_day) {
    const std::tm today = local(time);
    const auto start_of = [&](int months_ahead) {
        std::tm fields{};
        fields.tm_year = today.tm_year;
        fields.tm_mon = today.tm_mon + months_ahead - (today.tm_mday < first_day);
        fields.tm_mday = first_day;
        fields.tm_isdst = -1;
        return std::mktime(&fields);
    };
    return {start_of(0), start_of(1)};
}

} // namespace surelink
