#include "elements/routing/route_watch.hh"

#include "elements/routing/route_messages.hh"
#include "elements/runtime/short_sleeps.hh"

#include <cerrno>
#include <net/if.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <system_error>

#include <linux/rtnetlink.h>

namespace surelink {
namespace {

constexpr int kSocketBuffer = 4 << 20;    // bytes; news beyond that costs a listing
constexpr size_t kLargestRead = 64 << 10; // the kernel's datagrams have half as much
constexpr int kReadsAtOnce = 256;         // then the table is published, if that is due
constexpr Duration kSettle = 100ms;       // the kernel announces a change before it flushes routes
constexpr Duration kListEvery = 60s;      // for whatever makes no news
constexpr Duration kShortestRest = 2ms;   // between tables
constexpr int kRestFactor = 2;            // after a listing or a table, in times its length

void check(bool succeeded) {
    if (!succeeded)
        throw std::system_error(errno, std::generic_category(), "cannot follow the routes");
}

// Strict timing moves the graph off the sender's CPU, which may happen after this thread has begun.
void keep_to_the_graphs_cpus() {
    cpu_set_t cpus;
    if (sched_getaffinity(getpid(), sizeof cpus, &cpus) == 0)
        sched_setaffinity(0, sizeof cpus, &cpus);
}

} // namespace

RouteWatch::RouteWatch(std::string device)
    : device_(std::move(device)),
      socket_(socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_ROUTE)),
      stop_(eventfd(0, EFD_CLOEXEC)), buffer_(kLargestRead) {
    check(socket_ && stop_);
    const int fd = socket_.get(), next_hops = RTNLGRP_NEXTHOP;
    if (setsockopt(fd, SOL_SOCKET, SO_RCVBUFFORCE, &kSocketBuffer, sizeof kSocketBuffer) < 0)
        setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &kSocketBuffer, sizeof kSocketBuffer);
    sockaddr_nl own{AF_NETLINK, 0, 0,
                    RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV4_ROUTE | RTMGRP_IPV6_ROUTE};
    socklen_t length = sizeof own;
    check(bind(fd, reinterpret_cast<sockaddr*>(&own), length) == 0 &&
          getsockname(fd, reinterpret_cast<sockaddr*>(&own), &length) == 0);
    port_ = own.nl_pid;
    setsockopt(fd, SOL_NETLINK, NETLINK_ADD_MEMBERSHIP, &next_hops, sizeof next_hops); // Linux 5.3
    thread_ = std::thread([this] { run(); });
    // It must not keep the graph's priority. Nor does this policy preempt a graph that has none.
    const sched_param ordinary{};
    pthread_setschedparam(thread_.native_handle(), SCHED_BATCH, &ordinary);
}

RouteWatch::~RouteWatch() {
    eventfd_write(stop_.get(), 1);
    thread_.join();
}

void RouteWatch::run() {
    begin_thread("surelink-routes");
    while (wait()) {
        keep_to_the_graphs_cpus();
        const bool drained = read_some();
        const Duration now = monotonic_now();
        if (mirror_.poll_doubt())
            list_at_ = std::min(list_at_, std::max(now + kSettle, list_rested_));
        // After an overflow, the kernel drops news without a word until the socket is empty.
        if (drained && !listing_ && now >= list_at_)
            begin_listing();
        unpublished_ |= has_listed_ && (mirror_.poll_change() || !has_published_);
        if (unpublished_ && now >= publish_rested_)
            publish();
    }
}

// Returns false once the thread is to end.
bool RouteWatch::wait() {
    const Duration now = monotonic_now();
    Duration until = listing_ ? now + kListEvery : list_at_;
    until = unpublished_ ? std::min(until, publish_rested_) : until;
    const timespec patience = to_timespec(std::max(until - now, Duration::zero()));
    pollfd watched[] = {{stop_.get(), POLLIN, 0}, {socket_.get(), POLLIN, 0}};
    ppoll(watched, 2, &patience, nullptr);
    return watched[0].revents == 0;
}

// Returns whether the socket is empty.
bool RouteWatch::read_some() {
    for (int i = 0; i < kReadsAtOnce; ++i) {
        const ssize_t size = recv(socket_.get(), buffer_.data(), buffer_.size(), 0);
        if (size < 0 && errno == EAGAIN)
            return true;
        if (size < 0)
            mirror_.handle_gap();
        ByteView rest = ByteView(buffer_).first(std::max<ssize_t>(size, 0));
        for (nlmsghdr header{}; rest.size() >= sizeof header;) {
            std::memcpy(&header, rest.data(), sizeof header);
            if (header.nlmsg_len < sizeof header || header.nlmsg_len > rest.size())
                break;
            handle(header.nlmsg_type, header.nlmsg_flags, listing_ && header.nlmsg_pid == port_,
                   rest.first(header.nlmsg_len).from(sizeof header));
            rest = rest.from(std::min<size_t>(NLMSG_ALIGN(header.nlmsg_len), rest.size()));
        }
    }
    return false;
}

void RouteWatch::handle(uint16_t type, uint16_t flags, bool is_listed, ByteView body) {
    using News = RouteMirror::News;
    if (is_listed && (type == NLMSG_DONE || type == NLMSG_ERROR))
        return end_listing(type == NLMSG_DONE && (body.size() < 4 || load32(body.data()) == 0));
    if (type == RTM_NEWLINK || type == RTM_DELLINK || type == RTM_DELADDR || type == RTM_DELNEXTHOP)
        return mirror_.handle_gap();
    if (type != RTM_NEWROUTE && type != RTM_DELROUTE)
        return;
    std::optional<KernelRoute> route = read_route(body, device_number_);
    if (route && is_listed)
        mirror_.handle_listed(std::move(*route));
    else if (!is_listed) // even a route that is of no use here can disturb a listing
        mirror_.handle_news(type == RTM_DELROUTE    ? News::removed
                            : flags & NLM_F_REPLACE ? News::replaced
                                                    : News::added,
                            std::move(route).value_or(KernelRoute{{}, RT_TABLE_UNSPEC, 0, {}}));
}

void RouteWatch::begin_listing() {
    const struct {
        nlmsghdr header;
        rtmsg all;
    } request{{sizeof request, RTM_GETROUTE, NLM_F_REQUEST | NLM_F_DUMP, 1, 0}, {}};
    device_number_ = static_cast<int>(if_nametoindex(device_.c_str()));
    listing_began_ = monotonic_now();
    list_at_ = listing_began_ + kListEvery;
    listing_ = true;
    mirror_.begin_listing();
    if (send(socket_.get(), &request, sizeof request, 0) < 0)
        end_listing(false);
}

void RouteWatch::end_listing(bool complete) {
    const Duration now = monotonic_now();
    listing_ = false;
    list_rested_ = now + kRestFactor * (now - listing_began_);
    list_at_ = std::max(list_at_, list_rested_);
    has_listed_ |= complete;
    if (complete)
        mirror_.end_listing();
    else
        mirror_.handle_gap();
}

void RouteWatch::publish() {
    const Duration began = thread_cpu_time();
    mirror_.write_to(tables_[writing_]);
    writing_ = between_.exchange(writing_ | kFresh) & ~kFresh;
    unpublished_ = false;
    publish_rested_ =
        monotonic_now() + std::max(kShortestRest, kRestFactor * (thread_cpu_time() - began));
    if (!std::exchange(has_published_, true))
        first_table_.set_value();
}

} // namespace surelink
