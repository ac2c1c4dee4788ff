#include "registry.hh"

#include <click/element.hh>

#include <map>
#include <memory>
#include <set>
#include <vector>

namespace driver {
namespace {

std::vector<ElementFactory>& factories() {
    static std::vector<ElementFactory> all;
    return all;
}

std::map<std::string, ElementFactory> factories_by_name() {
    std::map<std::string, ElementFactory> classes;
    for (const ElementFactory factory : factories())
        classes[std::unique_ptr<Element>(factory())->class_name()] = factory;
    return classes;
}

std::set<std::string>& packages() {
    static std::set<std::string> all{"surelink"};
    return all;
}

} // namespace

PackageExport::PackageExport(const char* name) {
    packages().insert(name);
}

bool has_package(const std::string& name) {
    return packages().count(name) != 0;
}

ElementExport::ElementExport(ElementFactory factory) {
    factories().push_back(factory);
}

ElementFactory find_element_class(const std::string& name) {
    // Only an instance knows its class's name, and none may be built before main() starts.
    static const std::map<std::string, ElementFactory> classes = factories_by_name();
    const auto found = classes.find(name);
    return found == classes.end() ? nullptr : found->second;
}

} // namespace driver
