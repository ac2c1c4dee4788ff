// The macros that every Click element source uses. As in Click, include this header first.
#pragma once

#include <cassert>
#include <cstddef>
#include <cstdint>
#include <cstring>

class Element;

namespace driver {

using ElementFactory = Element* (*)();

/// Makes an element class known to graphs, under its class_name().
struct ElementExport {
    explicit ElementExport(ElementFactory factory);
};

} // namespace driver

#define CLICK_USERLEVEL 1
#define CLICK_DECLS
#define CLICK_ENDDECLS
#define CLICK_COLD
#define ELEMENT_REQUIRES(...)
#define ELEMENT_PROVIDES(...)
#define ELEMENT_LIBS(...)
#define ELEMENT_MT_SAFE(...)

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a type.
#define EXPORT_ELEMENT(Class)                                                                      \
    static const ::driver::ElementExport export_##Class([]() -> Element* { return new Class; });
// NOLINTEND(bugprone-macro-parentheses)
