// Keeps a graph running while Click's thread loads the next one.
//
// Click reads, configures and initializes a new graph in one call, during which it serves no
// descriptor and no task. For that long a thread of ours serves those of our elements. It must not
// call Click's scheduler, so what the elements ask of that is noted, and passed on afterwards.
#pragma once

#include "elements/api/element.hh"

#include <map>
#include <set>

namespace surelink {

class Understudy {
  public:
    // Whether only our elements handle the graph's packets. Stock ones may call Click at any time.
    static bool can_serve(Router* router);

    // Returns what `load` does. The other thread calls `begin` first, and `end` last.
    static int serve(Router* router, const std::function<int()>& load,
                     const std::function<void()>& begin, const std::function<void()>& end);

    // The one whose thread this is, if any.
    static Understudy* here() { return here_; }

  private:
    friend class BaseElement;
    using Selected = std::pair<BaseElement*, int>;

    explicit Understudy(Router* router);
    void run();
    void hand_back();

    static inline thread_local Understudy* here_ = nullptr;

    std::vector<Selected> fixed_; // the clocks' descriptors, and the lanes'
    std::set<BaseElement*> readers_;
    std::set<Selected> changed_;
    std::map<Task*, BaseElement*> tasks_;
    Descriptor stop_;
};

} // namespace surelink
