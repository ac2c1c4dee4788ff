// Gives elements their ports, settles which are push and which pull, and connects them.
#pragma once

#include <click/element.hh>

#include "graph.hh"

#include <memory>

namespace driver {

class Wiring {
  public:
    Wiring(const Graph& graph, const std::vector<std::unique_ptr<Element>>& elements,
           ErrorHandler* errh)
        : _graph(graph), _elements(elements), _errh(errh) {}

    /// False, after reporting why, if the connections do not suit the elements.
    bool connect();

  private:
    enum Side { input, output };

    /// Ports that must all be push or all be pull form a set, whose root holds the decision.
    struct PortState {
        int parent;
        char mode; ///< 'h' for push, 'l' for pull, 'a' for undecided.
        int uses = 0;
    };

    void create_ports(int element, int inputs_used, int outputs_used);
    void check_all_used(int element);
    void join_agnostic_ports(int element);
    void attach(const Connection& connection);

    int id(Side side, Endpoint port) const { return _first_port[side][port.element] + port.port; }
    int root(int port);
    char mode(int port) { return _ports[root(port)].mode; }
    bool join(int a, int b);
    std::string describe(int element) const;
    std::string describe(Side side, Endpoint port);
    void fail(int element, const std::string& reason);

    const Graph& _graph;
    const std::vector<std::unique_ptr<Element>>& _elements;
    ErrorHandler* _errh;
    std::vector<int> _first_port[2];
    std::vector<PortState> _ports;
    bool _good = true;
};

} // namespace driver
