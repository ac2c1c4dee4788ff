#include "elements/io/udp_socket.hh"

#include "core/wire/messages.hh"

#include <cerrno>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/sock_diag.h>
#include <netinet/udp.h>

namespace surelink {
namespace {

constexpr int kHopLimit = 64;
constexpr int kSocketBuffer = 8 << 20; // 20 ms at 3 Gbit/s

bool set_option(const Descriptor& socket, int level, int option, int value) {
    return setsockopt(socket.get(), level, option, &value, sizeof value) == 0;
}

bool attach(int socket, int option, std::vector<sock_filter> steps) {
    const sock_fprog program{static_cast<uint16_t>(steps.size()), steps.data()};
    return setsockopt(socket, SOL_SOCKET, option, &program, sizeof program) == 0;
}

// Reading beyond the datagram's end gives zero too.
std::vector<sock_filter> lane_filter(uint32_t lanes) {
    return {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 0, 0, 3), // or else it is a cell's SPI
        BPF_STMT(BPF_LD | BPF_B | BPF_ABS, 4),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, uint32_t(MessageType::initiation), 3, 0),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 8),
        BPF_STMT(BPF_ALU | BPF_MOD | BPF_K, lanes),
        BPF_STMT(BPF_RET | BPF_A, 0),
        BPF_STMT(BPF_RET | BPF_K, 0),
    };
}

std::array<uint32_t, SK_MEMINFO_VARS> memory_of(int socket) {
    std::array<uint32_t, SK_MEMINFO_VARS> memory{};
    socklen_t size = sizeof memory;
    getsockopt(socket, SOL_SOCKET, SO_MEMINFO, memory.data(), &size);
    return memory;
}

