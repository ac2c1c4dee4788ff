// Turns the text of a configuration into a flat graph.
#pragma once

#include "graph.hh"

namespace driver {

/// Throws ConfigError. `overrides` take the place of the file's own global definitions.
Graph read_graph(const std::string& text, const std::string& filename,
                 const Definitions& overrides);

} // namespace driver
