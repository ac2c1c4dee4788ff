#include <click/router.hh>

#include <click/routervisitor.hh>

#include "event_loop.hh"
#include "graph.hh"
#include "limits.hh"
#include "reporting.hh"
#include "stock_element.hh"
#include "version.hh"
#include "wiring.hh"

#include <algorithm>
#include <numeric>
#include <unordered_set>

using namespace driver;

namespace {

class RootElement : public StockElement {
    const char* class_name() const override { return "Router"; }
};

/// An element that fails must say why.
bool succeeded(int result, ErrorHandler& errh) {
    if (result < 0 && errh.nerrors() == 0)
        errh.error("unspecified error");
    return result >= 0;
}

} // namespace

Router::Router(const Graph& graph, const String& text, Router* predecessor)
    : _loop(std::make_unique<EventLoop>()), _root(std::make_unique<RootElement>()),
      _stages(graph.nodes.size(), Element::CLEANUP_BEFORE_CONFIGURE), _order(graph.nodes.size()),
      _predecessor(predecessor) {
    attach(*_root, -1, "", text);
    add_global_handlers();
    for (const Graph::Node& node : graph.nodes) {
        Element& element = *_elements.emplace_back(node.factory());
        attach(element, nelements() - 1, to_click(node.name), to_click(node.configuration));
        _by_name[node.name] = &element;
        _places.push_back(node.place);
    }
    std::iota(_order.begin(), _order.end(), 0);
    std::stable_sort(_order.begin(), _order.end(), [this](int a, int b) {
        return _elements[a]->configure_phase() < _elements[b]->configure_phase();
    });
}

Router::~Router() {
    for (auto index = _order.rbegin(); index != _order.rend(); ++index)
        _elements[*index]->cleanup(_stages[*index]);
    for (auto index = _order.rbegin(); index != _order.rend(); ++index)
        _elements[*index].reset();
}

void Router::attach(Element& element, int index, const String& name, const String& configuration) {
    element._router = this;
    element._index = index;
    element._name = name;
    element._configuration = configuration;
}

bool Router::initialize(const Graph& graph, ErrorHandler* errh) {
    _connected = Wiring(graph, _elements, errh).connect();
    if (_connected && configure_elements(errh) && initialize_elements(errh))
        return true;
    errh->error("Router could not be initialized!");
    return false;
}

bool Router::configure_elements(ErrorHandler* errh) {
    bool all_good = true;
    for (const int index : _order) { // on past a failure, to report every bad argument at once
        Vector<String> conf;
        cp_argvec(_elements[index]->_configuration, conf);
        ContextErrors errors(errh, context("configuring", index));
        const bool good = succeeded(_elements[index]->configure(conf, &errors), errors);
        _stages[index] = good ? Element::CLEANUP_CONFIGURED : Element::CLEANUP_CONFIGURE_FAILED;
        all_good = all_good && good;
    }
    return all_good;
}

