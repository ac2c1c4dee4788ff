// The command line.
#pragma once

#include <click/timestamp.hh>

#include "graph.hh"

#include <optional>

namespace driver {

struct Options {
    std::optional<std::string> file;
    std::optional<std::string> expression;
    Definitions definitions;
    std::vector<std::string> handlers;
    std::vector<std::string> unix_sockets;
    std::optional<Timestamp> simulated_start;
    bool quit = false;
    bool allow_reconfigure = false;
    bool help = false;
    bool version = false;
};

extern const char* const usage;

/// Throws std::invalid_argument.
Options parse_options(int argc, char** argv);

} // namespace driver
