#include "elements/io/udp_channel.hh"

#include "elements/io/socket_address.hh"

#include <cerrno>
#include <netinet/in.h>
#include <netinet/udp.h>
#include <sys/epoll.h>
#include <sys/syscall.h>

namespace surelink {
namespace {

constexpr size_t kSendBatch = 64;
constexpr int kOthersAtOnce = 8;
constexpr Duration kIdleAfter = 60s, kRetryOpeningAfter = 1s;
constexpr uint32_t kMaxSegments = 64, kMaxSegmentedBytes = 65000; // the kernel's limits

// Below this many cells in a slot, segmentation offload saves little; and with it, a capture on the
// sending host shows the slot as one packet. A train uses it all the same.
constexpr uint32_t kSegmentFrom = 16;
constexpr Duration kRetrySegmentingAfter = 30s; // the route may have changed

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

} // namespace

std::shared_ptr<UdpChannel> UdpChannel::open(const UdpSettings& settings, std::string& error,
                                             uint32_t lane, uint32_t lanes) {
    auto self = std::make_shared<UdpChannel>();
    if (!(error = self->main_.open(settings, 0, lane != 0)).empty() ||
        !self->apply(settings, error))
        return nullptr;
    if (!(self->others_ = Descriptor(epoll_create1(EPOLL_CLOEXEC)))) {
        error = strerror(errno);
        return nullptr;
    }
    self->shared_ = lane != 0 || self->main_.share_port(lanes);
    if (!self->shared_ && lanes > 1) {
        error = std::string("cannot share a UDP port among threads: ") + strerror(errno);
        return nullptr;
    }
    return self;
}

bool UdpChannel::apply(const UdpSettings& settings, std::string& error) {
    if (!(error = main_.apply(settings)).empty())
        return false;
    for (auto& entry : ways_)
        entry.second->socket.apply(settings);
    for (auto& entry : spares_)
        entry.second.apply(settings);
    settings_ = settings;
    settings_.port = port();
    segmenting_ = can_segment_ = main_.can_segment();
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
    const socklen_t to_length = to_socket_address(datagrams.to, main_.is_ipv6(), to);
    ControlBuffer control{};
    if (per_message > 1)
        control.add(SOL_UDP, UDP_SEGMENT, static_cast<uint16_t>(datagrams.size));
    if (datagrams.ecn && datagrams.to.address.is_v4())
        control.add(IPPROTO_IP, IP_TOS, int{datagrams.ecn});
    else if (datagrams.ecn)
        control.add(IPPROTO_IPV6, IPV6_TCLASS, int{datagrams.ecn});
    if (datagrams.from || datagrams.device)
        add_origin(control, datagrams, main_.is_ipv6());

    mmsghdr messages[kSendBatch];
    iovec vectors[kSendBatch];
    unsigned n = 0;
    for (uint32_t at = first; at < datagrams.count && n < kSendBatch; at += per_message, ++n) {
        vectors[n] = {const_cast<uint8_t*>(datagrams.data) + size_t{at} * datagrams.size,
                      size_t{std::min(per_message, datagrams.count - at)} * datagrams.size};
        messages[n] = message_of(&to, to_length, vectors[n], control.bytes, control.used);
    }
    const int socket = datagrams.socket < 0 ? descriptor() : datagrams.socket;
    // On 64-bit processors, musl's sendmmsg() makes a system call for each message.
    const auto accepted = static_cast<int>(syscall(SYS_sendmmsg, socket, messages, n, 0));
    if (accepted > 0)
        return std::min(accepted * per_message, datagrams.count - first);
    error = errno;
    return 0;
}

bool UdpChannel::receive(const std::function<void(const Received&)>& deliver) {
    bool more = main_.receive(space_, deliver);
    epoll_event ready[kOthersAtOnce];
    const int count = has_others_ ? epoll_wait(others_.get(), ready, kOthersAtOnce, 0) : 0;
    for (int i = 0; i < count; ++i)
        more |= static_cast<UdpSocket*>(ready[i].data.ptr)->receive(space_, deliver);
    return more || count == kOthersAtOnce;
}

void UdpChannel::listen_to(UdpSocket& socket) {
    epoll_event event{EPOLLIN, {&socket}};
    has_others_ |= epoll_ctl(others_.get(), EPOLL_CTL_ADD, socket.descriptor(), &event) == 0;
}

bool UdpChannel::open_spare(uint8_t name, int device) {
    UdpSettings any_port = settings_;
    any_port.port = 0;
    UdpSocket& spare = spares_[name];
    spare.name = name;
    if (spare.open(any_port, device).empty())
        listen_to(spare);
    else if (spare.descriptor() < 0)
        spares_.erase(name);
    return has_spare(name);
}

std::optional<int> UdpChannel::socket_for(const Datagrams& datagrams, bool lasting, Duration now) {
    if (const auto spare = spares_.find(datagrams.to.local); spare != spares_.end())
        return spare->second.descriptor();
    // Given a source address too, IPv6 takes the device as a hint, unless the socket is bound to it.
    // Such a socket also gets what arrives there, so a device has only one.
    const bool bound = datagrams.device && datagrams.from && !datagrams.to.address.is_v4();
    const WayName name = bound
                             ? WayName({}, {}, datagrams.device)
                             : WayName(datagrams.to.address.bytes,
                                       datagrams.from.value_or(Address()).bytes, datagrams.device);
    const auto found = ways_.find(name);
    Way* way = found != ways_.end() ? found->second.get()
               : lasting || bound   ? open_way(name, bound ? datagrams.device : 0, now)
                                    : nullptr;
    if (!way)
        return bound ? std::nullopt : std::optional(-1);
    way->last_used = now;
    return way->socket.descriptor();
}

UdpChannel::Way* UdpChannel::open_way(const WayName& name, int bound_to, Duration now) {
    if (!shared_ || now < retry_opening_)
        return nullptr;
    retry_opening_ = now + kRetryOpeningAfter;
    const auto idle = std::find_if(ways_.begin(), ways_.end(), [now](const auto& entry) {
        return now - entry.second->last_used > kIdleAfter;
    });
    if (idle == ways_.end() && ways_.size() == kMaxWays)
        return nullptr;
    auto fresh = idle == ways_.end() ? std::make_unique<Way>() : nullptr;
    Way* way = fresh ? fresh.get() : idle->second.get();
    if (!way->socket.open(settings_, bound_to, true).empty())
        return nullptr;
    bound_to ? listen_to(way->socket) : way->socket.refuse_input();
    ways_[name] = fresh ? std::move(fresh) : std::move(ways_.extract(idle).mapped());
    retry_opening_ = now;
    return way;
}

} // namespace surelink
