// The far ends of an element's passive ports, which Click does not record. Each call looks through
// the whole graph, so these are for initialize() only.
#pragma once

#include <click/element.hh>

#include <vector>

namespace surelink {

struct PortOf {
    Element* element = nullptr;
    int port = 0;
};

// The input that packets from this output reach next, whether they are pushed or pulled.
PortOf successor(Element* from, int output);

// The outputs that push to this input, apart from Idle's.
std::vector<PortOf> feeders(Element* to, int input);

// Whether it is one of the stock elements that add or remove bytes.
bool resizes(const Element* element);

} // namespace surelink
