#include <click/config.h>

#include "elements/runtime/attachment.hh"

#include <map>
#include <mutex>
#include <utility>

namespace surelink {
namespace {

using Attachments = std::map<std::type_index, std::shared_ptr<void>>;
constexpr const char* kName = "surelink";
std::mutex mutex; // a hot swap reads the old router's while that runs

} // namespace

void* find_attachment(Router* router, std::type_index type, std::shared_ptr<void> (*make)()) {
    const std::lock_guard guard(mutex);
    void*& all = router->force_attachment(kName);
    std::shared_ptr<void>& own =
        (*static_cast<Attachments*>(all ? all : all = new Attachments))[type];
    return (own ? own : own = make()).get();
}

void release_attachments(Router* router) {
    if (router && router->attachment(kName))
        delete static_cast<Attachments*>(std::exchange(router->force_attachment(kName), nullptr));
}

} // namespace surelink
