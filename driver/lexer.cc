#include "lexer.hh"

#include "reporting.hh"
#include "text.hh"

#include <algorithm>

namespace driver {

Lexer::Lexer(std::string_view text, std::string filename)
    : _text(text), _filename(std::move(filename)) {
    if (starts_with(text, "!<arch>"))
        fail(unsupported("archives"));
    advance();
}

size_t Lexer::end_of_word(size_t at) const {
    const auto in_name = [this](size_t i) {
        return i < _text.size() && (is_word_char(_text[i]) || _text[i] == '@');
    };
    const size_t start = at;
    while (in_name(at) || (at > start && in_name(at + 1) && _text[at] == '/'))
        ++at;
    return at;
}

void Lexer::advance() {
    const size_t next = skip_blank(_text, _end);
    _line += std::count(_text.begin() + _start, _text.begin() + next, '\n');
    _start = next;
    _end = end_of_word(next);

    const std::string_view rest = _text.substr(next);
    if (rest.empty()) {
        _kind = Kind::end;
    } else if (_end > _start) {
        _kind = Kind::word;
    } else if (rest.size() > 1 && rest[0] == '$' && is_word_char(rest[1])) {
        _kind = Kind::variable;
        _end += std::find_if_not(rest.begin() + 1, rest.end(), is_word_char) - rest.begin();
    } else if (rest[0] == '#') {
        fail(unsupported("line directives") + " (a comment starts with //)");
    } else {
        _kind = Kind::symbol;
        _end = _start + 1;
        for (const std::string_view symbol : {"->", "=>", "::", "||", "..."})
            if (starts_with(rest, symbol))
                _end = _start + symbol.size();
    }
}

bool Lexer::accept(std::string_view token) {
    if (!at(token))
        return false;
    advance();
    return true;
}

void Lexer::expect(std::string_view token) {
    if (!accept(token))
        fail_expecting("'" + std::string(token) + "'");
}

std::string Lexer::take(Kind kind, const char* what) {
    if (_kind != kind)
        fail_expecting(what);
    std::string text(token());
    advance();
    return text;
}

std::string Lexer::take_configuration() {
    if (!at("("))
        fail_expecting("'('");
    int open = 0;
    for (size_t i = _start; i < _text.size(); i = skip_unit(_text, i)) {
        if (_text[i] == '(') {
            ++open;
        } else if (_text[i] == ')' && --open == 0) {
            std::string inside(_text.substr(_end, i - _end));
            _end = i + 1;
            advance();
            return inside;
        }
    }
    fail("expected ')' to close this '('");
}

bool Lexer::at_formals() const {
    const bool keyword =
        _kind == Kind::word && starts_with(_text.substr(skip_blank(_text, _end)), "$");
    return keyword || _kind == Kind::variable || at("|");
}

void Lexer::fail(const std::string& reason) const {
    throw ConfigError(place(), reason);
}

void Lexer::fail_expecting(const std::string& what) const {
    const std::string found = _kind == Kind::end ? "the end" : "'" + std::string(token()) + "'";
    fail("syntax error: expected " + what + ", found " + found);
}

} // namespace driver
