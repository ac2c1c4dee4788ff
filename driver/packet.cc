#include <click/packet.hh>

#include "limits.hh"

#include <cstdlib>
#include <new>
#include <utility>

using driver::PacketBuffer;
namespace limits = driver::limits;

namespace {

// Recycling would hide a use after kill() from the address sanitizer.
#ifdef __SANITIZE_ADDRESS__
constexpr bool recycle = false;
#else
constexpr bool recycle = true;
#endif

/// A bounded stack of free blocks of one size.
template <size_t block_bytes>
class Pool {
  public:
    void* take() { return _count > 0 ? _free[--_count] : std::malloc(block_bytes); }
    void give(void* block) {
        if (recycle && _count < limits::pooled_blocks)
            _free[_count++] = block;
        else
            std::free(block);
    }

  private:
    size_t _count = 0;
    void* _free[limits::pooled_blocks] = {};
};

Pool<sizeof(WritablePacket)> packet_pool;
Pool<sizeof(PacketBuffer) + limits::pooled_buffer_bytes> buffer_pool;

PacketBuffer* new_buffer(uint64_t size) {
    if (size > limits::packet_bytes)
        return nullptr;
    const bool pooled = size <= limits::pooled_buffer_bytes;
    void* block = pooled ? buffer_pool.take() : std::malloc(sizeof(PacketBuffer) + size);
    if (!block)
        return nullptr;
    return new (block)
        PacketBuffer{1, static_cast<uint32_t>(pooled ? limits::pooled_buffer_bytes : size)};
}

void release(PacketBuffer* buffer) {
    if (--buffer->references > 0)
        return;
    if (buffer->size == limits::pooled_buffer_bytes)
        buffer_pool.give(buffer);
    else
        std::free(buffer);
}

} // namespace

WritablePacket* Packet::make(uint32_t headroom, const void* data, uint32_t length,
                             uint32_t tailroom) {
    PacketBuffer* buffer = new_buffer(uint64_t{headroom} + length + tailroom);
    if (!buffer)
        return nullptr;
    void* block = packet_pool.take();
    if (!block) {
        release(buffer);
        return nullptr;
    }
    auto* packet = new (block) WritablePacket;
    packet->_buffer = buffer;
    packet->_data = buffer->bytes() + headroom;
    packet->_tail = packet->_data + length;
    if (data)
        std::memcpy(packet->_data, data, length);
    return packet;
}

void Packet::kill() {
    release(_buffer);
    packet_pool.give(this);
}

Packet* Packet::clone() {
    void* block = packet_pool.take();
    if (!block)
        return nullptr;
    Packet* copy = new (block) WritablePacket;
    ++_buffer->references;
    copy->_buffer = _buffer;
    copy->_data = _data;
    copy->_tail = _tail;
    copy->set_network_header(_network, _network_length);
    copy->copy_annotations(this);
    return copy;
}

WritablePacket* Packet::reallocate(uint64_t more_headroom, uint64_t more_tailroom) {
    // A plain copy keeps the whole buffer. One that grows drops the old tailroom, to stay pooled.
    const bool grows = more_headroom > 0 || more_tailroom > 0;
    const uint64_t kept = grows ? headroom() + length() : _buffer->size;
    const uint64_t shift = (more_headroom + 7) / 8 * 8; // keeps the data's alignment
    PacketBuffer* buffer = new_buffer(shift + kept + more_tailroom);
    if (!buffer) {
        kill();
        return nullptr;
    }
    std::memcpy(buffer->bytes() + shift, _buffer->bytes(), kept);
    for (unsigned char** pointer : {&_data, &_tail, &_network})
        if (*pointer)
            *pointer = buffer->bytes() + shift + (*pointer - _buffer->bytes());
    release(std::exchange(_buffer, buffer));
    return writable();
}
