// A parsed configuration, with names resolved but compounds and variables not yet expanded.
#pragma once

#include "graph.hh"

#include <deque>
#include <optional>

namespace driver {

struct Body;

/// A primitive class has a factory; a compound has one body for each overloading.
struct ElementClass {
    ElementFactory factory = nullptr;
    std::vector<const Body*> bodies;
};

struct Declaration {
    std::string name;
    const ElementClass* type;
    std::string configuration;
    std::string place;
};

struct Formals {
    std::vector<std::string> positional;
    std::map<std::string, std::string, std::less<>> keywords; ///< From keyword to variable.
    std::optional<std::string> rest;
};

/// The statements of the file, or of one compound.
struct Body {
    /// In a connection, these stand for the pseudoelements.
    static constexpr int input = -1;
    static constexpr int output = -2;

    const Body* outer = nullptr;
    Formals formals;
    std::vector<std::pair<std::string, std::string>> definitions; ///< In the order written.
    std::vector<Declaration> declarations;
    std::vector<Connection> connections;
    int ninputs = 0;
    int noutputs = 0;
};

/// Owns what the pointers above point to. The first body is the file's.
struct Syntax {
    std::deque<Body> bodies;
    std::deque<ElementClass> classes;
};

} // namespace driver
