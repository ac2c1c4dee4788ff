// The variables of one use of a compound, or of the file, and their expansion in text.
#pragma once

#include "syntax.hh"

#include <string_view>

namespace driver {

class Variables {
  public:
    /// `outer` belongs to the body in whose text `body` stands. `given` holds the arguments, or
    /// the command line's values; they hide the body's definitions. Throws ConfigError.
    Variables(const Body& body, const Variables* outer, Definitions given,
              const std::string& place);

    /// The variables that `body` sees from its own text: these, or some further out.
    const Variables* around(const Body& body) const;

    /// Replaces $name, ${name}, $(name) and ${name-default}, except in comments and single quotes.
    /// A reference to an unknown variable stays as it is. Throws ConfigError.
    std::string expand(std::string_view text, const std::string& place, int depth = 0) const;

    /// The size of the body's definitions, before and after expansion.
    size_t bytes() const { return _bytes; }

  private:
    const std::string* find(std::string_view name) const;

    const Body& _body;
    const Variables* _outer;
    Definitions _values;
    size_t _bytes = 0;
};

} // namespace driver
