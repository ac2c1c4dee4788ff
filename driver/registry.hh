// The element classes that EXPORT_ELEMENT has made known.
#pragma once

#include <click/config.h>

#include <string>

namespace driver {

/// Null if there is no such class.
ElementFactory find_element_class(const std::string& name);

/// Names a package whose sources are linked in, so that a graph may require it.
struct PackageExport {
    explicit PackageExport(const char* name);
};
bool has_package(const std::string& name);

} // namespace driver
