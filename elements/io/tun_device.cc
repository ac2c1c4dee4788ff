#include "elements/io/tun_device.hh"

#include <cerrno>
#include <fcntl.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <system_error>

#include <linux/if_tun.h>
#include <linux/rtnetlink.h>

namespace surelink::tun {
namespace {

// Just ahead of the unreachable routes that `surelink run` leaves in place.
constexpr uint32_t kRouteMetric = 1;

[[noreturn]] void fail(int error, const std::string& what) {
    throw std::system_error(error, std::generic_category(), what);
}

// One request to the kernel's routing socket.
class Request {
  public:
    template <class Body>
    Request(uint16_t type, int flags, const Body& body)
        : removal_(type == RTM_DELADDR || type == RTM_DELROUTE) {
        const nlmsghdr header{0, type, static_cast<uint16_t>(NLM_F_REQUEST | NLM_F_ACK | flags), 1,
                              0};
        append(&header, sizeof header);
        append(&body, sizeof body);
    }

    Request& add(uint16_t type, uint32_t value) { return add(type, &value, sizeof value); }
    Request& add(uint16_t type, const Address& address) {
        return address.is_v4() ? add(type, address.v4_bytes(), 4)
                               : add(type, address.bytes.data(), 16);
    }

    void send(const std::string& what) {
        const auto size = static_cast<uint32_t>(bytes_.size());
        std::memcpy(bytes_.data(), &size, sizeof size);
        const Descriptor link(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE));
        struct {
            nlmsghdr header;
            nlmsgerr result;
        } reply{};
        if (!link || ::send(link.get(), bytes_.data(), size, 0) < 0 ||
            recv(link.get(), &reply, sizeof reply, 0) < 0)
            fail(errno, what);
        const bool already_gone =
            reply.result.error == -ESRCH || reply.result.error == -EADDRNOTAVAIL;
        if (reply.result.error != 0 && !(removal_ && already_gone))
            fail(-reply.result.error, what);
    }

  private:
    Request& add(uint16_t type, const void* value, size_t size) {
        const rtattr attribute{static_cast<uint16_t>(RTA_LENGTH(size)), type};
        append(&attribute, sizeof attribute);
        append(value, size);
        return *this;
    }

    // Everything that is appended here is a multiple of netlink's alignment.
    void append(const void* data, size_t size) {
        bytes_.resize(bytes_.size() + size);
        std::memcpy(&bytes_[bytes_.size() - size], data, size);
    }

    bool removal_;
    Bytes bytes_;
};

uint8_t family(const Prefix& prefix) {
    return prefix.address.is_v4() ? AF_INET : AF_INET6;
}

void change_address(uint16_t type, int flags, const std::string& name, const Prefix& address,
                    const std::string& verb) {
    const ifaddrmsg body{family(address), static_cast<uint8_t>(address.length), IFA_F_NODAD,
                         RT_SCOPE_UNIVERSE, if_nametoindex(name.c_str())};
    Request(type, flags, body)
        .add(IFA_LOCAL, address.address)
        .send("cannot " + verb + " the address " + address.text());
}

void change_route(uint16_t type, int flags, const std::string& name, const Prefix& prefix,
                  const std::string& verb) {
    const rtmsg body{family(prefix),
                     static_cast<uint8_t>(prefix.length),
                     0,
                     0,
                     RT_TABLE_MAIN,
                     RTPROT_STATIC,
                     RT_SCOPE_LINK,
                     RTN_UNICAST,
                     0};
    Request(type, flags, body)
        .add(RTA_DST, prefix.address)
        .add(RTA_OIF, if_nametoindex(name.c_str()))
        .add(RTA_PRIORITY, kRouteMetric)
        .send("cannot " + verb + " the route to " + prefix.text());
}

} // namespace

Descriptor open(const std::string& name) {
    Descriptor device(::open("/dev/net/tun", O_RDWR | O_NONBLOCK | O_CLOEXEC));
    if (!device)
        fail(errno, "cannot open /dev/net/tun");
    ifreq request{};
    name.copy(request.ifr_name, IFNAMSIZ - 1);
    request.ifr_flags = IFF_TUN | IFF_NO_PI | IFF_VNET_HDR;
    if (ioctl(device.get(), TUNSETIFF, &request) < 0)
        fail(errno, "cannot create the TUN device " + name);
    return device;
}

Offloads set_offloads(const Descriptor& device, Offloads wanted) {
    constexpr unsigned long kTcp = TUN_F_CSUM | TUN_F_TSO4 | TUN_F_TSO6;
    constexpr unsigned long kUdp = 0x20 | 0x40; // TUN_F_USO4 and 6, which older headers lack
    if (wanted == Offloads::tcp_and_udp && ioctl(device.get(), TUNSETOFFLOAD, kTcp | kUdp) == 0)
        return wanted;
    if (wanted != Offloads::none && ioctl(device.get(), TUNSETOFFLOAD, kTcp) == 0)
        return Offloads::tcp;
    ioctl(device.get(), TUNSETOFFLOAD, 0UL);
    return Offloads::none;
}

void bring_up(const std::string& name, unsigned mtu) {
    const ifinfomsg body{AF_UNSPEC, 0,     0, static_cast<int>(if_nametoindex(name.c_str())),
                         IFF_UP,    IFF_UP};
    Request(RTM_NEWLINK, 0, body).add(IFLA_MTU, mtu).send("cannot bring up " + name);
}

void add_address(const std::string& name, const Prefix& address) {
    change_address(RTM_NEWADDR, NLM_F_CREATE | NLM_F_REPLACE, name, address, "add");
}

void remove_address(const std::string& name, const Prefix& address) {
    change_address(RTM_DELADDR, 0, name, address, "remove");
}

void add_route(const std::string& name, const Prefix& prefix) {
    change_route(RTM_NEWROUTE, NLM_F_CREATE | NLM_F_EXCL, name, prefix, "add");
}

void restore_route(const std::string& name, const Prefix& prefix) {
    change_route(RTM_NEWROUTE, NLM_F_CREATE | NLM_F_REPLACE, name, prefix, "restore");
}

void remove_route(const std::string& name, const Prefix& prefix) {
    change_route(RTM_DELROUTE, 0, name, prefix, "remove");
}

} // namespace surelink::tun
