#include <click/config.h>

#include "surelinktun.hh"

#include <click/router.hh>

#include <cerrno>
#include <fcntl.h>
#include <net/if.h>
#include <set>
#include <system_error>
#include <sched.h>
#include <sys/uio.h>

CLICK_DECLS
using namespace surelink;

namespace {

constexpr size_t kMaxToWrite = 8192; // packets; 30 ms at 3 Gbit/s
constexpr size_t kJoinedAtOnce = 32, kCutAtOnce = 64;
constexpr Duration kBudgetPeriod = 1ms;
constexpr Duration kLongestTurn = 100us; // then the WAN and the handlers get theirs

bool read_prefixes(const char* keyword, const String& text, bool host_bits,
                   std::vector<Prefix>& out, ErrorHandler* errh) {
    for (const std::string& word : words_of(text)) {
        const std::optional<Prefix> prefix = Prefix::parse(word);
        if (!prefix || (prefix->has_host_bits() && !host_bits)) {
            errh->error("%s: %s should look like %s", keyword, word.c_str(),
                        host_bits ? "10.9.0.1/24" : "10.2.0.0/24");
            return false;
        }
        out.push_back(*prefix);
    }
    return true;
}

// Calls `change` for each of `these` that is not among `those`.
// One that fails does not keep the others from being made.
int for_difference(const std::vector<Prefix>& these, const std::vector<Prefix>& those,
                   const std::string& device, void (*change)(const std::string&, const Prefix&),
                   ErrorHandler* errh) {
    std::set<std::pair<std::array<uint8_t, 16>, unsigned>> known;
    for (const Prefix& prefix : those)
        known.emplace(prefix.address.bytes, prefix.length);
    int result = 0;
    for (const Prefix& prefix : these) {
        try {
            if (!known.count({prefix.address.bytes, prefix.length}))
                change(device, prefix);
        } catch (const std::system_error& error) {
            result = result < 0 ? result : errh->error("%s", error.what());
        }
    }
    return result;
}

} // namespace

int SurelinkTun::configure(Vector<String>& conf, ErrorHandler* errh) {
    String device, addresses, routes;
    double budget = 0.5;
    if (Args(conf, this, errh)
                .read_mp("DEVNAME", device)
                .read("ADDRESSES", addresses)
                .read("ROUTES", routes)
                .read("MTU", mtu_)
                .read("OFFLOAD", offload_)
                .read("BUDGET", budget)
                .complete() < 0 ||
        !read_prefixes("ADDRESSES", addresses, true, addresses_, errh) ||
        !read_prefixes("ROUTES", routes, false, routes_, errh))
        return -1;
    device_name_ = to_std(device);
    if (device_name_.empty() || device_name_.size() >= IFNAMSIZ ||
        device_name_.find_first_of("%/: \t") != std::string::npos)
        return errh->error(
            "DEVNAME must be 1 to 15 characters, with no space, slash, colon or percent sign");
    if (mtu_ < 576 || mtu_ > kMaxInnerPacket)
        return errh->error("MTU must be from 576 to 9000");
    if (!(budget >= 0.05 && budget <= 1))
        return errh->error("BUDGET must be from 0.05 to 1");
    if (Clock::simulated())
        return errh->error("a device cannot follow simulated time; use FromDump and ToDump");
    budget_ = from_seconds(budget * to_seconds(kBudgetPeriod));
    return 0;
}

SurelinkTun* SurelinkTun::predecessor(Element* old) const {
    auto* before = same_class<SurelinkTun>(old);
    return before && before->device_name_ == device_name_ ? before : nullptr;
}

int SurelinkTun::initialize(ErrorHandler* errh) {
    if (join_clock(errh) < 0)
        return -1;
    if (const SurelinkTun* before = predecessor(hotswap_element())) {
        // The device is left as it is until the swap is certain.
        device_ = Descriptor(fcntl(before->device_.get(), F_DUPFD_CLOEXEC, 0));
        if (!device_)
            return errh->error("%s", strerror(errno));
    } else if (set_up(nullptr, errh) < 0) {
        return -1;
    }
    buffer_.resize(sizeof(OffloadHeader) + kIpv6Header + kMaxOffloadPacket);
    writer_ = [this](const OffloadHeader& header, ByteView packet, size_t segments) {
        write_one(header, packet, segments);
    };
    clock().add(this);
    add_select(device_.get(), SELECT_READ);
    task_.initialize(this, false);
    return 0;
}

