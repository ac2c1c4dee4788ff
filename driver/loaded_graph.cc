#include "loaded_graph.hh"

#include "reporting.hh"
#include "version.hh"
#include "wiring.hh"

#include <algorithm>
#include <numeric>

namespace driver {
namespace {

/// An element that fails must say why.
bool succeeded(int result, ErrorHandler& errh) {
    if (result < 0 && errh.nerrors() == 0)
        errh.error("unspecified error");
    return result >= 0;
}

} // namespace

LoadedGraph::LoadedGraph(const Graph& graph, const String& text, Router* predecessor)
    : Router(predecessor), _stages(graph.nodes.size(), Element::CLEANUP_BEFORE_CONFIGURE),
      _order(graph.nodes.size()) {
    _loop = &_event_loop;
    _root = &_globals;
    attach(_globals, -1, "", text);
    add_global_handlers();
    for (const Graph::Node& node : graph.nodes) {
        Element& element = *_elements.emplace_back(node.factory());
        attach(element, nelements() - 1, to_click(node.name), to_click(node.configuration));
        _places.push_back(node.place);
    }
    std::iota(_order.begin(), _order.end(), 0);
    std::stable_sort(_order.begin(), _order.end(), [this](int a, int b) {
        return _elements[a]->configure_phase() < _elements[b]->configure_phase();
    });
}

LoadedGraph::~LoadedGraph() {
    for (auto index = _order.rbegin(); index != _order.rend(); ++index)
        _elements[*index]->cleanup(_stages[*index]);
    for (auto index = _order.rbegin(); index != _order.rend(); ++index)
        _elements[*index].reset();
}

bool LoadedGraph::initialize(const Graph& graph, ErrorHandler* errh) {
    _connected = Wiring(graph, _elements, errh).connect();
    if (_connected && configure_elements(errh) && initialize_elements(errh))
        return true;
    errh->error("Router could not be initialized!");
    return false;
}

bool LoadedGraph::configure_elements(ErrorHandler* errh) {
    bool all_good = true;
    for (const int index : _order) { // on past a failure, to report every bad argument at once
        Vector<String> conf;
        cp_argvec(_elements[index]->configuration(), conf);
        ContextErrors errors(errh, context("configuring", index));
        const bool good = succeeded(_elements[index]->configure(conf, &errors), errors);
        _stages[index] = good ? Element::CLEANUP_CONFIGURED : Element::CLEANUP_CONFIGURE_FAILED;
        all_good = all_good && good;
    }
    return all_good;
}

bool LoadedGraph::initialize_elements(ErrorHandler* errh) {
    for (const auto& element : _elements) {
        add_element_handlers(*element);
        element->add_handlers();
    }
    for (const int index : _order) {
        ContextErrors errors(errh, context("initializing", index));
        const bool good = succeeded(_elements[index]->initialize(&errors), errors);
        _stages[index] = good ? Element::CLEANUP_INITIALIZED : Element::CLEANUP_INITIALIZE_FAILED;
        if (!good)
            return false;
    }
    std::fill(_stages.begin(), _stages.end(), Element::CLEANUP_ROUTER_INITIALIZED);
    return true;
}

void LoadedGraph::take_over(ErrorHandler* errh) {
    for (const int index : _order) {
        if (Element* old = _elements[index]->hotswap_element()) {
            ContextErrors errors(errh, context("hot-swapping state into", index));
            _elements[index]->take_state(old, &errors);
        }
    }
    _predecessor = nullptr;
}

std::string LoadedGraph::context(const char* activity, int index) const {
    return _places[index] + ": While " + activity + " '" + _elements[index]->declaration().c_str() +
           "':";
}

bool LoadedGraph::keep_running() {
    while (_stop_requests > 0)
        if (!_stop_manager || !_stop_manager(std::exchange(_stop_requests, 0)))
            return false;
    return true;
}

void LoadedGraph::finish() {
    if (_stop_manager)
        _stop_manager(INT64_MAX);
}

void LoadedGraph::add_element_handlers(Element& element) {
    const auto add = [&element](const char* name, ReadHandlerCallback read) {
        element.add_read_handler(name, read, 0, Handler::f_calm);
    };
    add("name", [](Element* self, void*) { return self->name(); });
    add("class", [](Element* self, void*) { return String(self->class_name()); });
    add("config", [](Element* self, void*) { return self->configuration(); });
    add("handlers", list_handlers);
}

void LoadedGraph::add_global_handlers() {
    _globals.on_read("version", [] { return click_version; });
    _globals.on_read("config", [this] { return _globals.configuration(); });
    _globals.add_read_handler("handlers", list_handlers);
    _globals.on_read("list", [this] {
        String list = String(nelements()) + "\n";
        for (const auto& element : _elements)
            list += element->name() + "\n";
        return list;
    });
    _globals.on_write("stop", [this](const String& data, ErrorHandler*) {
        unsigned count = 1;
        IntArg::parse(cp_uncomment(data), count);
        _stop_requests += count;
        return 0;
    });
}

String LoadedGraph::list_handlers(Element* element, void*) {
    static constexpr std::pair<uint32_t, const char*> marks[] = {
        {Handler::f_raw, "%"},      {Handler::f_calm, "."},   {Handler::f_expensive, "$"},
        {Handler::f_uncommon, "U"}, {Handler::f_button, "b"}, {Handler::f_checkbox, "c"},
    };
    String list;
    for (const Handler& handler : handlers_of(*element)) {
        list += handler.name() + "\t" + (handler.readable() ? "r" : "") +
                (handler.writable() ? "w" : "");
        for (const auto& [flag, mark] : marks)
            list += handler.flags() & flag ? mark : "";
        list += "\n";
    }
    return list;
}

} // namespace driver
