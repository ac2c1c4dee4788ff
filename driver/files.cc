#include "files.hh"

#include "limits.hh"
#include "text.hh"

#include <cerrno>
#include <cstdlib>
#include <sstream>
#include <sys/stat.h>

namespace driver {

void CloseFile::operator()(std::FILE* file) const {
    const int saved = errno;
    if (file != stdin && file != stdout)
        std::fclose(file);
    errno = saved;
}

File open_file(const std::string& name, bool for_writing) {
    if (name == "-")
        return File(for_writing ? stdout : stdin);
    return File(std::fopen(name.c_str(), for_writing ? "wbe" : "rbe"));
}

std::optional<std::string> read_file(const std::string& name) {
    const File file = open_file(name, false);
    if (!file)
        return std::nullopt;
    std::string text;
    char block[8192];
    while (const size_t length = std::fread(block, 1, sizeof block, file.get())) {
        text.append(block, length);
        if (text.size() > limits::file_bytes) {
            errno = EFBIG;
            return std::nullopt;
        }
    }
    return std::ferror(file.get()) ? std::nullopt : std::optional(text);
}

std::optional<std::string> find_library(const std::string& name, const std::string& includer) {
    std::vector<std::string> candidates;
    if (starts_with(name, "/")) {
        candidates.push_back(name);
    } else {
        const char* variable = std::getenv("CLICKPATH");
        std::istringstream path(std::string(variable ? variable : "") + ":");
        for (std::string folder; std::getline(path, folder, ':');) {
            if (folder.empty()) {
                const size_t slash = includer.rfind('/');
                folder = slash == std::string::npos ? "." : includer.substr(0, slash);
                candidates.push_back(folder.append("/").append(name));
                continue;
            }
            for (const char* below : {"/conf/click/", "/conf/", "/"})
                candidates.push_back(std::string(folder).append(below).append(name));
        }
    }
    for (const std::string& candidate : candidates) {
        struct stat status {};
        if (stat(candidate.c_str(), &status) == 0 && S_ISREG(status.st_mode))
            return candidate;
    }
    return std::nullopt;
}

} // namespace driver
