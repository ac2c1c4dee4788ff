#include "port_codes.hh"

#include "limits.hh"
#include "text.hh"

#include <algorithm>
#include <charconv>

namespace driver {
namespace {

constexpr size_t npos = std::string_view::npos;

/// One side of "inputs/outputs". A code with no slash serves for both.
std::string_view half(std::string_view code, bool output) {
    const size_t slash = code.find('/');
    return output && slash != npos ? code.substr(slash + 1) : code.substr(0, slash);
}

int number_or(std::string_view digits, int fallback) {
    std::from_chars(digits.data(), digits.data() + digits.size(), fallback);
    return fallback;
}

/// `range` is "N", "N-M", "N-", "-M" or "-".
int nearest_in(std::string_view range, int wanted) {
    const size_t dash = range.find('-');
    const int low = number_or(range.substr(0, dash), 0);
    const int high = dash == npos ? low : number_or(range.substr(dash + 1), limits::ports);
    return std::max(low, std::min(wanted, high));
}

} // namespace

std::pair<int, int> allowed_ports(std::string_view code, int inputs_used, int outputs_used) {
    const int inputs = nearest_in(half(code, false), inputs_used);
    const std::string_view outputs = half(code, true);
    if (starts_with(outputs, "=")) // each `+` after it is one more output
        return {inputs, inputs + static_cast<int>(outputs.size()) - 1};
    return {inputs, nearest_in(outputs, outputs_used)};
}

char port_processing(std::string_view code, bool output, int port) {
    const std::string_view letters = half(code, output);
    if (letters.empty())
        return 'a';
    const char letter = letters[std::min<size_t>(port, letters.size() - 1)]; // the last repeats
    return static_cast<char>(letter | 0x20);
}

PortFlow::PortFlow(std::string_view code, bool output, int port) {
    // An entry is one character or a [set], and the last one repeats.
    std::string_view rest = half(code, output);
    std::string_view entry = "x";
    for (int i = 0; i <= port && !rest.empty(); ++i) {
        entry = rest.substr(0, rest[0] == '[' ? std::min(rest.find(']'), rest.size()) + 1 : 1);
        rest.remove_prefix(entry.size());
    }
    for (const char c : entry) {
        if (is_letter(c))
            letters.set(static_cast<unsigned char>(c));
        else if (c == '#')
            number = port;
    }
    negated = starts_with(entry, "[^");
    if (negated)
        letters.flip();
}

bool PortFlow::meets(const PortFlow& other) const {
    const auto has = [](const PortFlow& flow, int port) {
        return port >= 0 && (flow.number == port) != flow.negated;
    };
    const auto shared = [&](int port) { return has(*this, port) && has(other, port); };
    return (letters & other.letters).any() || shared(number) || shared(other.number);
}

} // namespace driver
