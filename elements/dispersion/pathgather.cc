#include <click/config.h>

#include "pathgather.hh"

CLICK_DECLS
using namespace surelink;

int PathGather::configure(Vector<String>& conf, ErrorHandler* errh) {
    String scheme = "split", key_file;
    Timestamp timeout = to_timestamp(5s);
    if (Args(conf, this, errh)
                .read_p("SCHEME", WordArg(), scheme)
                .read("TIMEOUT", timeout)
                .read("CAPACITY", capacity_)
                .read("KEY_FILE", key_file)
                .complete() < 0 ||
        !read_scheme(scheme, scheme_, errh) || !read_scrambler(key_file, scrambler_, errh))
        return -1;
    timeout_ = to_duration(timeout);
    if (timeout_ < 1ms || timeout_ > 60s)
        return errh->error("TIMEOUT must be from 1ms to 60s");
    if (capacity_ < 100'000 || capacity_ > 1'000'000'000)
        return errh->error("CAPACITY must be from 100000 to 1000000000 bytes");
    gatherer_.set_limits(timeout_, capacity_);
    return 0;
}

void PathGather::take_state(Element* old, ErrorHandler*) {
    PathGather* before = inherit<PathGather>(old);
    if (!before || before->scheme_ != scheme_)
        return;
    std::swap(gatherer_, before->gatherer_);
    gatherer_.set_limits(timeout_, capacity_);
    clock().wake(*this);
}

void PathGather::on_push(int, PacketPtr share) {
    ByteView bytes;
    if (const Rejection rejection = find_ip(*share, bytes))
        return count_drop(*rejection);
    const std::optional<ShareHeader> header = ShareHeader::read(bytes);
    if (!header || header->scheme != scheme_)
        return count_drop(Drop::not_dispersed);
    if (const Rejection rejection =
            gatherer_.handle_share(*header, bytes.from(kShareHeader), Clock::now(), whole_))
        count_drop(*rejection);
    count_given_up();
    clock().wake(*this);
    if (!whole_.empty())
        restore();
}

void PathGather::restore() {
    ByteView inner = whole_;
    if (scheme_ == Scheme::scramble)
        scrambler_->descramble(whole_);
    else if (packager_.open(whole_))
        inner = inner.first(inner.size() - Packager::kOverhead);
    else
        return count_drop(Drop::bad_share);
    if (ip::trim(inner))
        return count_drop(Drop::bad_share);
    WritablePtr packet = copy_packet(inner);
    if (!packet)
        return count_drop(Drop::no_memory);
    mark_ip_header(*packet);
    anno::set_time(*packet, Clock::now());
    ++count_;
    output(0).push(packet.release());
}

void PathGather::on_deadline(Time now) {
    gatherer_.handle_time(now);
    count_given_up();
}

void PathGather::count_given_up() {
    if (const uint64_t packets = gatherer_.take_given_up())
        count_drop(Drop::incomplete, packets);
}

void PathGather::add_handlers() {
    expose_counters();
    expose("waiting", [this] { return gatherer_.waiting(); });
    expose("bytes", [this] { return gatherer_.bytes(); });
}

CLICK_ENDDECLS
ELEMENT_REQUIRES(userlevel)
EXPORT_ELEMENT(PathGather)
