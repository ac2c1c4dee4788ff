// How a path's elements looked for each other, as released. PathStack takes its place.
#pragma once

#include "compat/stack_foreign.hh"

namespace surelink {

// Schedulers and key holders introduce themselves to their neighbours before those initialize.
constexpr int kIntroductionPhase = Element::CONFIGURE_PHASE_DEFAULT - 1;

template <class Interface>
Interface* cast_to(Element* element) {
    auto* found = static_cast<Interface*>(element->cast(Interface::kName));
    if constexpr (std::is_base_of_v<Interface, compat::OwnLayer>)
        return found ? found : compat::OwnLayer::of<Interface>(element);
    return found;
}

// Every such element that `from` pulls from, directly or not.
template <class Interface>
std::vector<Interface*> find_upstream(Element* from) {
    std::vector<Interface*> found;
    std::vector<Element*> reached{from};
    for (size_t i = 0; i < reached.size(); ++i)
        for (int port = 0; port < reached[i]->ninputs(); ++port) {
            Element* next =
                reached[i]->input_is_pull(port) ? reached[i]->input(port).element() : nullptr;
            if (!next || std::count(reached.begin(), reached.end(), next))
                continue;
            reached.push_back(next);
            if (Interface* interface = cast_to<Interface>(next))
                found.push_back(interface);
        }
    return found;
}

template <class Interface>
struct Downstream {
    Interface* element = nullptr;
    int input = 0; // at which the packets reach it
    int hops = 0;
    Element* itself = nullptr;
};

// The first such element that `from` pushes to from output `port`, directly or not.
template <class Interface>
Downstream<Interface> find_downstream(Element* from, int port) {
    for (int hop = 0; hop < kMaxHops && port < from->noutputs() && from->output_is_push(port);
         ++hop) {
        const int input = from->output(port).port();
        from = from->output(port).element();
        port = 0;
        if (Interface* interface = cast_to<Interface>(from))
            return {interface, input, hop, from};
    }
    return {};
}

} // namespace surelink
