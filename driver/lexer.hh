// Cuts one file of the Click language into tokens.
#pragma once

#include <string>
#include <string_view>

namespace driver {

class Lexer {
  public:
    enum class Kind { end, word, variable, symbol };

    Lexer(std::string_view text, std::string filename);

    // These describe the current token, which has not been consumed yet.
    Kind kind() const { return _kind; }
    std::string_view token() const { return _text.substr(_start, _end - _start); }
    bool at(std::string_view token) const { return this->token() == token; }
    std::string place() const { return _filename + ":" + std::to_string(_line); }
    const std::string& filename() const { return _filename; }

    bool accept(std::string_view token);
    void expect(std::string_view token);
    /// Consumes a token of the given kind; `what` names it if there is none.
    std::string take(Kind kind, const char* what);
    /// Consumes a parenthesized configuration string, and returns its inside.
    std::string take_configuration();
    /// Whether formal parameters, or the `|` that ends them, start here.
    bool at_formals() const;

    [[noreturn]] void fail(const std::string& reason) const;
    [[noreturn]] void fail_expecting(const std::string& what) const;

  private:
    void advance();
    size_t end_of_word(size_t at) const;

    std::string_view _text;
    std::string _filename;
    Kind _kind = Kind::end;
    size_t _start = 0;
    size_t _end = 0;
    long _line = 1;
};

} // namespace driver
