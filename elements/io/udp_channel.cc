#include "elements/io/udp_channel.hh"

#include "elements/io/socket_address.hh"

#include <cerrno>
#include <netinet/in.h>
#include <netinet/udp.h>
#include <sys/socket.h>

namespace surelink {
namespace {

constexpr int kHopLimit = 64;
constexpr int kSocketBuffer = 8 << 20; // 20 ms at 3 Gbit/s
constexpr size_t kSendBatch = 64, kReceiveBatch = 32;
constexpr size_t kReceiveBuffer = 65536;
constexpr uint32_t kMaxSegments = 64, kMaxSegmentedBytes = 65000; // the kernel's limits

// Below this many cells in a slot, segmentation offload saves little; and with it, a capture on the
// sending host shows the slot as one packet. A train uses it all the same.
constexpr uint32_t kSegmentFrom = 16;
constexpr Duration kRetrySegmentingAfter = 30s; // the route may have changed

bool set_option(const Descriptor& socket, int level, int option, int value) {
    return setsockopt(socket.get(), level, option, &value, sizeof value) == 0;
}

struct ControlBuffer {
    alignas(cmsghdr) uint8_t bytes[192];
    size_t used = 0;

    template <class T>
    void add(int level, int type, const T& value) {
        const cmsghdr header{CMSG_LEN(sizeof value), level, type};
        std::memcpy(bytes + used, &header, sizeof header);
        std::memcpy(bytes + used + CMSG_LEN(0), &value, sizeof value);
        used += CMSG_SPACE(sizeof value);
    }
};

void add_origin(ControlBuffer& control, const Datagrams& datagrams, bool ipv6) {
    const Address any = datagrams.to.address.is_v4() ? address_of(in_addr{}) : Address();
    const Address from = datagrams.from.value_or(any);
    if (ipv6) {
        in6_pktinfo info{{}, static_cast<unsigned>(datagrams.device)};
        std::memcpy(&info.ipi6_addr, from.bytes.data(), 16);
        control.add(IPPROTO_IPV6, IPV6_PKTINFO, info);
    } else {
        in_pktinfo info{datagrams.device, {}, {}};
        std::memcpy(&info.ipi_spec_dst, from.v4_bytes(), 4);
        control.add(IPPROTO_IP, IP_PKTINFO, info);
    }
}

template <class T>
T value_of(cmsghdr* header) {
    T value;
    std::memcpy(&value, CMSG_DATA(header), sizeof value);
    return value;
}

Duration to_duration(const timespec& time) {
    return std::chrono::seconds(time.tv_sec) + Duration(time.tv_nsec);
}

} // namespace

std::shared_ptr<UdpChannel> UdpChannel::open(const UdpSettings& settings, std::string& error) {
    auto self = std::make_shared<UdpChannel>();
    const auto fail = [&](const std::string& what) {
        error = what + ": " + strerror(errno);
        return nullptr;
    };
    constexpr int kType = SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC;
    Descriptor& socket = self->socket_ = Descriptor(::socket(AF_INET6, kType, 0));
    if (!(self->ipv6_ = bool(socket)))
        socket = Descriptor(::socket(AF_INET, kType, 0));
    if (!socket)
        return fail("cannot create a UDP socket");

    // "Probe" sets DF, makes the IPv4 ID zero, and ignores what ICMP says about the path's MTU.
    bool ok = set_option(socket, IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_PROBE) &&
              set_option(socket, IPPROTO_IP, IP_TTL, kHopLimit);
    if (self->ipv6_)
        ok = ok && set_option(socket, IPPROTO_IPV6, IPV6_V6ONLY, 0) &&
             set_option(socket, IPPROTO_IPV6, IPV6_MTU_DISCOVER, IPV6_PMTUDISC_PROBE) &&
             set_option(socket, IPPROTO_IPV6, IPV6_DONTFRAG, 1) &&
             set_option(socket, IPPROTO_IPV6, IPV6_UNICAST_HOPS, kHopLimit) &&
             set_option(socket, IPPROTO_IPV6, IPV6_AUTOFLOWLABEL, 0) &&
             set_option(socket, IPPROTO_IPV6, IPV6_RECVPKTINFO, 1);
    else
        ok = ok && set_option(socket, IPPROTO_IP, IP_PKTINFO, 1);
    if (!ok)
        return fail("cannot fix the outer headers");

    // We can do without any of these.
    set_option(socket, SOL_SOCKET, SO_TIMESTAMPNS, 1);
    set_option(socket, SOL_SOCKET, SO_RXQ_OVFL, 1);
    set_option(socket, IPPROTO_IP, IP_RECVTOS, 1);
    set_option(socket, IPPROTO_IPV6, IPV6_RECVTCLASS, 1);
    if (!set_option(socket, SOL_SOCKET, SO_RCVBUFFORCE, kSocketBuffer))
        set_option(socket, SOL_SOCKET, SO_RCVBUF, kSocketBuffer);
    if (!set_option(socket, SOL_SOCKET, SO_SNDBUFFORCE, kSocketBuffer))
        set_option(socket, SOL_SOCKET, SO_SNDBUF, kSocketBuffer);
    if (!self->apply(settings, error))
        return nullptr;

    SocketAddress local{};
    const Address any = self->ipv6_ ? Address() : address_of(in_addr{});
    socklen_t length =
        to_socket_address({settings.address.value_or(any), settings.port}, self->ipv6_, local);
    if (bind(socket.get(), &local.any, length) < 0 ||
        getsockname(socket.get(), &local.any, &length) < 0)
        return fail("cannot listen on UDP port " + std::to_string(settings.port));
    self->port_ = to_endpoint(local).port;
    self->buffers_.reset(new uint8_t[kReceiveBatch * kReceiveBuffer]);
    return self;
}

bool UdpChannel::apply(const UdpSettings& settings, std::string& error) {
    if (settings.mark != mark_ && !set_option(socket_, SOL_SOCKET, SO_MARK, settings.mark)) {
        error = std::string("cannot set the firewall mark: ") + strerror(errno);
        return false;
    }
    mark_ = settings.mark;
    // A kernel that lacks the option would ignore the request, and send one huge datagram.
    segmenting_ = can_segment_ = settings.offload && set_option(socket_, SOL_UDP, UDP_SEGMENT, 0);
    coalescing_ = set_option(socket_, SOL_UDP, UDP_GRO, settings.offload) && settings.offload;
    return true;
}

uint32_t UdpChannel::longest_train(uint32_t size) const {
    return segmenting_ && size ? std::clamp(kMaxSegmentedBytes / size, 1U, kMaxSegments) : 1;
}

void UdpChannel::send(const Datagrams& datagrams, Duration now) {
    if (!segmenting_ && can_segment_ && now >= retry_segmenting_)
        segmenting_ = true;
    for (uint32_t done = 0; done < datagrams.count;) {
        const bool segment = datagrams.count >= (datagrams.train ? 2 : kSegmentFrom);
        const uint32_t per_message = segment ? longest_train(datagrams.size) : 1;
        int error = 0;
        uint32_t count = send_some(datagrams, done, per_message, error);
        if (error == 0) {
            sent += count;
            sent_bytes += uint64_t{count} * (datagrams.size + datagrams.to.overhead());
        } else if (per_message > 1 &&
                   (error == EIO || error == EINVAL || error == EMSGSIZE || error == EOPNOTSUPP)) {
            segmenting_ = false;
            retry_segmenting_ = now + kRetrySegmentingAfter;
        } else {
            count = std::min(per_message, datagrams.count - done);
            unsent += count;
            last_error = error;
        }
        done += count;
    }
}

uint32_t UdpChannel::send_some(const Datagrams& datagrams, uint32_t first, uint32_t per_message,
                               int& error) {
    SocketAddress to{};
    const socklen_t to_length = to_socket_address(datagrams.to, ipv6_, to);
    ControlBuffer control{};
    if (per_message > 1)
        control.add(SOL_UDP, UDP_SEGMENT, static_cast<uint16_t>(datagrams.size));
    if (datagrams.ecn && datagrams.to.address.is_v4())
        control.add(IPPROTO_IP, IP_TOS, int{datagrams.ecn});
    else if (datagrams.ecn)
        control.add(IPPROTO_IPV6, IPV6_TCLASS, int{datagrams.ecn});
    if (datagrams.from || datagrams.device)
        add_origin(control, datagrams, ipv6_);

    mmsghdr messages[kSendBatch];
    iovec vectors[kSendBatch];
    unsigned n = 0;
    for (uint32_t at = first; at < datagrams.count && n < kSendBatch; at += per_message, ++n) {
        vectors[n] = {const_cast<uint8_t*>(datagrams.data) + size_t{at} * datagrams.size,
                      size_t{std::min(per_message, datagrams.count - at)} * datagrams.size};
        messages[n] = {{&to, to_length, &vectors[n], 1, control.bytes, control.used, 0}, 0};
    }
    const int accepted = sendmmsg(socket_.get(), messages, n, 0);
    if (accepted > 0)
        return std::min(accepted * per_message, datagrams.count - first);
    error = errno;
    return 0;
}

bool UdpChannel::receive(const std::function<void(const Received&)>& deliver) {
    mmsghdr messages[kReceiveBatch];
    iovec vectors[kReceiveBatch];
    SocketAddress sources[kReceiveBatch];
    ControlBuffer controls[kReceiveBatch];
    for (size_t i = 0; i < kReceiveBatch; ++i) {
        vectors[i] = {&buffers_[i * kReceiveBuffer], kReceiveBuffer};
        messages[i] = {{&sources[i], sizeof sources[i], &vectors[i], 1, controls[i].bytes,
                        sizeof controls[i].bytes, 0},
                       0};
    }
    const int count = recvmmsg(socket_.get(), messages, kReceiveBatch, 0, nullptr);
    // Read side by side, so that however long we took, it does not show in the arrival times.
    timespec wall{}, monotonic{};
    clock_gettime(CLOCK_REALTIME, &wall);
    clock_gettime(CLOCK_MONOTONIC, &monotonic);

    for (int i = 0; i < count; ++i) {
        msghdr& message = messages[i].msg_hdr;
        Received received;
        received.source = to_endpoint(sources[i]);
        received.time = to_duration(monotonic);
        size_t segment = kReceiveBuffer;
        for (cmsghdr* c = CMSG_FIRSTHDR(&message); c; c = CMSG_NXTHDR(&message, c)) {
            const auto is = [c](int level, int type) {
                return c->cmsg_level == level && c->cmsg_type == type;
            };
            if (is(SOL_UDP, UDP_GRO)) {
                segment = std::max(value_of<int>(c), 1);
            } else if (is(SOL_SOCKET, SO_TIMESTAMPNS)) {
                // The stamp is from the wall clock, which may just have been set.
                const Duration age = to_duration(wall) - to_duration(value_of<timespec>(c));
                received.time -= age > 0s && age < 1s ? age : 0s;
            } else if (is(SOL_SOCKET, SO_RXQ_OVFL)) {
                const auto total = value_of<uint32_t>(c);
                received.overflows = total - std::exchange(overflows_, total);
            } else if (is(IPPROTO_IP, IP_TOS)) {
                received.ecn = value_of<uint8_t>(c) & 3;
            } else if (is(IPPROTO_IPV6, IPV6_TCLASS)) {
                received.ecn = value_of<int>(c) & 3;
            } else if (is(IPPROTO_IPV6, IPV6_PKTINFO)) {
                const auto info = value_of<in6_pktinfo>(c);
                received.local = Address::v6(info.ipi6_addr.s6_addr);
                received.device = static_cast<int>(info.ipi6_ifindex);
            } else if (is(IPPROTO_IP, IP_PKTINFO)) {
                const auto info = value_of<in_pktinfo>(c);
                received.local = address_of(info.ipi_spec_dst);
                received.device = info.ipi_ifindex;
            }
        }
        ByteView rest(&buffers_[i * kReceiveBuffer], messages[i].msg_len);
        do {
            received.datagram = rest.first(segment);
            deliver(received);
            rest = rest.from(segment);
            received.overflows = 0;
        } while (!rest.empty());
    }
    return count == kReceiveBatch;
}

} // namespace surelink
