// Delay, loss, policing, reordering and duplication for one link of the lab, on kernels without netem.
//
//   lab-wire DEVICE0 DEVICE1
//
// It relays frames between the two devices. Each line on standard input sets one direction, and is
// answered with "ok"; the end of input ends the program.
//
//   FROM DELAY_SECONDS LOSS_SHARE POLICER_BITS_PER_SECOND REORDERED_SHARE DUPLICATED_SHARE
//
// FROM is 0 or 1, and no policer is 0.
#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <random>
#include <vector>

#include <arpa/inet.h>
#include <net/if.h>
#include <poll.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <linux/if_ether.h>
#include <linux/if_packet.h>

namespace {

constexpr size_t kMaxHeld = 256 << 20; // bytes in a direction: 2 s at 1 Gbit/s
constexpr int kOffloadHeader = 10;     // keeps unfinished checksums marked as such
constexpr double kPolicerBurst = 0.01; // seconds at its rate, and at least five full frames
constexpr double kStraggle = 0.005;    // seconds by which a reordered frame is held back

double now() {
    return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch())
        .count();
}

int open_device(const char* name) {
    const int fd = socket(AF_PACKET, SOCK_RAW | SOCK_NONBLOCK, 0), on = 1, buffer = 16 << 20;
    sockaddr_ll address{};
    address.sll_family = AF_PACKET;
    address.sll_protocol = htons(ETH_P_ALL);
    address.sll_ifindex = static_cast<int>(if_nametoindex(name));
    for (const int option : {SO_RCVBUF, SO_SNDBUF, SO_RCVBUFFORCE, SO_SNDBUFFORCE})
        setsockopt(fd, SOL_SOCKET, option, &buffer, sizeof buffer);
    if (fd < 0 || address.sll_ifindex == 0 ||
        setsockopt(fd, SOL_PACKET, PACKET_VNET_HDR, &on, sizeof on) < 0 ||
        setsockopt(fd, SOL_PACKET, PACKET_IGNORE_OUTGOING, &on, sizeof on) < 0 ||
        bind(fd, reinterpret_cast<sockaddr*>(&address), sizeof address) < 0) {
        perror(name);
        exit(1);
    }
    return fd;
}

class Direction {
  public:
    Direction(int from, int to) : from_(from), to_(to) {}

    void set(double delay, double loss, double policer, double reorder, double duplicate) {
        reorder_ = reorder;
        duplicate_ = duplicate;
        delay_ = delay;
        loss_ = loss;
        policer_ = policer;
    }

    void receive() {
        static std::array<uint8_t, 1 << 17> buffer;
        for (int i = 0; i < 64; ++i) {
            const ssize_t size = recv(from_, buffer.data(), buffer.size(), 0);
            if (size < kOffloadHeader + ETH_HLEN)
                return;
            if (held_ + size > kMaxHeld || !admit(size - kOffloadHeader))
                continue;
            for (int copies = happens(duplicate_) ? 2 : 1; copies != 0; --copies) {
                const bool late = happens(reorder_);
                held_ += size;
                (late ? stragglers_ : frames_)
                    .push_back(
                        {now() + delay_ + late * kStraggle, {buffer.data(), buffer.data() + size}});
            }
        }
    }

    // Other frames keep their order, also when the delay is lowered. Returns when the next one is due.
    double transmit() { return std::min(transmit(frames_), transmit(stragglers_)); }

  private:
    struct Frame {
        double due;
        std::vector<uint8_t> bytes;
    };

    double transmit(std::deque<Frame>& frames) {
        for (; !frames.empty(); frames.pop_front()) {
            const Frame& frame = frames.front();
            if (frame.due > now())
                return frame.due;
            send(to_, frame.bytes.data(), frame.bytes.size(), 0); // the queue behind may refuse it
            held_ -= frame.bytes.size();
        }
        return now() + 3600;
    }

    bool happens(double share) { return std::uniform_real_distribution<>()(random_) < share; }

    bool admit(size_t size) {
        if (happens(loss_))
            return false;
        if (policer_ == 0)
            return true;
        const double time = now(), paid_until = std::max(paid_until_, time) + size * 8.0 / policer_;
        if (paid_until - time > std::max(kPolicerBurst, 5 * ETH_FRAME_LEN * 8 / policer_))
            return false;
        paid_until_ = paid_until;
        return true;
    }

    int from_, to_;
    double delay_ = 0, loss_ = 0, policer_ = 0, reorder_ = 0, duplicate_ = 0, paid_until_ = 0;
    std::mt19937 random_{std::random_device()()};
    std::deque<Frame> frames_, stragglers_;
    size_t held_ = 0;
};

// The lab writes one whole line, and waits for the answer.
bool obey(std::array<Direction, 2>& directions) {
    std::array<char, 256> line{};
    if (read(STDIN_FILENO, line.data(), line.size() - 1) <= 0)
        return false;
    std::array<double, 6> values{};
    char* rest = line.data();
    for (double& value : values)
        value = strtod(rest, &rest);
    directions[values[0] != 0].set(values[1], values[2], values[3], values[4], values[5]);
    return write(STDOUT_FILENO, "ok\n", 3) == 3;
}

} // namespace

int main(int argc, char** argv) {
    if (argc != 3) {
        fputs("usage: lab-wire DEVICE0 DEVICE1\n", stderr);
        return 2;
    }
    // Above the gateways: a wire is not held up by the hosts at its ends.
    const sched_param priority{30};
    sched_setscheduler(0, SCHED_FIFO, &priority);
    prctl(PR_SET_TIMERSLACK, 1);

    const int first = open_device(argv[1]), second = open_device(argv[2]);
    std::array<Direction, 2> directions{{{first, second}, {second, first}}};
    std::array<pollfd, 3> watched{
        {{first, POLLIN, 0}, {second, POLLIN, 0}, {STDIN_FILENO, POLLIN, 0}}};
    while (true) {
        const double due = std::min(directions[0].transmit(), directions[1].transmit());
        const auto nanoseconds = static_cast<int64_t>(std::max(0.0, due - now()) * 1e9);
        const timespec wait{nanoseconds / 1'000'000'000, nanoseconds % 1'000'000'000};
        if (ppoll(watched.data(), watched.size(), &wait, nullptr) <= 0)
            continue;
        for (size_t i = 0; i < directions.size(); ++i)
            if (watched[i].revents)
                directions[i].receive();
        if (watched[2].revents && !obey(directions))
            return 0;
    }
}
