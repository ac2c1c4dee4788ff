#include "wiring.hh"

#include "limits.hh"
#include "port_codes.hh"

#include <algorithm>

namespace driver {

bool Wiring::connect() {
    const int count = static_cast<int>(_elements.size());
    std::vector<int> inputs_used(count);
    std::vector<int> outputs_used(count);
    for (const auto& [from, to] : _graph.connections) {
        outputs_used[from.element] = std::max(outputs_used[from.element], from.port + 1);
        inputs_used[to.element] = std::max(inputs_used[to.element], to.port + 1);
    }
    for (int i = 0; i < count && _ports.size() <= 2 * limits::connections; ++i)
        create_ports(i, inputs_used[i], outputs_used[i]);
    if (_ports.size() > 2 * limits::connections)
        fail(0, "too many ports");
    if (!_good)
        return false;

    for (const auto& [from, to] : _graph.connections) {
        ++_ports[id(output, from)].uses;
        ++_ports[id(input, to)].uses;
    }
    for (int i = 0; i < count; ++i)
        check_all_used(i);
    if (!_good)
        return false;

    for (int i = 0; i < count; ++i)
        join_agnostic_ports(i);
    for (const auto& [from, to] : _graph.connections)
        if (!join(id(output, from), id(input, to)))
            fail(from.element, describe(output, from) + " connected to " + describe(input, to));
    for (const Connection& connection : _graph.connections)
        if (_good)
            attach(connection);
    for (const auto& element : _elements)
        for (auto& side : element->_peers)
            for (auto& peers : side)
                std::sort(peers.begin(), peers.end());
    return _good;
}

void Wiring::create_ports(int index, int inputs_used, int outputs_used) {
    Element& element = *_elements[index];
    const auto [inputs, outputs] = allowed_ports(element.port_count(), inputs_used, outputs_used);
    if (inputs_used > inputs)
        fail(index, describe(index) + " has no input " + std::to_string(inputs_used - 1));
    if (outputs_used > outputs)
        fail(index, describe(index) + " has no output " + std::to_string(outputs_used - 1));

    element._inputs.resize(inputs);
    element._outputs.resize(outputs);
    element._peers[input].resize(inputs);
    element._peers[output].resize(outputs);
    for (const Side side : {input, output}) {
        _first_port[side].push_back(static_cast<int>(_ports.size()));
        for (int port = 0; port < (side == input ? inputs : outputs); ++port)
            _ports.push_back({static_cast<int>(_ports.size()),
                              port_processing(element.processing(), side == output, port)});
    }
}

void Wiring::check_all_used(int index) {
    const Element& element = *_elements[index];
    for (const Side side : {input, output}) {
        for (int port = 0; port < (side == input ? element.ninputs() : element.noutputs());
             ++port) {
            if (_ports[id(side, {index, port})].uses == 0) {
                fail(index, describe(index) + (side == input ? " input " : " output ") +
                                std::to_string(port) + " unused");
                break;
            }
        }
    }
}

void Wiring::join_agnostic_ports(int index) {
    const Element& element = *_elements[index];
    std::vector<std::pair<int, PortFlow>> outputs;
    for (int port = 0; port < element.noutputs(); ++port)
        if (port_processing(element.processing(), true, port) == 'a')
            outputs.emplace_back(id(output, {index, port}),
                                 PortFlow(element.flow_code(), true, port));

    for (int port = 0; port < element.ninputs(); ++port) {
        if (port_processing(element.processing(), false, port) != 'a')
            continue;
        const PortFlow flow(element.flow_code(), false, port);
        for (const auto& [other, other_flow] : outputs)
            if (flow.meets(other_flow))
                join(id(input, {index, port}), other);
    }
}

void Wiring::attach(const Connection& connection) {
    const auto& [from, to] = connection;
    _elements[from.element]->_peers[output][from.port].emplace_back(to.element, to.port);
    _elements[to.element]->_peers[input][to.port].emplace_back(from.element, from.port);

    const bool pull = mode(id(output, from)) == 'l'; // what nothing has decided is push
    const Side side = pull ? input : output;
    const Endpoint& active = pull ? to : from;
    const Endpoint& passive = pull ? from : to;
    if (_ports[id(side, active)].uses > 1)
        return fail(active.element, "illegal reuse of " + describe(side, active));

    Element& element = *_elements[active.element];
    Element::Port& port = (pull ? element._inputs : element._outputs)[active.port];
    port._element = _elements[passive.element].get();
    port._port = passive.port;
}

int Wiring::root(int port) {
    while (_ports[port].parent != port) {
        _ports[port].parent = _ports[_ports[port].parent].parent;
        port = _ports[port].parent;
    }
    return port;
}

bool Wiring::join(int a, int b) {
    if (mode(a) == 'a')
        std::swap(a, b);
    if (mode(b) != 'a' && mode(b) != mode(a))
        return false;
    const int decided = root(a);
    _ports[root(b)].parent = decided;
    return true;
}

std::string Wiring::describe(int element) const {
    return std::string("'") + _elements[element]->declaration().c_str() + "'";
}

std::string Wiring::describe(Side side, Endpoint port) {
    return describe(port.element) + (mode(id(side, port)) == 'l' ? " pull" : " push") +
           (side == input ? " input " : " output ") + std::to_string(port.port);
}

void Wiring::fail(int element, const std::string& reason) {
    _errh->error("%s: %s", _graph.nodes[element].place.c_str(), reason.c_str());
    _good = false;
}

} // namespace driver
