// A flat graph: what is left of a configuration once compounds and variables are expanded.
#pragma once

#include <click/config.h>

#include <map>
#include <string>
#include <tuple>
#include <vector>

namespace driver {

struct Endpoint {
    int element;
    int port;

    bool operator<(const Endpoint& other) const {
        return std::tie(element, port) < std::tie(other.element, other.port);
    }
};

struct Connection {
    Endpoint from;
    Endpoint to;
};

struct Graph {
    struct Node {
        std::string name;
        ElementFactory factory;
        std::string configuration;
        std::string place; ///< "file:line"
    };

    std::vector<Node> nodes;
    std::vector<Connection> connections; ///< No two alike.
};

/// Variables by name, without the `$`.
using Definitions = std::map<std::string, std::string, std::less<>>;

} // namespace driver
