// The far ends of an element's passive ports, as released. These are for initialize() only.
#pragma once

#include <click/router.hh>
#include <click/routervisitor.hh>

#include <vector>

namespace surelink {

constexpr int kMaxHops = 64; // a graph may have loops

struct PortOf {
    Element* element = nullptr;
    int port = 0;
};

namespace compat {

struct FarEnds : RouterVisitor {
    bool visit(Element* element, bool is_output, int port, Element*, int, int) override {
        if (!is_output || (element->output_is_push(port) && !element->cast("Idle")))
            found.push_back({element, port});
        return false;
    }
    std::vector<PortOf> found;
};

} // namespace compat

// The input that packets from this output reach next, whether they are pushed or pulled.
inline PortOf successor(Element* from, int output) {
    compat::FarEnds ends;
    from->router()->visit_downstream(from, output, &ends);
    return ends.found.empty() ? PortOf() : ends.found[0];
}

// The outputs that push to this input, apart from Idle's.
inline std::vector<PortOf> feeders(Element* to, int input) {
    compat::FarEnds ends;
    to->router()->visit_upstream(to, input, &ends);
    return ends.found;
}

} // namespace surelink
