// The base of an element that is a layer of one path. Port 0 leads to the WAN; if the element is its
// own inverse, port 1 comes from there.
#pragma once

#include "elements/api/element.hh"
#include "elements/api/path_stack.hh"

namespace surelink {

class PathElement : public BaseElement, public Layer {
  public:
    using BaseElement::BaseElement;
    const char* flow_code() const override { return "xy/xy"; }

    // An override must call this one first.
    int initialize(ErrorHandler* errh) override {
        return (path_ = PathStack::of(this, errh)) ? 0 : -1;
    }

  protected:
    // A Script may call a handler before initialize(). The path may then be empty still.
    PathStack& path() { return path_ ? *path_ : PathStack::so_far(this); }

    // For a handler that would show on the WAN. Under a leak budget, it refuses and returns true.
    bool refuses(ErrorHandler* errh) {
        return path().governed && errh->error("%s", PathStack::kRefusal) < 0;
    }

  private:
    PathStack* path_ = nullptr;
};

} // namespace surelink