int SurelinkTun::set_up(const SurelinkTun* before, ErrorHandler* errh) {
    const std::vector<Prefix> none;
    const auto& old_addresses = before ? before->addresses_ : none;
    const auto& old_routes = before ? before->routes_ : none;
    try {
        if (!before)
            device_ = tun::open(device_name_);
        use_offloads(offload_ ? tun::Offloads::tcp_and_udp : tun::Offloads::none);
        tun::bring_up(device_name_, mtu_);
    } catch (const std::system_error& error) {
        return errh->error("%s", error.what());
    }
    // In this order, since an address takes its subnet's other addresses and routes with it.
    const int result = std::min({
        for_difference(old_routes, routes_, device_name_, tun::remove_route, errh),
        for_difference(old_addresses, addresses_, device_name_, tun::remove_address, errh),
        for_difference(addresses_, none, device_name_, tun::add_address, errh),
        for_difference(routes_, old_routes, device_name_, tun::add_route, errh),
        for_difference(before ? routes_ : none, none, device_name_, tun::restore_route, errh),
    });
    set_up_ = result == 0;
    return result;
}

void SurelinkTun::use_offloads(tun::Offloads wanted) {
    const tun::Offloads granted = tun::set_offloads(device_, wanted);
    offload_ = granted != tun::Offloads::none;
    coalescer_.joins_udp = granted == tun::Offloads::tcp_and_udp;
}

void SurelinkTun::take_state(Element* old, ErrorHandler* errh) {
    SurelinkTun* before = predecessor(inherit<SurelinkTun>(old));
    if (!before)
        return;
    before->coalescer_.flush(before->writer_);
    to_write_.swap(before->to_write_);
    buffer_.swap(before->buffer_);
    buffered_ = before->buffered_;
    next_segment_ = std::exchange(before->next_segment_, 0);
    schedule(task_);
    reads_ = before->reads_;
    writes_ = before->writes_;
    written_ = before->written_;
    set_up(before, errh);
}

void SurelinkTun::cleanup(CleanupStage) {
    if (device_)
        remove_select(device_.get(), SELECT_READ);
    device_ = Descriptor();
}

template <class Step>
bool SurelinkTun::work(Direction direction, const Step& step) {
    const Time start = Clock::now();
    if (start >= period_end_) {
        period_end_ = start + kBudgetPeriod;
        spent_ = {};
    }
    const auto left = [&] {
        return std::max(budget_ - spent_[kReading] - spent_[kWriting],
                        budget_ / 2 - spent_[direction]);
    };
    const Time stop = start + std::min(kLongestTurn, left());
    Time now = start;
    for (bool more = true; more && now < stop && !clock().due(now); now = Clock::now())
        more = step(now);
    spent_[direction] += now - start;
    const bool spent = left() <= 0s;
    if (spent) {
        resume_at_ = period_end_;
        clock().wake(*this);
    }
    // Click may run a task many times over before it looks at the clock's descriptor.
    if (clock().due(now))
        clock().run();
    else if (now >= stop)
        sched_yield(); // or another gateway on this CPU, at our priority, would wait for all of it
    return !spent || resume_at_ == kNever;
}

void SurelinkTun::on_readable(int) {
    if (!(reading_ = work(kReading, [this](Time now) { return read_one(now); })))
        remove_select(device_.get(), SELECT_READ);
    else if (next_segment_ != 0) // the device may have nothing more to wake us with
        schedule(task_);
}

void SurelinkTun::on_deadline(Time) {
    resume_at_ = kNever;
    if (!std::exchange(reading_, true))
        add_select(device_.get(), SELECT_READ);
    if (!std::exchange(writing_, true) || next_segment_ != 0)
        schedule(task_);
}

// The buffers that come back from a queue have left the cache, so each is fetched a packet ahead.
WritablePtr SurelinkTun::take_packet(size_t length) {
    if (!spare_ || spare_->length() != length)
        spare_ = make_packet(length);
    WritablePtr packet = std::exchange(spare_, make_packet(length));
    if (spare_)
        prefetch(bytes_of(*spare_));
    return packet;
}

