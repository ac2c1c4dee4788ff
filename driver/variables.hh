// The variables of one use of a compound, or of the file, and their expansion in text.
#pragma once

#include "syntax.hh"

#include <string_view>

namespace driver {

/// Counts the text that expansion reads and writes, so that no file can demand endless work.
class TextBudget {
  public:
    /// Throws ConfigError.
    void charge(size_t bytes, const std::string& place);

  private:
    size_t _spent = 0;
};

class Variables {
  public:
    /// `outer` belongs to the body in whose text `body` stands. `given` holds the arguments, or
    /// the command line's values; they hide the body's definitions. Throws ConfigError.
    Variables(const Body& body, const Variables* outer, Definitions given, TextBudget& budget,
              const std::string& place);

    /// The variables that `body` sees from its own text: these, or some further out.
    const Variables* around(const Body& body) const;

    /// Replaces $name, ${name}, $(name) and ${name-default}, except in comments and single quotes.
    /// Values are expanded in turn. An unknown variable stays as it is. Throws ConfigError.
    std::string expand(std::string_view text, const std::string& place, int depth = 0) const;

  private:
    const std::string* find(std::string_view name) const;

    const Body& _body;
    const Variables* _outer;
    Definitions _values;
    TextBudget& _budget;
};

} // namespace driver
