// State that one router's elements share. It hangs on the router, as one of Click's attachments.
#pragma once

#include <click/router.hh>

#include <memory>
#include <typeindex>

namespace surelink {

void* find_attachment(Router* router, std::type_index type, std::shared_ptr<void> (*make)());

// The router's one T, which is made at the first call.
template <class T>
T& attachment(Router* router) {
    const auto make = []() -> std::shared_ptr<void> { return std::make_shared<T>(); };
    return *static_cast<T*>(find_attachment(router, typeid(T), make));
}

// Click does not free attachments, so the first of our elements to be destroyed calls this.
void release_attachments(Router* router);

} // namespace surelink
