#include <click/config.h>

#include "elements/common/neighbours.hh"

#include <click/router.hh>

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

bool resizes(const Element* element) {
    for (const char* part : {"Encap", "Decap", "Strip", "Unstrip", "Truncate", "Fragmenter"})
        if (strstr(element->class_name(), part))
            return true;
    return false;
}

} // namespace surelink
