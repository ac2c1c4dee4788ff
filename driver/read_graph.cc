// Expands compounds until only primitive elements are left.
#include "read_graph.hh"

#include "limits.hh"
#include "parser.hh"
#include "reporting.hh"
#include "text.hh"
#include "variables.hh"

#include <algorithm>
#include <set>

namespace driver {
namespace {

/// Gives each formal its argument, or says in `problem` why that cannot be done.
Definitions bind_arguments(const Formals& formals, const std::vector<std::string>& arguments,
                           std::string& problem) {
    Definitions values;
    std::string rest;
    const char* separator = "";
    for (size_t i = 0; i < arguments.size(); ++i) {
        const auto [word, value] = split_word(arguments[i]);
        const auto keyword = formals.keywords.find(word);
        if (i < formals.positional.size())
            values[formals.positional[i]] = arguments[i];
        else if (keyword != formals.keywords.end())
            values[keyword->second] = value;
        else if (formals.rest)
            rest.append(std::exchange(separator, ", ")).append(arguments[i]);
        else if (!value.empty() && std::all_of(word.begin(), word.end(), is_word_char))
            problem = std::string(word) + ": unknown argument";
        else
            problem = "too many arguments";
    }
    for (const auto& [keyword, variable] : formals.keywords)
        if (!values.count(variable))
            problem = "missing " + keyword + " argument";
    if (arguments.size() < formals.positional.size())
        problem = "too few arguments";
    if (formals.rest)
        values[*formals.rest] = rest;
    return values;
}

/// The ports of one element that its own scope connects.
struct UsedPorts {
    std::set<int> inputs;
    std::set<int> outputs;
};

std::string port_problem(const std::set<int>& used, int count, const std::string& side) {
    for (int port = 0; port < count; ++port)
        if (!used.count(port))
            return side + " " + std::to_string(port) + " unused";
    if (!used.empty() && *used.rbegin() >= count)
        return "has no " + side + " " + std::to_string(*used.rbegin());
    return "";
}

/// Picks the first overloading that fits the arguments and the ports.
std::pair<const Body*, Definitions> choose_body(const Declaration& declaration,
                                                const std::string& name,
                                                const std::string& configuration,
                                                const UsedPorts& used) {
    const std::vector<std::string> arguments = split_arguments(configuration);
    std::string problems;
    for (const Body* body : declaration.type->bodies) {
        std::string problem;
        Definitions values = bind_arguments(body->formals, arguments, problem);
        if (problem.empty())
            problem = port_problem(used.inputs, body->ninputs, "input");
        if (problem.empty())
            problem = port_problem(used.outputs, body->noutputs, "output");
        if (problem.empty())
            return {body, std::move(values)};
        problems.append(problems.empty() ? "" : "; or ").append(problem);
    }
    throw ConfigError(declaration.place, "no match for '" + name + "': " + problems);
}

class Flattener {
  public:
    Graph flatten(const Body& file, const Definitions& overrides, const std::string& filename) {
        expand(file, Variables(file, nullptr, overrides, _text, filename), "", {}, 0);
        // Follow each primitive output through any junctions to the primitive inputs behind them.
        for (const auto& [from, targets] : _edges) {
            if (from.element < 0)
                continue;
            std::set<Endpoint> seen;
            for (std::vector<Endpoint> open = targets; !open.empty();) {
                const Endpoint to = open.back();
                open.pop_back();
                if (!seen.insert(to).second)
                    continue;
                if (to.element >= 0) {
                    _graph.connections.push_back({from, to});
                } else if (const auto next = _edges.find(to); next != _edges.end()) {
                    charge_connections(next->second.size(), filename);
                    open.insert(open.end(), next->second.begin(), next->second.end());
                }
            }
        }
        return std::move(_graph);
    }

  private:
    /// Where an element's inputs and outputs are. For a primitive both are its index in the graph.
    /// A compound has two junctions, with negative numbers, whose ports pass straight through.
    struct Sides {
        int inputs = 0;
        int outputs = 0;
    };

    void expand(const Body& body, const Variables& variables, const std::string& prefix, Sides self,
                int depth) {
        // Click lists a scope's own primitives before the contents of its compounds.
        std::vector<Sides> sides;
        sides.reserve(body.declarations.size());
        for (const Declaration& declaration : body.declarations)
            sides.push_back(add(declaration, prefix + declaration.name, variables));

        std::vector<UsedPorts> used(sides.size());
        for (const auto& [from, to] : body.connections) {
            const int source =
                from.element == Body::input ? self.inputs : sides[from.element].outputs;
            const int target = to.element == Body::output ? self.outputs : sides[to.element].inputs;
            _edges[{source, from.port}].push_back({target, to.port});
            if (from.element >= 0)
                used[from.element].outputs.insert(from.port);
            if (to.element >= 0)
                used[to.element].inputs.insert(to.port);
        }

        for (size_t i = 0; i < sides.size(); ++i) {
            const Declaration& declaration = body.declarations[i];
            if (declaration.type->factory)
                continue;
            if (depth >= limits::nesting)
                throw ConfigError(declaration.place, "compounds are nested too deeply");
            const std::string name = prefix + declaration.name;
            auto [inner, arguments] = choose_body(
                declaration, name, variables.expand(declaration.configuration, declaration.place),
                used[i]);
            charge_connections(inner->connections.size(), declaration.place);
            const Variables inside(*inner, variables.around(*inner), std::move(arguments), _text,
                                   declaration.place);
            expand(*inner, inside, name + "/", sides[i], depth + 1);
        }
    }

    Sides add(const Declaration& declaration, const std::string& name, const Variables& variables) {
        if (_names.size() >= limits::elements)
            throw ConfigError(declaration.place, "too many elements");
        if (!_names.insert(name).second)
            throw ConfigError(declaration.place, "redeclaration of element '" + name + "'");
        _text.charge(name.size(), declaration.place);
        if (!declaration.type->factory) {
            _last_junction -= 2;
            return {_last_junction + 1, _last_junction};
        }
        const int index = static_cast<int>(_graph.nodes.size());
        _graph.nodes.push_back({name, declaration.type->factory,
                                variables.expand(declaration.configuration, declaration.place),
                                declaration.place});
        return {index, index};
    }

    void charge_connections(size_t count, const std::string& place) {
        if ((_connections += count) > limits::connections)
            throw ConfigError(place, "too many connections");
    }

    Graph _graph;
    std::map<Endpoint, std::vector<Endpoint>> _edges;
    std::set<std::string> _names;
    int _last_junction = 0;
    TextBudget _text;
    size_t _connections = 0;
};

} // namespace

Graph read_graph(const std::string& text, const std::string& filename,
                 const Definitions& overrides) {
    const Syntax syntax = parse(text, filename);
    return Flattener().flatten(syntax.bodies.front(), overrides, filename);
}

} // namespace driver