bool Router::initialize_elements(ErrorHandler* errh) {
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

void Router::take_over(ErrorHandler* errh) {
    for (const int index : _order) {
        if (Element* old = _elements[index]->hotswap_element()) {
            ContextErrors errors(errh, context("hot-swapping state into", index));
            _elements[index]->take_state(old, &errors);
        }
    }
    _predecessor = nullptr;
}

std::string Router::context(const char* activity, int index) const {
    return _places[index] + ": While " + activity + " '" + _elements[index]->declaration().c_str() +
           "':";
}

bool Router::keep_running() {
    while (_stop_requests > 0) {
        if (!_stop_manager || !_stop_manager(std::exchange(_stop_requests, 0)))
            return false;
        _loop->note_event();
    }
    return true;
}

void Router::finish() {
    if (_stop_manager)
        _stop_manager(INT64_MAX);
}

bool Router::set_stop_manager(StopManager manager) {
    if (_stop_manager)
        return false;
    _stop_manager = std::move(manager);
    return true;
}

Element* Router::root_element() const {
    return _root.get();
}

Element* Router::find(const String& name, const Element* context) const {
    std::string_view scope = context ? view(context->_name) : "";
    do {
        const size_t slash = scope.rfind('/');
        scope = scope.substr(0, slash == std::string_view::npos ? 0 : slash);
        const std::string full =
            std::string(scope).append(scope.empty() ? "" : "/").append(view(name));
        if (const auto found = _by_name.find(full); found != _by_name.end())
            return found->second;
    } while (!scope.empty());
    return nullptr;
}

int Router::visit(Element* start, bool is_output, int port, RouterVisitor* visitor) const {
    if (!_connected || start->router() != this)
        return -1;

    // The cost follows the part of the graph that is walked, not the size of the whole.
    struct Exit {
        Element* element;
        int port;
        int distance;
    };
    std::vector<Exit> exits;
    std::unordered_set<int> left;
    std::unordered_set<int> entered;
    const auto key = [](int index, int number) { return index * limits::ports + number; };
    const auto leave = [&](Element* element, int number, int distance) {
        if (left.insert(key(element->eindex(), number)).second)
            exits.push_back({element, number, distance});
    };

    for (int number = 0; number < start->nports(is_output); ++number)
        if (port < 0 || number == port)
            leave(start, number, 1);
    for (size_t next = 0; next < exits.size(); ++next) {
        const Exit from = exits[next];
        for (const auto& [index, number] : from.element->_peers[is_output][from.port]) {
            Element* reached = element(index);
            if (entered.insert(key(index, number)).second &&
                visitor->visit(reached, !is_output, number, from.element, from.port, from.distance))
                for (const int onward : reached->ports_across(!is_output, number))
                    leave(reached, onward, from.distance + 1);
        }
    }
    return 0;
}

void* Router::attachment(const String& name) const {
    const auto found = _attachments.find(name);
    return found == _attachments.end() ? nullptr : found->second;
}

const Handler* Router::handler(const Element* element, const String& name) {
    for (const Handler& handler : element->_handlers)
        if (handler.name() == name)
            return &handler;
    return nullptr;
}

void Router::add_element_handlers(Element& element) {
    const auto add = [&element](const char* name, ReadHandlerCallback read) {
        element.add_read_handler(name, read, 0, Handler::f_calm);
    };
    add("name", [](Element* self, void*) { return self->name(); });
    add("class", [](Element* self, void*) { return String(self->class_name()); });
    add("config", [](Element* self, void*) { return self->configuration(); });
    add("handlers", list_handlers);
}

void Router::add_global_handlers() {
    _root->on_read("version", [] { return click_version; });
    _root->on_read("config", [this] { return _root->configuration(); });
    _root->add_read_handler("handlers", list_handlers);
    _root->on_read("list", [this] {
        String list = String(nelements()) + "\n";
        for (const auto& element : _elements)
            list += element->name() + "\n";
        return list;
    });
    _root->on_write("stop", [this](const String& data, ErrorHandler*) {
        unsigned count = 1;
        IntArg::parse(cp_uncomment(data), count);
        _stop_requests += count;
        return 0;
    });
}

String Router::list_handlers(Element* element, void*) {
    static constexpr std::pair<uint32_t, const char*> marks[] = {
        {Handler::f_raw, "%"},      {Handler::f_calm, "."},   {Handler::f_expensive, "$"},
        {Handler::f_uncommon, "U"}, {Handler::f_button, "b"}, {Handler::f_checkbox, "c"},
    };
    String list;
    for (const Handler& handler : element->_handlers) {
        list += handler.name() + "\t" + (handler.readable() ? "r" : "") +
                (handler.writable() ? "w" : "");
        for (const auto& [flag, mark] : marks)
            list += handler.flags() & flag ? mark : "";
        list += "\n";
    }
    return list;
}
