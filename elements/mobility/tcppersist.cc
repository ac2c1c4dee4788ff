#include <click/config.h>

#include "tcppersist.hh"

#include <click/router.hh>
#include <click/routervisitor.hh>

#include "elements/api/randomness.hh"

#include <cerrno>

CLICK_DECLS
using namespace surelink;

namespace {

constexpr Duration kRttSettles = 2s;

} // namespace

int TCPPersist::configure(Vector<String>& conf, ErrorHandler* errh) {
    Timestamp limit;
    unsigned buffer = 0, flows = settings_.flows;
    if (Args(conf, this, errh)
            .read_mp("LIMIT", limit)
            .read("BUFFER", buffer)
            .read("BY_RTT", settings_.by_rtt)
            .read("FLOWS", flows)
            .read("FILE", file_name_)
            .complete() < 0)
        return -1;
    settings_ = {to_duration(limit), flows, buffer, settings_.by_rtt};
    if (settings_.limit < 1s || settings_.limit > 30 * 24h)
        return errh->error("LIMIT must be from 1s to 2592000s");
    if (buffer > 1'000'000'000)
        return errh->error("BUFFER must be at most 1000000000 bytes");
    if (flows < 1 || flows > 1'000'000)
        return errh->error("FLOWS must be from 1 to 1000000");
    table_ = std::make_unique<tcp::Persistence>(hash_seed(this));
    table_->configure(settings_, *this);
    return 0;
}

// All that lies on the way to its paths' seals.
std::vector<Element*> TCPPersist::callees() const {
    struct : RouterVisitor {
        bool visit(Element* to, bool is_output, int port, Element*, int, int) override {
            const Layer* layer = layer_at(found.emplace_back(to), is_output, port);
            return !layer || layer->role() != Role::seal;
        }
        std::vector<Element*> found;
    } visitor;
    router()->visit_downstream(const_cast<TCPPersist*>(this), 0, &visitor);
    return visitor.found;
}

int TCPPersist::initialize(ErrorHandler* errh) {
    const auto found = PathStack::measured_after(this, 0, true, errh);
    if (!found || join_clock(errh) < 0)
        return -1;
    for (PathStack* path : paths_ = *found)
        path->sampler.watchers.emplace_back([this] { follow_paths(); });
    measure_at_ = paths_.empty() ? kNever : clock().origin() + kRttSettles;
    clock().add(this);
    return same_class<TCPPersist>(hotswap_element()) ? 0 : open_file(errh);
}

int TCPPersist::open_file(ErrorHandler* errh) {
    if (file_name_.empty())
        return 0;
    auto left = file_.open(to_std(file_name_), settings_.limit);
    if (!left)
        return errh->error("FILE %s: %s", file_name_.c_str(), strerror(errno));
    if (!left->empty() && !paths_.empty())
        follow_paths();
    for (PersistFile::Left& each : *left)
        table_->restore(each.summary, std::move(each.segments), Clock::now());
    clock().wake(*this);
    return 0;
}

void TCPPersist::cleanup(CleanupStage) {
    if (table_)
        file_.close(*table_);
}

void TCPPersist::take_state(Element* old, ErrorHandler* errh) {
    TCPPersist* before = inherit<TCPPersist>(old);
    if (!before)
        return;
    table_.swap(before->table_);
    table_->configure(settings_, *this);
    before->table_->configure(before->settings_, *before);
    measure_at_ = before->measure_at_;
    if (file_name_ == before->file_name_)
        std::swap(file_, before->file_);
    else
        open_file(errh);
    clock().wake(*this);
}

void TCPPersist::follow_paths() {
    set_up(std::any_of(paths_.begin(), paths_.end(), std::mem_fn(&PathStack::passes)));
}

void TCPPersist::set_up(bool up) {
    if (up == table_->up())
        return;
    table_->handle_tunnel(up, Clock::now());
    measure_at_ = up ? Clock::now() + kRttSettles : kNever;
    clock().wake(*this);
}

Time TCPPersist::deadline() const {
    return std::min(table_->deadline(), measure_at_);
}

void TCPPersist::on_deadline(Time now) {
    if (now >= measure_at_) {
        measure_at_ = kNever;
        Duration least = Duration::max();
        for (const PathStack* path : paths_)
            if (path->feedback.round_trip > 0s)
                least = std::min(least, path->feedback.round_trip);
        if (least != Duration::max())
            table_->handle_network(least);
    }
    table_->handle_time(now);
    emit();
}

void TCPPersist::on_push(int port, PacketPtr packet) {
    ByteView inner;
    if (const Rejection rejection = find_ip(*packet, inner))
        return count_drop(*rejection);
    const Time now = Clock::now();
    const bool passes =
        port == 0 ? table_->handle_local(inner, now) : table_->handle_remote(inner, now);
    clock().wake(*this);
    emit();
    if (!passes)
        return count_drop(Drop::held);
    ++count_;
    output(port).push(packet.release());
}

void TCPPersist::emit() {
    while (!made_.empty()) {
        auto [port, packet] = std::move(made_.front());
        made_.pop_front();
        if (!packet) {
            count_drop(Drop::no_memory);
            continue;
        }
        mark_ip_header(*packet);
        anno::set_time(*packet, Clock::now());
        output(port).push(packet.release());
    }
}

void TCPPersist::add_handlers() {
    expose_counters();
    expose("up", [this] { return table_->up(); });
    accept_value<bool>("up", [this](bool up, ErrorHandler* errh) {
        if (!paths_.empty())
            return errh->error("the StealthSamplers say whether the tunnel is up");
        set_up(up);
        return 0;
    });
    expose("state", [this] {
        return table_->up() ? "watching" : table_->expired() ? "expired" : "holding";
    });
    expose("flows", [this] { return table_->flows(); });
    expose("held", [this] { return table_->held(); });
    expose("untracked", [this] { return table_->untracked(); });
    expose("buffering", [this] { return table_->pool().buffering; });
    expose("buffered", [this] { return table_->pool().used; });
    expose("outages", [this] { return table_->outages(); });
    expose("answers", [this] { return table_->pool().answers; });
    expose("promised_bytes", [this] { return table_->pool().promised_bytes; });
    expose("restarts", [this] { return table_->pool().restarts; });
    expose("resent", [this] { return table_->pool().resent; });
    expose("resets", [this] { return table_->pool().resets; });
}

CLICK_ENDDECLS
ELEMENT_REQUIRES(userlevel)
EXPORT_ELEMENT(TCPPersist)
