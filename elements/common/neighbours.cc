#include <click/config.h>

#include "elements/common/neighbours.hh"

#include <click/router.hh>

#include "elements/common/stack.hh"

#include <cstring>
#include <map>
#include <mutex>

namespace surelink {
namespace {

struct PassivePorts {
    using Ends = std::map<std::pair<const Element*, int>, std::vector<PortOf>>;
    Ends inputs, outputs;

    explicit PassivePorts(const Router* router) {
        for (int i = 0; i < router->nelements(); ++i) {
            Element* element = router->element(i);
            for (int port = 0; port < element->ninputs(); ++port)
                if (const Element::Port& far = element->input(port); element->input_is_pull(port))
                    outputs[{far.element(), far.port()}].push_back({element, port});
            for (int port = 0; port < element->noutputs() && !element->cast("Idle"); ++port)
                if (const Element::Port& far = element->output(port); element->output_is_push(port))
                    inputs[{far.element(), far.port()}].push_back({element, port});
        }
    }
};

std::mutex routers_mutex;
std::map<const Router*, PassivePorts> routers;

std::vector<PortOf> far_ends(PassivePorts::Ends PassivePorts::*side, Element* element, int port) {
    const std::lock_guard guard(routers_mutex);
    PassivePorts& ports = routers.try_emplace(element->router(), element->router()).first->second;
    return (ports.*side)[{element, port}];
}

} // namespace

void forget_neighbours(const Router* router) {
    const std::lock_guard guard(routers_mutex);
    routers.erase(router);
}

PortOf successor(Element* from, int output) {
    if (from->output_is_push(output))
        return {from->output(output).element(), from->output(output).port()};
    const std::vector<PortOf> pullers = far_ends(&PassivePorts::outputs, from, output);
    return pullers.empty() ? PortOf() : pullers[0];
}

std::vector<PortOf> feeders(Element* to, int input) {
    return far_ends(&PassivePorts::inputs, to, input);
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
