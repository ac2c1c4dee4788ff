#include "core/limits/timetable.hh"

#include <algorithm>
#include <array>
#include <sstream>
#include <strings.h>

namespace surelink {
namespace {

constexpr std::array<const char*, 7> kDays{"Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"};
constexpr unsigned kMinutesADay = 24 * 60;

std::optional<unsigned> parse_day(const std::string& word) {
    for (unsigned day = 0; day < kDays.size(); ++day)
        if (strcasecmp(word.c_str(), kDays[day]) == 0)
            return day;
    return std::nullopt;
}

std::optional<unsigned> parse_minute(const std::string& word) {
    if (word.size() != 5 || word.find_first_not_of("0123456789") != 2 || word[2] != ':' ||
        word.find_last_not_of("0123456789") != 2)
        return std::nullopt;
    const unsigned hour = std::stoul(word), minute = std::stoul(word.substr(3));
    return hour < 24 && minute < 60 ? std::optional(60 * hour + minute) : std::nullopt;
}

constexpr auto kSlower = [](const auto& a, const auto& b) { return a.second < b.second; };

} // namespace

std::optional<Timetable> Timetable::parse(std::string text) {
    std::replace(text.begin(), text.end(), ',', ' ');
    std::istringstream words(text);
    Timetable table;
    for (std::string word; words >> word;) {
        std::optional<unsigned> first = 0, last = 6;
        if (!parse_minute(word)) {
            const size_t dash = word.find('-');
            first = parse_day(word.substr(0, dash));
            last = dash == std::string::npos ? first : parse_day(word.substr(dash + 1));
            words >> word;
        }
        const std::optional<unsigned> minute = parse_minute(word);
        const std::optional<Rate> rate = words >> word ? Rate::parse(word) : std::nullopt;
        if (!first || !last || !minute || !rate)
            return std::nullopt;
        for (unsigned day = *first; day <= *first + (*last + 7 - *first) % 7; ++day)
            table.from_minute_[day % 7 * kMinutesADay + *minute] = *rate;
    }
    return table.from_minute_.empty() ? std::nullopt : std::optional(table);
}

Rate Timetable::at(unsigned minute_of_week) const {
    const auto next = from_minute_.upper_bound(minute_of_week);
    return std::prev(next == from_minute_.begin() ? from_minute_.end() : next)->second;
}

Rate Timetable::lowest() const {
    return std::min_element(from_minute_.begin(), from_minute_.end(), kSlower)->second;
}

Rate Timetable::highest() const {
    return std::max_element(from_minute_.begin(), from_minute_.end(), kSlower)->second;
}

} // namespace surelink
