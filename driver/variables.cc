#include "variables.hh"

#include "limits.hh"
#include "reporting.hh"
#include "text.hh"

#include <algorithm>

namespace driver {
namespace {

struct Reference {
    size_t length = 0; ///< From the `$` on; 0 if there is no reference.
    std::string_view name;
    std::optional<std::string_view> fallback;
};

/// `text` starts with a `$`.
Reference parse_reference(std::string_view text) {
    const bool braces = starts_with(text, "${");
    const bool parentheses = starts_with(text, "$(");
    const size_t start = braces || parentheses ? 2 : 1;
    const size_t end =
        std::find_if_not(text.begin() + start, text.end(), is_word_char) - text.begin();
    const std::string_view name = text.substr(start, end - start);
    const std::string_view rest = text.substr(end);
    if (name.empty())
        return {};
    if (start == 1)
        return {end, name, {}};
    if (starts_with(rest, braces ? "}" : ")"))
        return {end + 1, name, {}};
    if (!braces || !starts_with(rest, "-"))
        return {};
    const size_t close = rest.find('}');
    if (close == std::string_view::npos)
        return {text.size(), {}, {}}; // never closed: the rest stays as it is
    return {end + close + 1, name, rest.substr(1, close - 1)};
}

} // namespace

void TextBudget::charge(size_t bytes, const std::string& place) {
    if ((_spent += bytes) > limits::expanded_bytes)
        throw ConfigError(place, "the configuration is too large");
}

Variables::Variables(const Body& body, const Variables* outer, Definitions given,
                     TextBudget& budget, const std::string& place)
    : _body(body), _outer(outer), _values(std::move(given)), _budget(budget) {
    // In a compound, a definition first takes what is known so far: `define($a x$a)` extends the
    // outer $a. Whatever is left is expanded where the variable is used.
    for (const auto& [name, value] : body.definitions) {
        budget.charge(name.size(), place);
        _values.emplace(name, outer ? expand(value, place) : value);
    }
}

const Variables* Variables::around(const Body& body) const {
    const Variables* variables = this;
    while (&variables->_body != body.outer)
        variables = variables->_outer;
    return variables;
}

const std::string* Variables::find(std::string_view name) const {
    const auto found = _values.find(name);
    if (found != _values.end())
        return &found->second;
    return _outer ? _outer->find(name) : nullptr;
}

std::string Variables::expand(std::string_view text, const std::string& place, int depth) const {
    _budget.charge(text.size(), place);
    if (depth > limits::variable_depth)
        return std::string(text);
    std::string out;
    bool quoted = false;
    for (size_t at = 0; at < text.size();) {
        const std::string_view rest = text.substr(at);
        size_t length = 1;
        std::optional<std::string> value;
        if (starts_with(rest, "$$") || (quoted && rest[0] == '\\')) {
            length = 2;
        } else if (rest[0] == '"') {
            quoted = !quoted;
        } else if (rest[0] == '$') {
            const Reference reference = parse_reference(rest);
            length = std::max(length, reference.length);
            if (const std::string* known = find(reference.name))
                value = expand(*known, place, depth + 1);
            else if (reference.fallback)
                value = expand(*reference.fallback, place, depth + 1);
        } else if (!quoted && rest[0] != '\\') {
            length = skip_unit(text, at) - at;
        }

        _budget.charge(value ? value->size() : 0, place);
        if (value && quoted) {
            const std::string escaped = quote(*value);
            out.append(escaped, 1, escaped.size() - 2);
        } else {
            out += value ? *value : rest.substr(0, length);
        }
        at += length;
    }
    return out;
}

} // namespace driver
