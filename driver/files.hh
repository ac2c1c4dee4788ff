// Reading configuration files, and finding libraries.
#pragma once

#include <cstdio>
#include <memory>
#include <optional>
#include <string>

namespace driver {

struct CloseFile {
    void operator()(std::FILE* file) const;
};
using File = std::unique_ptr<std::FILE, CloseFile>;

/// Like fopen(), but "-" is the standard input or output, which then stays open.
File open_file(const std::string& name, bool for_writing);

/// The whole file, or nothing and a reason in errno.
std::optional<std::string> read_file(const std::string& name);

/// Searches CLICKPATH, where an empty entry, or no CLICKPATH, means the folder of `includer`.
std::optional<std::string> find_library(const std::string& name, const std::string& includer);

} // namespace driver
