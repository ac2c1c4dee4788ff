#include <click/router.hh>

#include <click/routervisitor.hh>

#include "limits.hh"

#include <unordered_set>

using namespace driver;

void Router::attach(Element& element, int index, const String& name, const String& configuration) {
    element._router = this;
    element._index = index;
    element._name = name;
    element._configuration = configuration;
    if (index >= 0)
        _by_name[std::string(view(name))] = &element;
}

bool Router::set_stop_manager(StopManager manager) {
    if (_stop_manager)
        return false;
    _stop_manager = std::move(manager);
    return true;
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
