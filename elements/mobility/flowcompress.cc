#include <click/config.h>

#include "flowcompress.hh"

#include "elements/api/randomness.hh"

CLICK_DECLS
using namespace surelink;

int FlowCompress::configure(Vector<String>& conf, ErrorHandler* errh) {
    using Mode = CompressionChooser::Mode;
    String mode = "flow";
    if (Args(conf, this, errh)
            .read_p("MODE", WordArg(), mode)
            .read("FLOWS", most_flows_)
            .complete() < 0)
        return -1;
    mode_ = to_std(mode);
    if (mode_ != "flow" && mode_ != "tunnel" && mode_ != "always")
        return errh->error("MODE must be flow, tunnel or always");
    if (most_flows_ > 1'000'000)
        return errh->error("FLOWS must be at most 1000000");
    chooser_.emplace(mode_ == "flow"     ? Mode::flow
                     : mode_ == "tunnel" ? Mode::tunnel
                                         : Mode::always,
                     most_flows_, hash_seed(this));
    return 0;
}

void FlowCompress::take_state(Element* old, ErrorHandler*) {
    FlowCompress* before = inherit<FlowCompress>(old);
    if (!before)
        return;
    counts_ = before->counts_;
    if (mode_ == before->mode_ && most_flows_ == before->most_flows_)
        chooser_.swap(before->chooser_);
}

void FlowCompress::on_push(int, PacketPtr packet) {
    ByteView inner;
    if (const Rejection rejection = find_ip(*packet, inner))
        return count_drop(*rejection);
    if (ip::is_compressed(inner))
        return count_drop(Drop::forged);
    ++count_;
    counts_.bytes += inner.size();
    CompressionChooser::Entry* entry = chooser_->choose(inner, Clock::now());
    if (WritablePtr wrapper = entry ? make_packet(inner.size()) : nullptr) {
        const size_t size = compress(inner, writable_bytes_of(*wrapper));
        entry->note(inner.size(), size ? size : inner.size());
        ++counts_.attempts;
        if (size) {
            ++counts_.compressed;
            counts_.saved += inner.size() - size;
            wrapper->take(inner.size() - size);
            wrapper->copy_annotations(packet.get());
            mark_ip_header(*wrapper);
            packet = std::move(wrapper);
        }
    }
    output(0).push(packet.release());
}

void FlowCompress::add_handlers() {
    expose_counters([this] { counts_ = {}; });
    expose("mode", [this] { return mode_; });
    expose("attempts", [this] { return counts_.attempts; });
    expose("compressed", [this] { return counts_.compressed; });
    expose("bytes", [this] { return counts_.bytes; });
    expose("saved_bytes", [this] { return counts_.saved; });
    expose("flows", [this] { return chooser_->flows(); });
    expose("overflowed", [this] { return chooser_->overflowed(); });
}

CLICK_ENDDECLS
ELEMENT_REQUIRES(userlevel)
EXPORT_ELEMENT(FlowCompress)
