#include <click/config.h>

#include "elements/common/neighbours.hh"

#include <click/router.hh>

#include "elements/common/stack.hh"

#include <cstring>

namespace surelink {

PortOf successor(Element* from, int output) {
    if (from->output_is_push(output))
        return {from->output(output).element(), from->output(output).port()};
    for (int i = 0; i < from->router()->nelements(); ++i) {
        Element* other = from->router()->element(i);
        for (int input = 0; input < other->ninputs(); ++input)
            if (other->input_is_pull(input) && other->input(input).element() == from &&
                other->input(input).port() == output)
                return {other, input};
    }
    return {};
}

std::vector<PortOf> feeders(Element* to, int input) {
    std::vector<PortOf> found;
    for (int i = 0; i < to->router()->nelements(); ++i) {
        Element* other = to->router()->element(i);
        for (int output = 0; output < other->noutputs(); ++output)
            if (other->output_is_push(output) && other->output(output).element() == to &&
                other->output(output).port() == input && !other->cast("Idle"))
                found.push_back({other, output});
    }
    return found;
}

Element* find_sampler(Element* from, int port) {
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

std::vector<RateListener*> find_listeners(Element* from) {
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

bool resizes(const Element* element) {
    for (const char* part : {"Encap", "Decap", "Strip", "Unstrip", "Truncate", "Fragmenter"})
        if (strstr(element->class_name(), part))
            return true;
    return false;
}

Element* first_resizer(Element* from, int hops) {
    for (int hop = 0; hop < hops; ++hop)
        if (resizes(from = from->output(0).element()))
            return from;
    return nullptr;
}

int check_way_back(Element* upper, Element* lower, ErrorHandler* errh) {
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
