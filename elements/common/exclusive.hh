// Under `click -j`, one thread at a time is inside our elements, whichever of them it is in.
//
// The elements of a path call each other directly and share a clock and a sender, so a lock for each
// would protect little. With a single thread, it costs one comparison.
#pragma once

#include <click/glue.hh>

namespace surelink {

// Held for its lifetime. It may be nested.
class Exclusive {
  public:
    Exclusive() : held_(click_max_cpu_ids() > 1) {
        if (held_)
            enter();
    }
    ~Exclusive() {
        if (held_)
            leave();
    }
    Exclusive(const Exclusive&) = delete;
    Exclusive& operator=(const Exclusive&) = delete;

  private:
    static void enter();
    static void leave();

    bool held_;
};

} // namespace surelink
