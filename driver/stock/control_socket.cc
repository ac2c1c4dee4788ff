#include <click/task.hh>
#include <click/timer.hh>

#include "../limits.hh"
#include "../reporting.hh"
#include "../stock_element.hh"
#include "control_protocol.hh"

#include <strings.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

namespace driver {
namespace {

bool try_later() {
    return errno == EAGAIN || errno == EINTR;
}

/// ControlSocket(UNIX, FILENAME [, READONLY, RETRIES]): lets other programs call handlers.
///
/// Each client gets one command a round, so that none holds up the graph, and so that the command
/// after a `hotconfig` reaches the new graph.
class ControlSocket : public StockElement {
  public:
    const char* class_name() const override { return "ControlSocket"; }

    int configure(Vector<String>& conf, ErrorHandler* errh) override {
        String type;
        if (Args(conf, this, errh)
                .read_mp("TYPE", WordArg(), type)
                .read_mp("FILENAME", FilenameArg(), _path)
                .read("READONLY", _read_only)
                .read("RETRIES", _retries)
                .complete() < 0)
            return -1;
        if (strcasecmp(type.c_str(), "UNIX") != 0)
            return errh->error("%s", unsupported("control sockets other than UNIX ones").c_str());
        if (view(_path).size() >= sizeof(sockaddr_un::sun_path))
            return errh->error("filename too long");
        return 0;
    }

    void add_handlers() override { show("filename", _path); }

    Element* hotswap_element() const override {
        auto* old = dynamic_cast<ControlSocket*>(Element::hotswap_element());
        return old && old->_path == _path && old->_listener >= 0 ? old : nullptr;
    }

    int initialize(ErrorHandler* errh) override {
        _task.initialize(this, false);
        _timer.initialize(this);
        return _retries > 0 && hotswap_element() ? 0 : listen_or_retry(errh);
    }

    void take_state(Element* old, ErrorHandler*) override {
        auto* other = static_cast<ControlSocket*>(old);
        if (_listener >= 0) { // the old file had been removed, so the path is ours now
            close(std::exchange(other->_listener, -1));
        } else {
            std::swap(_listener, other->_listener);
            add_select(_listener, SELECT_READ);
        }
        _clients.swap(other->_clients);
        _task.reschedule();
    }

    void cleanup(CleanupStage) override {
        for (auto& [fd, client] : _clients) {
            transmit(fd, client);
            close(fd);
        }
        if (_listener >= 0) {
            close(_listener);
            unlink(_path.c_str());
        }
    }

    void run_timer(Timer*) override {
        if (_listener >= 0)
            add_select(_listener, SELECT_READ);
        else if (listen_or_retry(ErrorHandler::default_handler()) < 0)
            router()->please_stop_driver();
    }

    void selected(int fd, int mask) override {
        if (fd == _listener)
            accept_client();
        else if ((mask & SELECT_READ) && _clients.at(fd).wants_input())
            receive(fd, _clients.at(fd));
        _task.reschedule();
    }

    bool run_task(Task*) override {
        for (auto next = _clients.begin(); next != _clients.end();) {
            auto& [fd, client] = *next++;
            if (!serve(fd, client))
                drop_client(fd);
        }
        return true;
    }

  private:
    static constexpr Timestamp retry_interval = Timestamp::make_sec(1);

    int listen_or_retry(ErrorHandler* errh) {
        sockaddr_un address{};
        address.sun_family = AF_UNIX;
        std::memcpy(address.sun_path, _path.data(), _path.length());
        const int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
        if (fd >= 0 && bind(fd, reinterpret_cast<sockaddr*>(&address), sizeof address) == 0 &&
            listen(fd, limits::clients) == 0) {
            _listener = fd;
            return add_select(fd, SELECT_READ);
        }
        const char* reason = std::strerror(errno);
        if (fd >= 0)
            close(fd);
        if (_retries <= 0)
            return errh->error("%s: %s", _path.c_str(), reason);
        errh->warning("%s: %s (%d tries left)", _path.c_str(), reason, _retries--);
        _timer.schedule_after(retry_interval);
        return 0;
    }

    void accept_client() {
        const int fd = accept4(_listener, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd >= 0 && _clients.size() < limits::clients) {
            _clients.try_emplace(fd);
        } else if (fd >= 0) {
            close(fd);
        } else if (!try_later()) { // out of descriptors, and the listener would stay ready
            remove_select(_listener, SELECT_READ);
            _timer.schedule_after(retry_interval);
        }
    }

    void drop_client(int fd) {
        remove_select(fd, SELECT_READ | SELECT_WRITE);
        close(fd);
        _clients.erase(fd);
    }

    /// False if the connection is over.
    bool serve(int fd, ControlProtocol& client) {
        client.serve(*router(), _read_only);
        if (!transmit(fd, client) || client.finished())
            return false;
        remove_select(fd, SELECT_READ | SELECT_WRITE);
        if (!client.output().empty())
            add_select(fd, SELECT_WRITE);
        else if (client.wants_input())
            add_select(fd, SELECT_READ);
        else
            _task.reschedule();
        return true;
    }

    static void receive(int fd, ControlProtocol& client) {
        char bytes[16384];
        const ssize_t length = recv(fd, bytes, sizeof bytes, 0);
        if (length > 0)
            client.receive({bytes, static_cast<size_t>(length)});
        else if (length == 0 || !try_later())
            client.end_input();
    }

    /// False if the client has gone.
    static bool transmit(int fd, ControlProtocol& client) {
        const std::string_view bytes = client.output();
        const ssize_t length =
            bytes.empty() ? 0 : send(fd, bytes.data(), bytes.size(), MSG_NOSIGNAL);
        if (length > 0)
            client.mark_sent(length);
        return length >= 0 || try_later();
    }

    String _path;
    std::map<int, ControlProtocol> _clients; // by descriptor
    Task _task{this};
    Timer _timer{this};
    int _listener = -1;
    int _retries = 0;
    bool _read_only = false;
};

} // namespace

EXPORT_ELEMENT(ControlSocket)

} // namespace driver
