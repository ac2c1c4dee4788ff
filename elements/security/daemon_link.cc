#include <click/config.h>

#include "elements/security/daemon_link.hh"

#include <cerrno>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

namespace surelink {

bool DaemonLink::listen(const std::string& wanted) {
    sockaddr_un address{};
    address.sun_family = AF_UNIX;
    if (wanted.copy(address.sun_path, sizeof address.sun_path) == sizeof address.sun_path) {
        errno = ENAMETOOLONG;
        return false;
    }
    const auto* name = reinterpret_cast<const sockaddr*>(&address);
    const auto open = [] {
        return Descriptor(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    };
    struct stat found {};
    if (lstat(wanted.c_str(), &found) == 0 && S_ISSOCK(found.st_mode) &&
        connect(open().get(), name, sizeof address) < 0 && errno == ECONNREFUSED)
        ::unlink(wanted.c_str());

    Descriptor made = open();
    if (!made || fchmod(made.get(), S_IRUSR | S_IWUSR) < 0 ||
        bind(made.get(), name, sizeof address) < 0 || ::listen(made.get(), 4) < 0)
        return false;
    listener = std::move(made);
    path = wanted;
    return true;
}

void DaemonLink::unlink() {
    if (listener)
        ::unlink(path.c_str());
}

bool DaemonLink::accept() {
    Descriptor caller(accept4(listener.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (!caller || client)
        return false;
    const int room = 4 << 20; // for the list of a hub's peers
    if (setsockopt(caller.get(), SOL_SOCKET, SO_SNDBUFFORCE, &room, sizeof room) < 0)
        setsockopt(caller.get(), SOL_SOCKET, SO_SNDBUF, &room, sizeof room);
    client = std::move(caller);
    return true;
}

bool DaemonLink::send(const std::string& line, ByteView data) const {
    Bytes record(line.begin(), line.end());
    record.push_back('\n');
    record.insert(record.end(), data.begin(), data.end());
    return client && ::send(client.get(), record.data(), record.size(), MSG_NOSIGNAL) > 0;
}

ssize_t DaemonLink::receive(MutableBytes record) const {
    const ssize_t size = recv(client.get(), record.data(), record.size(), 0);
    return size < 0 && errno != EAGAIN && errno != EINTR ? 0 : size;
}

} // namespace surelink
