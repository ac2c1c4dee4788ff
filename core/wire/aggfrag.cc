#include "core/wire/aggfrag.hh"

#include "core/net/ip.hh"

namespace surelink {

size_t Packer::fill(MutableBytes payload, const Source& source, size_t room) {
    store16(&payload[0], 0);
    store16(&payload[2], sent_ ? packet_.size() - sent_ : 0);

    const MutableBytes data = payload.from(kAggfragHeader);
    size_t used = 0;
    while (used < data.size()) {
        if (packet_.empty())
            packet_ = source();
        if (packet_.empty() || (sent_ == 0 && used + packet_.size() > room))
            break;
        const ByteView piece = packet_.slice(sent_, data.size() - used);
        copy_bytes(piece, &data[used]);
        used += piece.size();
        sent_ += piece.size();
        if (sent_ == packet_.size()) {
            packet_ = {};
            sent_ = 0;
        }
    }
    std::fill(data.begin() + used, data.end(), 0);
    return used;
}

void Unpacker::handle_payload(ByteView payload, Sink& sink) {
    const size_t header = aggfrag_header_size(payload);
    if (payload.size() < header || payload[0] > 1) {
        sink.on_rejection(payload.size() < header ? Drop::truncated : Drop::unknown_subtype);
        return handle_gap(sink);
    }
    const size_t offset = load16(&payload[2]);
    ByteView data = payload.from(header);
    if (is_all_padding(payload))
        return;

    if (!partial_.empty())
        extend(data, offset, sink);

    for (data = data.from(offset); !data.empty() && ip::version(data) != 0;) {
        const ip::Length length = ip::declared_length(data);
        if (length.rejection)
            return sink.on_rejection(
                *length.rejection); // the next BlockOffset finds the thread again
        if (length.bytes == 0 || length.bytes > data.size())
            return partial_.assign(data.begin(), data.end());
        sink.on_packet(data.first(length.bytes));
        data = data.from(length.bytes);
    }
}

void Unpacker::extend(ByteView data, size_t offset, Sink& sink) {
    const size_t total = partial_.size() + offset;
    if (offset == 0 || total > kMaxInnerPacket)
        return abandon(Drop::bad_offset, sink);
    const ByteView piece = data.first(offset);
    partial_.insert(partial_.end(), piece.begin(), piece.end());

    const ip::Length length = ip::declared_length(partial_);
    if (length.rejection)
        return abandon(*length.rejection, sink);
    if (length.bytes == 0 && partial_.size() < total)
        return; // the length field is still to come
    if (length.bytes != total)
        return abandon(Drop::bad_offset, sink);
    if (partial_.size() == total) {
        sink.on_packet(partial_);
        partial_.clear();
    }
}

void Unpacker::abandon(Drop reason, Sink& sink) {
    if (!partial_.empty())
        sink.on_rejection(reason);
    partial_.clear();
}

} // namespace surelink
