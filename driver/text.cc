#include "text.hh"

#include <algorithm>

namespace driver {
namespace {

size_t end_of(std::string_view text, std::string_view closer, size_t from) {
    const size_t found = text.find(closer, from);
    return found == std::string_view::npos ? text.size() : found + closer.size();
}

void trim_end(std::string& text) {
    while (!text.empty() && is_space(text.back()))
        text.pop_back();
}

/// Decodes the digits of \<...>, which start at `at`, and returns the position after the `>`.
size_t append_hex_data(std::string_view text, size_t at, std::string& out) {
    int high = -1;
    for (; at < text.size() && text[at] != '>'; at = std::max(at + 1, skip_comment(text, at))) {
        const int digit = hex_value(text[at]);
        if (digit >= 0 && high >= 0)
            out += static_cast<char>(std::exchange(high, -1) * 16 + digit);
        else if (digit >= 0)
            high = digit;
    }
    return at + 1;
}

/// Decodes the substitution whose backslash is just before `at`, and returns its end.
size_t append_escape(std::string_view text, size_t at, std::string& out) {
    constexpr std::string_view letters = "abtnvfr";
    const auto is_octal = [](char c) { return c >= '0' && c <= '7'; };
    const char first = text[at];
    if (first == '<')
        return append_hex_data(text, at + 1, out);
    if (first == '\n' || first == '\r')
        return at + (starts_with(text.substr(at), "\r\n") ? 2 : 1);

    unsigned value = 0;
    if (is_octal(first)) {
        for (const size_t end = std::min(at + 3, text.size()); at < end && is_octal(text[at]); ++at)
            value = value * 8 + hex_value(text[at]);
    } else if (first == 'x') {
        for (++at; at < text.size() && hex_value(text[at]) >= 0; ++at)
            value = value * 16 + hex_value(text[at]);
    } else {
        const size_t letter = letters.find(first);
        value = letter == std::string_view::npos ? static_cast<uint8_t>(first) : '\a' + letter;
        ++at;
    }
    out += static_cast<char>(value);
    return at;
}

} // namespace

int hex_value(char c) {
    if (is_digit(c))
        return c - '0';
    const int lower = c | 0x20;
    return lower >= 'a' && lower <= 'f' ? lower - 'a' + 10 : -1;
}

size_t skip_comment(std::string_view text, size_t at) {
    if (starts_with(text.substr(at), "//"))
        return std::min(text.find_first_of("\r\n", at), text.size());
    return starts_with(text.substr(at), "/*") ? end_of(text, "*/", at + 2) : at;
}

size_t skip_quoted(std::string_view text, size_t at) {
    const std::string_view rest = text.substr(at);
    if (starts_with(rest, "'"))
        return end_of(text, "'", at + 1);
    if (starts_with(rest, "\\<"))
        return end_of(text, ">", at + 2);
    if (!starts_with(rest, "\""))
        return at;
    for (++at; at < text.size() && text[at] != '"'; ++at)
        at += text[at] == '\\' ? 1 : 0;
    return std::min(at + 1, text.size());
}

size_t skip_blank(std::string_view text, size_t at) {
    while (at < text.size()) {
        const size_t next = is_space(text[at]) ? at + 1 : skip_comment(text, at);
        if (next == at)
            break;
        at = next;
    }
    return at;
}

size_t skip_unit(std::string_view text, size_t at) {
    return std::max({at + 1, skip_comment(text, at), skip_quoted(text, at)});
}

std::string uncomment(std::string_view text) {
    std::string out;
    for (size_t at = skip_blank(text, 0); at < text.size();) {
        if (skip_comment(text, at) > at) {
            trim_end(out);
            out += ' ';
            at = skip_blank(text, at);
        } else {
            const size_t end = skip_unit(text, at);
            out += text.substr(at, end - at);
            at = end;
        }
    }
    trim_end(out);
    return out;
}

std::string unquote(std::string_view quoted) {
    const std::string text = uncomment(quoted);
    std::string out;
    char open = 0;
    for (size_t at = 0; at < text.size();) {
        const char c = text[at++];
        if (c == '\\' && at < text.size() && (open == '"' || (!open && text[at] == '<')))
            at = append_escape(text, at, out);
        else if (open && c == open)
            open = 0;
        else if (!open && (c == '"' || c == '\''))
            open = c;
        else
            out += c;
    }
    return out;
}

std::string quote(std::string_view text) {
    std::string out = "\"";
    for (const char c : text) {
        if (c == '"' || c == '\\' || c == '$')
            out += '\\';
        out += c;
    }
    return out + '"';
}

std::vector<std::string> split_arguments(std::string_view text) {
    std::vector<std::string> arguments;
    size_t start = 0;
    for (size_t at = 0; at < text.size(); at = skip_unit(text, at)) {
        if (text[at] == ',') {
            arguments.push_back(uncomment(text.substr(start, at - start)));
            start = at + 1;
        }
    }
    if (std::string last = uncomment(text.substr(start)); !last.empty())
        arguments.push_back(std::move(last));
    return arguments;
}

std::pair<std::string_view, std::string_view> split_word(std::string_view text) {
    const size_t start = skip_blank(text, 0);
    size_t end = start;
    while (end < text.size() && skip_blank(text, end) == end)
        end = skip_unit(text, end);
    return {text.substr(start, end - start), text.substr(skip_blank(text, end))};
}

} // namespace driver
