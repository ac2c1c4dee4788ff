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

Variables::Variables(const Body& body, const Variables* outer, Definitions given,
                     const std::string& place)
    : _body(body), _outer(outer), _values(std::move(given)) {
    std::vector<std::string_view> own;
    for (const auto& [name, value] : body.definitions)
        if (_values.emplace(name, value).second)
            own.push_back(name);

    // A definition may use any other of its scope, whatever their order, but only one level deep.
    Definitions expanded;
    for (const std::string_view name : own) {
        const std::string& text = *find(name);
        const std::string& value = expanded[std::string(name)] = expand(text, place);
        _bytes += name.size() + text.size() + value.size();
        if (_bytes > limits::expanded_bytes)
            throw ConfigError(place, "the definitions are too large");
    }
    for (auto& [name, value] : expanded)
        _values[name] = std::move(value);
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
    if (depth > limits::nesting)
        throw ConfigError(place, "variables are nested too deeply");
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
                value = *known;
            else if (reference.fallback)
                value = expand(*reference.fallback, place, depth + 1);
        } else if (!quoted && rest[0] != '\\') {
            length = skip_unit(text, at) - at;
        }

        if (value && quoted) {
            const std::string escaped = quote(*value);
            out.append(escaped, 1, escaped.size() - 2);
        } else {
            out += value ? *value : rest.substr(0, length);
        }
        if (out.size() > limits::file_bytes)
            throw ConfigError(place, "a configuration string is too large");
        at += length;
    }
    return out;
}

} // namespace driver
