// A UDP socket for both IP versions, whose outer headers are fixed, and which no error closes.
#pragma once

#include "elements/runtime/channel.hh"
#include "elements/runtime/descriptor.hh"

#include <atomic>
#include <functional>
#include <memory>
#include <string>

namespace surelink {

struct UdpSettings {
    std::optional<Address> address; // none for all
    uint16_t port = 0;              // zero for any
    uint32_t mark = 0;
    bool offload = true;
};

struct Received {
    ByteView datagram;
    Endpoint source;
    Address local;
    int device = 0;
    uint8_t ecn = 0;
    uint32_t overflows = 0; // datagrams that the kernel had no room for just before this one
    Duration time{};        // when the kernel received it, on the monotonic clock
};

class UdpChannel : public Channel {
  public:
    // Null, with the reason in `error`, if the socket cannot be made.
    static std::shared_ptr<UdpChannel> open(const UdpSettings& settings, std::string& error);

    // Changes what can be changed on an open socket.
    bool apply(const UdpSettings& settings, std::string& error);

    int descriptor() const { return socket_.get(); }
    uint16_t port() const { return port_; }
    bool segments() const { return segmenting_; }
    bool coalesces() const { return coalescing_; }

    void send(const Datagrams& datagrams, Duration now) override;
    uint32_t longest_train(uint32_t size) const override;

    // For the graph. Reads one batch, and returns whether more may be waiting.
    bool receive(const std::function<void(const Received&)>& deliver);

    std::atomic<uint64_t> sent{0}, sent_bytes{0}, unsent{0};
    std::atomic<int> last_error{0};

  private:
    uint32_t send_some(const Datagrams& datagrams, uint32_t first, uint32_t per_message,
                       int& error);

    Descriptor socket_;
    bool ipv6_ = true;
    uint16_t port_ = 0;
    uint32_t mark_ = 0;
    bool coalescing_ = false;
    std::atomic<bool> can_segment_{false}, segmenting_{false};
    Duration retry_segmenting_{};
    std::unique_ptr<uint8_t[]> buffers_;
    uint32_t overflows_ = 0;
};

} // namespace surelink
