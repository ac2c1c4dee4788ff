// The parsers that <click/args.hh> declares.
#include <click/args.hh>
#include <click/router.hh>

#include "text.hh"

#include <algorithm>
#include <cmath>
#include <cstdlib>

using namespace driver;

namespace {

/// Removes a decimal real number from the front of `text`.
std::optional<long double> take_real(std::string_view& text) {
    const std::string digits(text.substr(0, text.find_first_not_of("0123456789+-.eE")));
    char* end = nullptr;
    const long double value = std::strtold(digits.c_str(), &end);
    if (end == digits.c_str())
        return std::nullopt;
    text.remove_prefix(end - digits.c_str());
    return value;
}

std::optional<long double> nanoseconds_in(std::string_view unit) {
    static constexpr std::pair<std::string_view, long double> units[] = {
        {"ns", 1},     {"nsec", 1},   {"us", 1e3},    {"usec", 1e3},  {"ms", 1e6},
        {"msec", 1e6}, {"", 1e9},     {"s", 1e9},     {"sec", 1e9},   {"m", 60e9},
        {"min", 60e9}, {"h", 3600e9}, {"hr", 3600e9}, {"d", 86400e9}, {"day", 86400e9},
    };
    for (const auto& [name, nanoseconds] : units)
        if (name == unit)
            return nanoseconds;
    return std::nullopt;
}

std::optional<long double> bytes_per_second_in(std::string_view unit) {
    static constexpr std::pair<std::string_view, long double> prefixes[] = {
        {"", 1}, {"k", 1e3}, {"K", 1e3}, {"M", 1e6}, {"G", 1e9}};
    static constexpr std::pair<std::string_view, long double> units[] = {
        {"bps", 0.125}, {"b/s", 0.125}, {"baud", 0.125}, {"Bps", 1}, {"B/s", 1}};
    if (unit.empty())
        return 1;
    for (const auto& [prefix, factor] : prefixes)
        for (const auto& [name, bytes] : units)
            if (starts_with(unit, prefix) && unit.substr(prefix.size()) == name)
                return factor * bytes;
    return std::nullopt;
}

} // namespace

bool StringArg::parse(const String& text, String& result, const ArgContext&) {
    if (text.empty() || split_word(view(text)).first != view(text))
        return false;
    result = cp_unquote(text);
    return true;
}

bool WordArg::parse(const String& text, String& result, const ArgContext&) {
    const auto plain = [](char c) { return c > ' ' && c < 127 && !std::strchr("\"',", c); };
    String word;
    if (!StringArg::parse(text, word) || word.empty() ||
        !std::all_of(word.begin(), word.end(), plain))
        return false;
    result = word;
    return true;
}

bool FilenameArg::parse(const String& text, String& result, const ArgContext&) {
    String name;
    if (!StringArg::parse(text, name) || name.empty())
        return false;
    const char* home = std::getenv("HOME");
    result = home && starts_with(view(name), "~/") ? home + to_click(view(name).substr(1)) : name;
    return true;
}

bool BoolArg::parse(const String& text, bool& result, const ArgContext&) {
    const auto among = [&text](std::initializer_list<std::string_view> words) {
        return std::find(words.begin(), words.end(), view(text)) != words.end();
    };
    const bool yes = among({"true", "yes", "1", "t", "y"});
    if (!yes && !among({"false", "no", "0", "f", "n"}))
        return false;
    result = yes;
    return true;
}

bool DoubleArg::parse(const String& text, double& result, const ArgContext&) {
    char* end = nullptr;
    errno = 0;
    const double value = std::strtod(text.c_str(), &end);
    if (text.empty() || is_space(text[0]) || end != text.end() || errno == ERANGE)
        return false;
    result = value;
    return true;
}

bool TimestampArg::parse(const String& text, Timestamp& result, const ArgContext&) {
    constexpr long double longest = 0x1p31L * Timestamp::nsec_per_sec; // Click's seconds are 32-bit
    std::string_view rest = view(text);
    const std::optional<long double> count = take_real(rest);
    const std::optional<long double> unit = nanoseconds_in(rest.substr(skip_blank(rest, 0)));
    if (!count || !unit || *count < 0 || *count * *unit >= longest)
        return false;
    result = Timestamp::make_nsec(std::llround(*count * *unit));
    return true;
}

bool BandwidthArg::parse(const String& text, uint32_t& result, const ArgContext&) {
    std::string_view rest = view(text);
    const std::optional<long double> count = take_real(rest);
    const std::optional<long double> unit = bytes_per_second_in(rest.substr(skip_blank(rest, 0)));
    if (!count || !unit || *count < 0 || *count * *unit > UINT32_MAX)
        return false;
    result = static_cast<uint32_t>(std::llround(*count * *unit));
    return true;
}

bool IntArg::split(const String& text, bool& negative, uint64_t& magnitude) {
    std::string_view digits = view(text);
    negative = starts_with(digits, "-");
    if (negative || starts_with(digits, "+"))
        digits.remove_prefix(1);

    int base = starts_with(digits, "0") ? 8 : 10;
    if (base == 8 && digits.size() > 2 &&
        ((digits[1] | 0x20) == 'x' || (digits[1] | 0x20) == 'b')) {
        base = (digits[1] | 0x20) == 'x' ? 16 : 2;
        digits.remove_prefix(2);
    }

    magnitude = 0;
    bool after_digit = false;
    for (const char c : digits) {
        const int digit = hex_value(c);
        if (c == '_' && after_digit) {
            after_digit = false;
            continue;
        }
        if (digit < 0 || digit >= base || magnitude > (UINT64_MAX - digit) / base)
            return false;
        magnitude = magnitude * base + digit;
        after_digit = true;
    }
    return after_digit;
}

bool ElementArg::parse(const String& text, Element*& result, const ArgContext& context) {
    const Element* from = context.context();
    Element* found = from ? from->router()->find(text, from) : nullptr;
    if (found)
        result = found;
    return found != nullptr;
}
