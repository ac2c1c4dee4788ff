#include "core/base/units.hh"

#include <cmath>
#include <cstdlib>
#include <map>

namespace surelink {

std::optional<Rate> Rate::parse(const std::string& text) {
    static const std::map<std::string, double> kUnits = {
        {"bps", 1}, {"kbps", 1e3}, {"Kbps", 1e3}, {"Mbps", 1e6}, {"Gbps", 1e9},
        {"Bps", 8}, {"kBps", 8e3}, {"KBps", 8e3}, {"MBps", 8e6}, {"GBps", 8e9}};

    const size_t digits = text.find_first_not_of("0123456789.");
    const size_t unit_start = text.find_first_not_of(' ', digits);
    if (digits == 0 || unit_start == std::string::npos)
        return std::nullopt;
    const std::string number = text.substr(0, digits);
    char* end = nullptr;
    const double value = std::strtod(number.c_str(), &end);
    const auto unit = kUnits.find(text.substr(unit_start));
    if (*end != '\0' || unit == kUnits.end())
        return std::nullopt;
    const double bps = value * unit->second;
    if (bps < static_cast<double>(kLowestRate.bps()) ||
        bps > static_cast<double>(kHighestRate.bps()))
        return std::nullopt;
    return Rate(std::llround(bps));
}

} // namespace surelink
