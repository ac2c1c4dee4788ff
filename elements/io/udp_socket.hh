// One UDP socket for both IP versions, whose outer headers are fixed, and which no error closes.
#pragma once

#include "core/base/units.hh"
#include "core/net/address.hh"
#include "elements/io/socket_address.hh"
#include "elements/runtime/descriptor.hh"

#include <functional>
#include <memory>
#include <string>
#include <sys/socket.h>
#include <vector>

namespace surelink {

struct UdpSettings {
    std::optional<Address> address; // none for all
    uint16_t port = 0;              // zero for any
    uint32_t mark = 0;
    bool offload = true;
};

struct Received {
    ByteView datagram;
    Endpoint source; // its `local` is the name of a spare port, or zero
    Address local;
    int device = 0;
    uint8_t ecn = 0;
    uint32_t overflows = 0; // datagrams that the kernel had no room for just before this one
    Duration time{};        // when the kernel received it, on the monotonic clock
    uint32_t damaged = 0;   // datagrams that it dropped with room to spare, as for bad checksums
};

struct ControlBuffer {
    alignas(cmsghdr) uint8_t bytes[192];
    size_t used = 0;

    template <class T>
    void add(int level, int type, const T& value) {
        cmsghdr header{}; // musl pads it
        header.cmsg_len = CMSG_LEN(sizeof value);
        header.cmsg_level = level;
        header.cmsg_type = type;
        std::memcpy(bytes + used, &header, sizeof header);
        std::memcpy(bytes + used + CMSG_LEN(0), &value, sizeof value);
        used += CMSG_SPACE(sizeof value);
    }
};

// Field by field, since musl pads a msghdr, and the kernel needs that padding to be zero.
inline mmsghdr message_of(void* address, socklen_t address_size, iovec& data, uint8_t* control,
                          size_t control_size) {
    mmsghdr message{};
    message.msg_hdr.msg_name = address;
    message.msg_hdr.msg_namelen = address_size;
    message.msg_hdr.msg_iov = &data;
    message.msg_hdr.msg_iovlen = 1;
    message.msg_hdr.msg_control = control;
    message.msg_hdr.msg_controllen = control_size;
    return message;
}

// Where the kernel puts one batch of datagrams. Most batches are short, so only the places that the
// last one used are set up again.
class ReceiveSpace {
  public:
    static constexpr size_t kBatch = 32, kLargest = 65536;

    int read_from(int socket); // returns what recvmmsg() does
    mmsghdr& message(size_t index) { return messages_[index]; }
    ByteView bytes(size_t index) const {
        return {&bytes_[index * kLargest], messages_[index].msg_len};
    }
    const SocketAddress& source(size_t index) const { return places_[index].source; }

  private:
    struct Place {
        iovec data;
        SocketAddress source;
        ControlBuffer control;
    };

    std::unique_ptr<uint8_t[]> bytes_{new uint8_t[kBatch * kLargest]};
    std::vector<Place> places_ = std::vector<Place>(kBatch);
    std::vector<mmsghdr> messages_ = std::vector<mmsghdr>(kBatch);
    size_t used_ = kBatch;
};

class UdpSocket {
  public:
    // With `joins`, it takes a port that another has shared. Returns what has gone wrong, if anything.
    // One that was open keeps its descriptor, so another thread may be sending through that.
    std::string open(const UdpSettings& settings, int device = 0, bool joins = false);
    // With sockets that join it. The first `lanes`, this one among them, receive as lane_for() says.
    bool share_port(uint32_t lanes = 1) const;
    void refuse_input() const;
    std::string apply(const UdpSettings& settings); // those that can change

    int descriptor() const { return descriptor_.get(); }
    bool is_ipv6() const { return ipv6_; }
    uint16_t port() const { return port_; }
    bool can_segment() const { return can_segment_; }
    bool coalesces() const { return coalescing_; }

    // Reads a batch, and returns whether more may be waiting.
    bool receive(ReceiveSpace& space, const std::function<void(const Received&)>& deliver);

    uint8_t name = 0; // for Received::source

  private:
    bool was_full(size_t datagrams, size_t bytes);

    Descriptor descriptor_;
    UdpSettings settings_;
    bool ipv6_ = true, can_segment_ = false, coalescing_ = false;
    uint16_t port_ = 0;
    size_t room_ = 0; // in its buffer, as the kernel counts
    uint32_t drops_ = 0;
    unsigned full_for_ = 0; // batches
};

} // namespace surelink
