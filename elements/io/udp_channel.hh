// A UDP port, as a way to and from the WAN.
//
// What a socket has sent counts against its buffer until the device has taken it. So each way out
// has a socket of its own on the port, and a device that hangs stops no other way.
#pragma once

#include "elements/io/udp_socket.hh"
#include "elements/runtime/channel.hh"

#include <atomic>
#include <map>
#include <memory>

namespace surelink {

class UdpChannel : public Channel {
  public:
    static constexpr size_t kMaxWays = 256; // further ones share a socket

    // Null, with the reason in `error`, if the socket cannot be made. The lanes of a port must be
    // opened in their order.
    static std::shared_ptr<UdpChannel> open(const UdpSettings& settings, std::string& error,
                                            uint32_t lane = 0, uint32_t lanes = 1);

    // Changes what can be changed on an open socket.
    bool apply(const UdpSettings& settings, std::string& error);

    int descriptor() const { return main_.descriptor(); }
    int other_descriptor() const { return others_.get(); } // readable if another socket is
    uint16_t port() const { return main_.port(); }
    bool segments() const { return segmenting_; }
    bool coalesces() const { return main_.coalesces(); }

    void send(const Datagrams& datagrams, Duration now) override;
    uint32_t longest_train(uint32_t size) const override;

    // The rest is for the graph. Reads one batch, and returns whether more may be waiting.
    bool receive(const std::function<void(const Received&)>& deliver);

    // The value for Datagrams::socket. Only a way that is `lasting` gets a new one. Nothing if
    // the datagrams could leave by another device than theirs.
    std::optional<int> socket_for(const Datagrams& datagrams, bool lasting, Duration now);
    // From now on, what is sent with that Endpoint::local has a new source port.
    bool open_spare(uint8_t name, int device);
    bool has_spare(uint8_t name) const { return spares_.count(name) != 0; }

    std::atomic<uint64_t> sent{0}, sent_bytes{0}, unsent{0};
    std::atomic<int> last_error{0};

  private:
    using Place = std::array<uint8_t, 16>;
    using WayName = std::tuple<Place, Place, int>; // to, from and the device
    struct Way {
        UdpSocket socket;
        Duration last_used{};
    };

    uint32_t send_some(const Datagrams& datagrams, uint32_t first, uint32_t per_message,
                       int& error);
    Way* open_way(const WayName& name, int bound_to, Duration now);
    void listen_to(UdpSocket& socket);

    UdpSettings settings_;
    UdpSocket main_;
    // No descriptor of these is closed before the channel is, since datagrams may wait for it.
    std::map<WayName, std::unique_ptr<Way>> ways_;
    std::map<uint8_t, UdpSocket> spares_;
    Descriptor others_; // an epoll set of those that receive
    bool shared_ = false, has_others_ = false;
    Duration retry_opening_{};

    std::atomic<bool> can_segment_{false}, segmenting_{false};
    Duration retry_segmenting_{};
    ReceiveSpace space_;
};

} // namespace surelink
