// Under `click -j`, one thread at a time is inside our elements, whichever of them it is in.
//
// The elements of a path call each other directly and share a clock and a sender, so a lock for each
// would protect little. With a single thread, it costs one comparison.
//
// A thread that runs a timer holds Click's lock on its timers, which the holder of ours may need in
// a stock neighbour. So whatever a timer can call must not wait for ever.
#pragma once

#include <click/element.hh>
#include <click/glue.hh>

#include "core/units.hh"

namespace surelink {

// Held for its lifetime, if it is true. It may be nested.
class Exclusive {
  public:
    explicit Exclusive(Duration patience = Duration::max())
        : needed_(click_max_cpu_ids() > 1), held_(needed_ && enter(patience)) {}
    ~Exclusive() {
        if (held_)
            leave();
    }
    Exclusive(const Exclusive&) = delete;
    Exclusive& operator=(const Exclusive&) = delete;

    explicit operator bool() const { return held_ || !needed_; }

    // For who could not get it: the holder pushes the packet before it lets go. Up to 1024 can wait,
    // and beyond that this does.
    static void push_later(Element* element, int port, Packet* packet);
    static void forget(const Element* element);

  private:
    static bool enter(Duration patience);
    static void leave();

    bool needed_, held_;
};

} // namespace surelink
