// The MTU search of a path, in messages under its sessions; and the size of cells that follows.
#pragma once

#include "core/keys/keyed_path.hh"
#include "core/path/mtu_search.hh"

namespace surelink {

class SizeControl {
  public:
    explicit SizeControl(KeyedPath& path) : search(path.settings.mtu_limits()), path_(path) {}

    Rejection handle_message(ByteView message, const SessionPointer& session, Time arrival);

    // These are for turns. All but the first need a session to send under.
    void choose_cell_size();
    std::optional<Message> poll_message(const Random& random);
    Message filler(const Random& random) const; // a probe that belongs to no search

    MtuSearch search;

  private:
    Message seal(MessageType type, const SizeMessage& content, size_t size,
                 const Random& random) const;

    KeyedPath& path_;
    size_t limit_ = 0; // of a mode; zero for none
    std::optional<std::pair<SizeMessage, size_t>>
        to_report_; // and the size of the probe that asked
};

} // namespace surelink
