// The far ends of an element's passive ports, which Click does not record. These are for
// initialize() only.
#pragma once

#include <click/element.hh>
#include <click/error.hh>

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

// Drops the index that those two have made of a router.
void forget_neighbours(const Router* router);

// The sampler of the path that starts there. One beyond the SurelinkESP would be another path's.
Element* find_sampler(Element* from, int port);

// The queues that `from` pulls from, or what stands for them.
struct RateListener;
std::vector<RateListener*> find_listeners(Element* from);

// Whether it is one of the stock elements that add or remove bytes.
bool resizes(const Element* element);

// The first such among the `hops` elements that follow output 0; or null.
Element* first_resizer(Element* from, int hops);

// `upper` pushes to `lower` on the way out, so on the way in, `lower` must not lead to another layer.
int check_way_back(Element* upper, Element* lower, ErrorHandler* errh);

} // namespace surelink
