#include <click/config.h>

#include "elements/runtime/lane_plan.hh"

#include <click/glue.hh>
#include <click/router.hh>

#include "elements/runtime/caller.hh"

#include <algorithm>
#include <numeric>

namespace surelink {
namespace {

class Groups {
  public:
    explicit Groups(int elements) : parents_(elements) {
        std::iota(parents_.begin(), parents_.end(), 0);
    }

    int of(const Element* element) {
        int at = element->eindex();
        while (parents_[at] != at)
            at = parents_[at] = parents_[parents_[at]];
        return at;
    }
    void join(const Element* a, const Element* b) {
        const int group = of(b);
        parents_[of(a)] = group;
    }

  private:
    std::vector<int> parents_;
};

void join_neighbours(Groups& groups, Element* element) {
    for (int port = 0; port < element->ninputs(); ++port)
        if (element->input_is_pull(port))
            groups.join(element, element->input(port).element());
    for (int port = 0; port < element->noutputs() && !element->cast(kLaneBoundary); ++port)
        if (element->output_is_push(port) && !element->output(port).element()->cast(kLaneBoundary))
            groups.join(element, element->output(port).element());
}

} // namespace

std::vector<int> plan_lanes(Router* router) {
    const int count = router->nelements();
    Groups groups(count);
    for (int i = 0; i < count; ++i) {
        if (const auto* caller = dynamic_cast<Caller*>(router->element(i)))
            for (const Element* callee : caller->callees())
                groups.join(router->element(i), callee);
        else if (router->element(i)->cast(kCallsAfar))
            return std::vector<int>(count);
        join_neighbours(groups, router->element(i));
    }
    std::vector<int> highest(count), threads(count);
    for (int i = 0; i < count; ++i) {
        Element* element = router->element(i);
        const int home = router->home_thread_id(element);
        if (dynamic_cast<LaneMember*>(element) && home < int(click_max_cpu_ids()))
            highest[groups.of(element)] = std::max(highest[groups.of(element)], home);
    }
    for (int i = 0; i < count; ++i)
        threads[i] = highest[groups.of(router->element(i))];
    return threads;
}

} // namespace surelink
