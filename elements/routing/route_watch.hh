// Follows the kernel's routes through one device, on a thread of ordinary priority.
//
// One read of a listing can wait for a lock of the kernel's, or walk a whole table, and cannot be
// made to yield. So the graph's thread does none of this work. It gets finished tables through three
// buffers, by one atomic exchange, and neither waits, allocates nor frees.
#pragma once

#include "core/base/units.hh"
#include "core/routing/route_mirror.hh"
#include "elements/runtime/descriptor.hh"

#include <atomic>
#include <future>
#include <thread>

namespace surelink {

class RouteWatch {
  public:
    // The device may come and go. Throws std::system_error.
    explicit RouteWatch(std::string device);
    ~RouteWatch();

    const std::string& device() const { return device_; }

    void await_first_table(Duration patience) { first_table_.get_future().wait_for(patience); }

    // The latest. It is valid until the next call, and only one thread at a time may call.
    const RouteTable& table() {
        if (between_.load(std::memory_order_relaxed) & kFresh)
            reading_ = between_.exchange(reading_) & ~kFresh;
        return tables_[reading_];
    }

  private:
    static constexpr unsigned kFresh = 4; // beside a buffer's number: the reader has not had it

    void run();
    bool wait();
    bool read_some();
    void handle(uint16_t type, uint16_t flags, bool is_listed, ByteView body);
    void begin_listing();
    void end_listing(bool complete);
    void publish();

    const std::string device_;
    Descriptor socket_, stop_;
    uint32_t port_ = 0; // the socket's, which the answers to our own requests carry

    std::array<RouteTable, 3> tables_;
    unsigned reading_ = 0, writing_ = 1;
    std::atomic<unsigned> between_{2};
    std::promise<void> first_table_;

    // These are the thread's own. Times are monotonic.
    RouteMirror mirror_;
    Bytes buffer_;
    int device_number_ = 0;
    bool listing_ = false, has_listed_ = false, has_published_ = false, unpublished_ = false;
    Duration listing_began_{}, list_at_{}, list_rested_{}, publish_rested_{};

    std::thread thread_;
};

} // namespace surelink
