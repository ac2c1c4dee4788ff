// Finds handlers by names such as `counter.count` and `version`.
#pragma once

#include <click/router.hh>

#include <string_view>

namespace driver {

struct FoundHandler {
    Element* element = nullptr;       ///< Null if there is no such element.
    const Handler* handler = nullptr; ///< Null if there is no such handler.

    bool allows(bool write) const {
        return handler && (write ? handler->writable() : handler->readable());
    }
    String read() const { return handler->call_read(element); }
    int write(const String& data, ErrorHandler* errh) const {
        return handler->call_write(data, element, errh);
    }
};

/// Element names are looked up from `context`, whose own handlers hide the global ones. Numbers
/// count elements from 1.
FoundHandler find_handler(const Element& context, std::string_view name);

/// The same, but reports a handler that is missing or does not allow the operation.
FoundHandler require_handler(const Element& context, std::string_view name, bool write,
                             ErrorHandler* errh);

} // namespace driver
