#include <click/config.h>

#include "surelinklockstep.hh"

#include <click/router.hh>

#include "elements/api/randomness.hh"

#include <cerrno>
#include <poll.h>
#include <sstream>
#include <sys/socket.h>
#include <sys/un.h>

CLICK_DECLS
using namespace surelink;

namespace {

constexpr size_t kMaxLine = 4096, kMaxData = 65536;
constexpr Duration kLongestRun = 24h;

// Unlike the calls that follow it, poll() ends on any signal.
bool await(const Descriptor& descriptor, short event) {
    pollfd watched{descriptor.get(), event, 0};
    return poll(&watched, 1, -1) > 0;
}

} // namespace

int SurelinkLockstep::configure(Vector<String>& conf, ErrorHandler* errh) {
    String path;
    if (Args(conf, this, errh).read_mp("FILENAME", FilenameArg(), path).complete() < 0)
        return -1;
    path_ = to_std(path);
    if (path_.empty() || path_.size() >= sizeof(sockaddr_un::sun_path))
        return errh->error("FILENAME must have 1 to 107 bytes");
    if (!Clock::simulated())
        return errh->error("this needs --simtime; in real time, use a ControlSocket");
    greeting_ = "Click::ControlSocket/1.3 lockstep";
    if (is_seeded(this))
        greeting_ += " " + std::to_string(random_number(random_of(this)));
    return 0;
}

int SurelinkLockstep::initialize(ErrorHandler* errh) {
    sockaddr_un address{};
    address.sun_family = AF_UNIX;
    path_.copy(address.sun_path, path_.size());
    Descriptor listener(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
    if (!listener ||
        bind(listener.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) < 0 ||
        listen(listener.get(), 1) < 0)
        return errh->error("%s: %s", path_.c_str(), strerror(errno));
    listener_ = std::move(listener);
    now_ = std::chrono::ceil<std::chrono::milliseconds>(Clock::now());
    timer_.initialize(this);
    timer_.schedule_at_steady(to_timestamp(Clock::to_monotonic(now_)));
    return 0;
}

void SurelinkLockstep::cleanup(CleanupStage) {
    if (listener_)
        unlink(path_.c_str());
}

void SurelinkLockstep::run_timer(Timer*) {
    const bool told =
        client_ ? send("200 " + std::to_string(now_.time_since_epoch().count()) + "\r\n") : greet();
    if (told && serve())
        return timer_.schedule_at_steady(to_timestamp(Clock::to_monotonic(now_)));
    client_ = Descriptor();
    // As a signal would, this takes a DriverManager past all its waits.
    Element* root = router()->root_element();
    Router::handler(root, "stop")->call_write("1000000", root, ErrorHandler::default_handler());
}

bool SurelinkLockstep::greet() {
    if (await(listener_, POLLIN))
        client_ = Descriptor(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
    return client_ && send(greeting_ + "\r\n");
}

// Until the client asks for time to pass.
bool SurelinkLockstep::serve() {
    while (true) {
        while (received_.find('\n') == std::string::npos)
            if (received_.size() > kMaxLine || !receive())
                return false;
        const size_t length = received_.find('\n') + 1;
        std::istringstream words(received_.substr(0, length));
        received_.erase(0, length);

        std::string verb, name;
        uint64_t number = 0;
        words >> verb;
        bool going = true;
        if (verb == "RUN" && words >> number && number <= uint64_t(kLongestRun.count())) {
            now_ += Duration(number);
            return true;
        }
        if (verb == "READ" && words >> name) {
            going = call(name, std::nullopt);
        } else if (verb == "WRITEDATA" && words >> name >> number && number <= kMaxData) {
            while (going && received_.size() < number)
                going = receive();
            going = going && call(name, received_.substr(0, number));
            received_.erase(0, number);
        } else {
            going = send("500 expected READ, WRITEDATA or RUN\r\n") && verb != "WRITEDATA";
        }
        if (!going)
            return false;
    }
}

bool SurelinkLockstep::call(const std::string& name, const std::optional<std::string>& value) {
    const size_t dot = name.find('.');
    Element* element = dot == std::string::npos
                           ? router()->root_element()
                           : router()->find(String(name.substr(0, dot).c_str()));
    const Handler* handler =
        element ? Router::handler(element, name.substr(dot + 1).c_str()) : nullptr;
    if (!handler || !(value ? handler->writable() : handler->readable()))
        return send("511 there is no such handler as " + name + "\r\n");
    if (!value) {
        const std::string data = to_std(handler->call_read(element));
        return send("200 OK\r\nDATA " + std::to_string(data.size()) + "\r\n" + data);
    }
    const String data(value->data(), static_cast<int>(value->size()));
    return send(handler->call_write(data, element, ErrorHandler::default_handler()) < 0
                    ? "520 " + name + " refuses that\r\n"
                    : "200 OK\r\n");
}

bool SurelinkLockstep::receive() {
    char bytes[kMaxLine];
    const ssize_t size = await(client_, POLLIN) ? recv(client_.get(), bytes, sizeof bytes, 0) : -1;
    received_.append(bytes, std::max<ssize_t>(size, 0));
    return size > 0;
}

bool SurelinkLockstep::send(const std::string& text) {
    for (size_t sent = 0; sent < text.size();) {
        const ssize_t size = await(client_, POLLOUT)
                                 ? ::send(client_.get(), &text[sent], text.size() - sent,
                                          MSG_NOSIGNAL | MSG_DONTWAIT)
                                 : -1;
        if (size <= 0)
            return false;
        sent += size;
    }
    return true;
}

CLICK_ENDDECLS
ELEMENT_REQUIRES(userlevel)
EXPORT_ELEMENT(SurelinkLockstep)
