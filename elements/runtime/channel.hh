// A way out to the WAN, as the sender thread sees it.
#pragma once

#include "core/base/units.hh"
#include "core/net/address.hh"

namespace surelink {

// Datagrams of one size, for one destination, that lie end to end.
struct Datagrams {
    const uint8_t* data = nullptr;
    uint32_t size = 0, count = 0;
    Endpoint to;
    std::optional<Address> from;
    int device = 0; // its index; zero leaves it to the routes
    uint8_t ecn = 0;
    bool train = false; // they should reach the kernel as one message, however few they are
    int socket = -1;    // the channel's own choice for this way; it stays open while they wait

    bool same_way(const Datagrams& other) const {
        return to == other.to && from == other.from && device == other.device &&
               socket == other.socket;
    }
    bool same_kind(const Datagrams& other) const {
        return same_way(other) && size == other.size && ecn == other.ecn;
    }
};

struct Channel {
    virtual ~Channel() = default;
    // It must neither allocate nor block. `now` is monotonic.
    virtual void send(const Datagrams& datagrams, Duration now) = 0;
    // How many datagrams of this size make one message. This one is called by the graph's thread.
    virtual uint32_t longest_train(uint32_t /*size*/) const { return 1; }
};

} // namespace surelink
