// What a TCPPersist leaves for the next process.
//
// While it runs, the file lists the connections that are owed data, each in a place of its own. At a
// clean end, it is written again with their segments. It holds this build's own structures, so one
// from a build whose structures differ is passed over.
#pragma once

#include "core/mobility/persist/persistence.hh"
#include "elements/runtime/descriptor.hh"

#include <string>

namespace surelink {

class PersistFile {
  public:
    struct Left {
        tcp::Summary summary;
        std::optional<std::vector<tcp::Held>> segments;
    };

    // Takes what the file holds, and empties it. Segments that are older than `limit` are left out.
    // Nothing, with errno set, if it cannot be opened.
    std::optional<std::vector<Left>> open(const std::string& path, Duration limit);
    const std::string& path() const { return path_; }

    void note_debt(size_t place, const tcp::Summary* summary) const;
    void close(const tcp::Persistence& table); // the file goes if there is nothing to keep

  private:
    std::string path_;
    Descriptor file_;
};

} // namespace surelink
