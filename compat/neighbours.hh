// The searches of a graph, as released. PathStack takes their place.
#pragma once

#include "compat/stack.hh"

namespace surelink {

inline void forget_neighbours(const Router*) {}

inline Element* find_sampler(Element* from, int port) {
    for (int hop = 0; hop < kMaxHops && port < from->noutputs(); ++hop, port = 0) {
        const auto [next, input] = successor(from, port);
        if (!next || cast_to<SaHolder>(next) || next->cast("ConsistentHashSplit"))
            break;
        if (cast_to<PathSensor>(next))
            return input == 0 ? next : nullptr;
        from = next;
    }
    return nullptr;
}

inline std::vector<RateListener*> find_listeners(Element* from) {
    std::vector<RateListener*> found;
    std::vector<Element*> reached{from};
    for (size_t i = 0; i < reached.size(); ++i)
        for (int port = 0; port < reached[i]->ninputs(); ++port) {
            const Element::Port& input = reached[i]->input(port);
            Element* next = reached[i]->input_is_pull(port) ? input.element() : nullptr;
            if (!next || std::count(reached.begin(), reached.end(), next))
                continue;
            if (Fanout* fanout = cast_to<Fanout>(next)) {
                found.push_back(fanout->listener_for(input.port()));
                continue;
            }
            reached.push_back(next);
            if (RateListener* listener = cast_to<RateListener>(next))
                found.push_back(listener);
        }
    return found;
}

inline bool resizes(const Element* element) {
    for (const char* part : {"Encap", "Decap", "Strip", "Unstrip", "Truncate", "Fragmenter"})
        if (strstr(element->class_name(), part))
            return true;
    return false;
}

inline Element* first_resizer(Element* from, int hops) {
    for (int hop = 0; hop < hops; ++hop)
        if (resizes(from = from->output(0).element()))
            return from;
    return nullptr;
}

inline int check_way_back(Element* upper, Element* lower, ErrorHandler* errh) {
    PortOf at{lower, 1};
    for (int hop = 0;
         hop < kMaxHops && at.port < at.element->noutputs() && at.element->output_is_push(at.port);
         ++hop, at.port = 0) {
        at = successor(at.element, at.port);
        if (at.element == upper && at.port == 1)
            break;
        for (const char* layer : {"StealthSampler", "CongestionFeedback", "TFCUnpad"})
            if (at.element->cast(layer))
                return errh->error("the way in must mirror the way out: connect output 1 of %s to "
                                   "input 1 of this element, not to %s",
                                   lower->name().c_str(), at.element->name().c_str());
    }
    return 0;
}

} // namespace surelink