bool SurelinkTun::read_one(Time now) {
    const ssize_t size =
        next_segment_ ? ssize_t(buffered_) : read(device_.get(), buffer_.data(), buffer_.size());
    if (size < 0 && errno == EBADFD) {
        click_chatter("%s: the device %s has been deleted", name().c_str(), device_name_.c_str());
        remove_select(device_.get(), SELECT_READ);
        router()->please_stop_driver();
    }
    if (size <= static_cast<ssize_t>(sizeof(OffloadHeader)))
        return false;
    buffered_ = size;
    reads_ += next_segment_ == 0;
    const Clock::Batch batch(now);
    OffloadHeader header;
    std::memcpy(&header, buffer_.data(), sizeof header);

    struct {
        WritablePtr packet;
        Time now;
    } next{nullptr, now};
    const auto allocate = [this, &next](size_t length) {
        next.packet = take_packet(length);
        return next.packet ? writable_bytes_of(*next.packet) : MutableBytes();
    };
    const auto emit = [this, &next] {
        ByteView inner = bytes_of(*next.packet);
        if (const Rejection rejection = ip::trim(inner))
            return count_drop(*rejection);
        mark_ip_header(*next.packet);
        anno::set_time(*next.packet, next.now);
        ++count_;
        push_if_wanted(0, std::move(next.packet));
    };
    if (const Rejection rejection =
            segment_some(header, ByteView(buffer_).first(size).from(sizeof header), next_segment_,
                         kCutAtOnce, allocate, emit))
        count_drop(*rejection);
    return true;
}

// A write runs the kernel's forwarding, so its cost is the far LAN's to choose. Done here, it would
// come between reading the WAN and filling a slot.
void SurelinkTun::on_push(int, PacketPtr packet) {
    if (to_write_.size() == kMaxToWrite)
        return count_drop(Drop::overflow);
    to_write_.push_back(std::move(packet));
    if (writing_)
        schedule(task_);
}

void SurelinkTun::on_task() {
    if (next_segment_ != 0 && reading_)
        on_readable(device_.get());
    writing_ = work(kWriting, [this](Time) { return write_some(); });
    if (writing_ && (!to_write_.empty() || !coalescer_.empty()))
        schedule(task_);
}

// Up to one system call, or what takes about as long.
bool SurelinkTun::write_some() {
    if (to_write_.empty()) {
        coalescer_.flush(writer_);
        return false;
    }
    const uint64_t before = writes_;
    for (size_t left = std::min(to_write_.size(), kJoinedAtOnce); left && writes_ == before; --left)
        write_next();
    return true;
}

void SurelinkTun::write_next() {
    if (to_write_.size() > 2) {
        __builtin_prefetch(to_write_[2].get());
        prefetch(bytes_of(*to_write_[1]));
    }
    ByteView inner;
    if (const Rejection rejection = find_ip(*to_write_.front(), inner))
        count_drop(*rejection);
    else if (offload_)
        coalescer_.handle_packet(inner, writer_);
    else
        write_one(OffloadHeader(), inner, 1);
    to_write_.pop_front();
}

void SurelinkTun::write_one(const OffloadHeader& header, ByteView packet, size_t segments) {
    const iovec parts[] = {{const_cast<OffloadHeader*>(&header), sizeof header},
                           {const_cast<uint8_t*>(packet.data()), packet.size()}};
    ++writes_;
    if (writev(device_.get(), parts, 2) >= 0) {
        written_ += segments;
        return;
    }
    if (segments == 1 || errno != EINVAL)
        return count_drop(Drop::write_error, segments);

    // This kernel takes no joined packets after all.
    use_offloads(header.type == OffloadHeader::kUdp ? tun::Offloads::tcp : tun::Offloads::none);
    Bytes single;
    const auto allocate = [&](size_t length) {
        single.resize(length);
        return MutableBytes(single);
    };
    segment(header, packet, allocate, [&] { write_one(OffloadHeader(), single, 1); });
}

void SurelinkTun::add_handlers() {
    expose_counters([this] { reads_ = writes_ = written_ = 0; });
    expose("reads", [this] { return reads_; });
    expose("writes", [this] { return writes_; });
    expose("written", [this] { return written_; });
    expose("set_up", [this] { return set_up_; });
    expose("devname", [this] { return device_name_; });
    expose("offloads", [this] { return coalescer_.joins_udp ? "tso uso" : offload_ ? "tso" : ""; });
}

CLICK_ENDDECLS
ELEMENT_REQUIRES(userlevel)
EXPORT_ELEMENT(SurelinkTun)
