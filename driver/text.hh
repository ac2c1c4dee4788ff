// Scanning of configuration text: comments, quotes, words and arguments.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace driver {

inline bool is_space(char c) {
    return c == ' ' || (c >= '\t' && c <= '\r');
}
inline bool is_digit(char c) {
    return c >= '0' && c <= '9';
}
inline bool is_letter(char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}
inline bool is_word_char(char c) {
    return is_letter(c) || is_digit(c) || c == '_';
}
inline bool starts_with(std::string_view text, std::string_view prefix) {
    return text.substr(0, prefix.size()) == prefix;
}
inline bool ends_with(std::string_view text, std::string_view suffix) {
    return text.size() >= suffix.size() && text.substr(text.size() - suffix.size()) == suffix;
}
/// The value of a hexadecimal digit, or -1.
int hex_value(char c);

// Each of these returns the end of the thing that starts at `at`, or `at` if none starts there.
// One that is never closed ends with the text.
size_t skip_comment(std::string_view text, size_t at);
size_t skip_quoted(std::string_view text, size_t at); ///< '...', "..." or \<...>
size_t skip_blank(std::string_view text, size_t at);  ///< Spaces and comments.

/// Steps over one comment, one quoted string, or else one character.
size_t skip_unit(std::string_view text, size_t at);

std::string uncomment(std::string_view text);
std::string unquote(std::string_view text);
/// Text that unquote() turns back into `text`.
std::string quote(std::string_view text);

/// Splits at commas and uncomments. An empty last argument does not count.
std::vector<std::string> split_arguments(std::string_view text);
/// The first word, still quoted, and whatever follows the blank after it.
std::pair<std::string_view, std::string_view> split_word(std::string_view text);

} // namespace driver
