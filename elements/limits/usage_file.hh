// A month's count of bytes, kept in a file. The graph's thread never waits for the disk.
#pragma once

#include <cstdint>
#include <ctime>
#include <future>
#include <string>

namespace surelink {

struct Usage {
    std::time_t until = 0; // the end of the month that it counts
    uint64_t bytes = 0;
    // The count that was left when the clock skipped a month, in case it comes back.
    std::time_t left_until = 0;
    uint64_t left_bytes = 0;
};

class UsageFile {
  public:
    // A missing file is an empty count, and so is one that a failing disk has damaged. Returns what
    // is wrong with the path, or nothing: what is wrong with the disk must not stop a gateway.
    std::string open(const std::string& path, Usage& usage);

    bool was_damaged() const { return was_damaged_; }

    // Starts a write and returns true, unless the last is still under way.
    bool save(const Usage& usage);
    void save_and_wait(const Usage& usage);

    // Of the last write that has ended; zero if it worked.
    int error();

  private:
    std::string path_;
    std::future<int> writing_;
    int error_ = 0;
    bool was_damaged_ = false;
};

} // namespace surelink
