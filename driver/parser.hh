// Reads Click's language.
#pragma once

#include "syntax.hh"

namespace driver {

/// Throws ConfigError.
Syntax parse(const std::string& text, const std::string& filename);

} // namespace driver
