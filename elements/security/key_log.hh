// A file of session keys, in the format of Wireshark's esp_sa. Lines wait until flush().
#pragma once

#include "core/net/address.hh"
#include "core/wire/esp.hh"
#include "elements/runtime/descriptor.hh"

#include <fcntl.h>

namespace surelink {

class KeyLog {
  public:
    bool open(const char* path) {
        constexpr int kFlags = O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;
        return bool(file_ = Descriptor(::open(path, kFlags, 0600)));
    }
    explicit operator bool() const { return bool(file_); }

    void add(const SaKeys& keys, const Endpoint& remote) {
        if (file_)
            waiting_ += keys.log_line(remote.port != 0 && !remote.address.is_v4());
    }

    // False, with errno set, for the first of a run of failures.
    bool flush() {
        if (waiting_.empty())
            return true;
        const bool failed = write(file_.get(), waiting_.data(), waiting_.size()) < 0;
        waiting_.clear();
        return std::exchange(failing_, failed) || !failed;
    }

  private:
    Descriptor file_;
    std::string waiting_;
    bool failing_ = false;
};

} // namespace surelink