std::string failure(const std::string& what) {
    return what + ": " + strerror(errno);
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

int ReceiveSpace::read_from(int socket) {
    for (size_t i = 0; i < used_; ++i) {
        Place& place = places_[i];
        place.data = {&bytes_[i * kLargest], kLargest};
        messages_[i] = message_of(&place.source, sizeof place.source, place.data,
                                  place.control.bytes, sizeof place.control.bytes);
    }
    const int count = recvmmsg(socket, messages_.data(), kBatch, 0, nullptr);
    used_ = std::max(count, 0);
    return count;
}

std::string UdpSocket::open(const UdpSettings& settings, int device, bool joins) {
    constexpr int kType = SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC;
    Descriptor socket(::socket(AF_INET6, kType, 0));
    if (!socket && errno == EAFNOSUPPORT) {
        ipv6_ = false;
        socket = Descriptor(::socket(AF_INET, kType, 0));
    }
    if (!socket)
        return failure("cannot create a UDP socket");

    // "Probe" sets DF, makes the IPv4 ID zero, and ignores what ICMP says about the path's MTU.
    bool ok = set_option(socket, IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_PROBE) &&
              set_option(socket, IPPROTO_IP, IP_TTL, kHopLimit);
    if (ipv6_)
        ok = ok && set_option(socket, IPPROTO_IPV6, IPV6_V6ONLY, 0) &&
             set_option(socket, IPPROTO_IPV6, IPV6_MTU_DISCOVER, IPV6_PMTUDISC_PROBE) &&
             set_option(socket, IPPROTO_IPV6, IPV6_DONTFRAG, 1) &&
             set_option(socket, IPPROTO_IPV6, IPV6_UNICAST_HOPS, kHopLimit) &&
             set_option(socket, IPPROTO_IPV6, IPV6_AUTOFLOWLABEL, 0) &&
             set_option(socket, IPPROTO_IPV6, IPV6_RECVPKTINFO, 1);
    else
        ok = ok && set_option(socket, IPPROTO_IP, IP_PKTINFO, 1);
    if (!ok)
        return failure("cannot fix the outer headers");

    // We can do without any of these.
    set_option(socket, SOL_SOCKET, SO_TIMESTAMPNS, 1);
    set_option(socket, SOL_SOCKET, SO_RXQ_OVFL, 1);
    set_option(socket, IPPROTO_IP, IP_RECVTOS, 1);
    set_option(socket, IPPROTO_IPV6, IPV6_RECVTCLASS, 1);
    if (!set_option(socket, SOL_SOCKET, SO_RCVBUFFORCE, kSocketBuffer))
        set_option(socket, SOL_SOCKET, SO_RCVBUF, kSocketBuffer);
    if (!set_option(socket, SOL_SOCKET, SO_SNDBUFFORCE, kSocketBuffer))
        set_option(socket, SOL_SOCKET, SO_SNDBUF, kSocketBuffer);

    SocketAddress local{};
    const Address any = ipv6_ ? Address() : address_of(in_addr{});
    socklen_t length =
        to_socket_address({settings.address.value_or(any), settings.port}, ipv6_, local);
    if (settings.mark && !set_option(socket, SOL_SOCKET, SO_MARK, settings.mark))
        return failure("cannot set the firewall mark");
    if ((joins && !set_option(socket, SOL_SOCKET, SO_REUSEPORT, 1)) ||
        (device && !set_option(socket, SOL_SOCKET, SO_BINDTOIFINDEX, device)) ||
        bind(socket.get(), &local.any, length) < 0 ||
        getsockname(socket.get(), &local.any, &length) < 0 ||
        (descriptor_ && dup3(socket.get(), descriptor(), O_CLOEXEC) < 0))
        return failure("cannot listen on UDP port " + std::to_string(settings.port));
    if (!descriptor_)
        descriptor_ = std::move(socket);
    port_ = to_endpoint(local).port;
    room_ = memory_of(descriptor())[SK_MEMINFO_RCVBUF];
    drops_ = full_for_ = 0;
    return apply(settings_ = settings);
}

// It was bound without sharing, so a port that is taken has been refused. The filter picks a socket
// by its place in the group, and needs the group that a second socket makes.
bool UdpSocket::share_port(uint32_t lanes) const {
    UdpSettings same = settings_;
    same.port = port_;
    UdpSocket second;
    if (set_option(descriptor_, SOL_SOCKET, SO_REUSEPORT, 1) &&
        second.open(same, 0, true).empty() &&
        attach(descriptor(), SO_ATTACH_REUSEPORT_CBPF, lane_filter(lanes)))
        return true;
    set_option(descriptor_, SOL_SOCKET, SO_REUSEPORT, 0);
    return false;
}

// Broadcasts reach every socket of a port.
void UdpSocket::refuse_input() const {
    attach(descriptor(), SO_ATTACH_FILTER, {BPF_STMT(BPF_RET | BPF_K, 0)});
}

std::string UdpSocket::apply(const UdpSettings& settings) {
    if (settings.mark != settings_.mark &&
        !set_option(descriptor_, SOL_SOCKET, SO_MARK, settings.mark))
        return failure("cannot set the firewall mark");
    settings_.mark = settings.mark;
    // A kernel that lacks the option would ignore the request, and send one huge datagram.
    can_segment_ = settings.offload && set_option(descriptor_, SOL_UDP, UDP_SEGMENT, 0);
    coalescing_ = set_option(descriptor_, SOL_UDP, UDP_GRO, settings.offload) && settings.offload;
    return "";
}

// The kernel has one count for all that it drops. It comes with the first datagram after the drops,
// which may be in the batch after the one that empties the buffer.
bool UdpSocket::was_full(size_t datagrams, size_t bytes) {
    constexpr size_t kBookkeeping = 2048; // the kernel's, for a datagram; rather more than usual
    const size_t taken = bytes + datagrams * kBookkeeping;
    const bool emptied = datagrams < ReceiveSpace::kBatch;
    if (2 * (taken + (emptied ? 0 : memory_of(descriptor())[SK_MEMINFO_RMEM_ALLOC])) >= room_)
        full_for_ = 2;
    const bool full = full_for_ != 0;
    full_for_ -= full && emptied;
    return full;
}

bool UdpSocket::receive(ReceiveSpace& space, const std::function<void(const Received&)>& deliver) {
    const int count = space.read_from(descriptor());
    // Read side by side, so that however long we took, it does not show in the arrival times.
    timespec wall{}, monotonic{};
    clock_gettime(CLOCK_REALTIME, &wall);
    clock_gettime(CLOCK_MONOTONIC, &monotonic);
    if (count <= 0)
        return false;
    size_t bytes = 0;
    for (int i = 0; i < count; ++i)
        bytes += space.bytes(i).size();
    const bool full = was_full(count, bytes);

    for (int i = 0; i < count; ++i) {
        msghdr& message = space.message(i).msg_hdr;
        Received received;
        received.source = to_endpoint(space.source(i));
        received.source.local = name;
        received.time = to_duration(monotonic);
        size_t segment = ReceiveSpace::kLargest;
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
                (full ? received.overflows : received.damaged) =
                    total - std::exchange(drops_, total);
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
        ByteView rest = space.bytes(i);
        do {
            received.datagram = rest.first(segment);
            deliver(received);
            rest = rest.from(segment);
            received.overflows = received.damaged = 0;
        } while (!rest.empty());
    }
    return count == ReceiveSpace::kBatch;
}

} // namespace surelink
