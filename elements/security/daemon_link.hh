// The UNIX socket on which a local daemon exchanges records with the graph. It has one client at a time,
// and never blocks.
#pragma once

#include "core/base/bytes.hh"
#include "elements/runtime/descriptor.hh"

#include <string>

namespace surelink {

class DaemonLink {
  public:
    static constexpr size_t kMaxRecord = 16384;

    // For its owner only. It takes the place of a socket that a dead process has left. False, with errno.
    bool listen(const std::string& path);
    void unlink();

    // A second client is turned away.
    bool accept();
    void hang_up() { client = Descriptor(); }

    bool send(const std::string& line, ByteView data = {}) const;
    // Its size; zero if the client has gone, and -1 if nothing waits.
    ssize_t receive(MutableBytes record) const;

    std::string path;
    Descriptor listener, client;
};

} // namespace surelink
