// Packets: a window on a reference-counted buffer, and annotations. Not thread-safe.
#pragma once

#include <click/timestamp.hh>

#include <algorithm>

class WritablePacket;

namespace driver {

/// The bytes follow this header in the same allocation.
struct alignas(16) PacketBuffer {
    uint32_t references;
    uint32_t size;
    unsigned char* bytes() { return reinterpret_cast<unsigned char*>(this + 1); }
};

} // namespace driver

class Packet {
  public:
    enum { default_headroom = 28, min_buffer_length = 64, anno_size = 48 };

    Packet(const Packet&) = delete;
    Packet& operator=(const Packet&) = delete;

    /// Returns null if the packet is too large. Without `data`, the bytes are recycled ones.
    static WritablePacket* make(uint32_t headroom, const void* data, uint32_t length,
                                uint32_t tailroom);
    static WritablePacket* make(const void* data, uint32_t length) {
        return make(default_headroom, data, length, 0);
    }
    static WritablePacket* make(uint32_t length) { return make(nullptr, length); }
    void kill();

    /// A second packet on the same bytes, with its own copy of the annotations.
    Packet* clone();
    bool shared() const { return _buffer->references > 1; }

    // These three use up the packet and return its successor, or null if there is no memory.
    [[nodiscard]] inline WritablePacket* uniqueify();
    [[nodiscard]] inline WritablePacket* push(uint32_t length);
    [[nodiscard]] inline WritablePacket* put(uint32_t length);
    // These two stop at an empty packet.
    void pull(uint32_t length) { _data += std::min(length, this->length()); }
    void take(uint32_t length) { _tail -= std::min(length, this->length()); }

    const unsigned char* data() const { return _data; }
    const unsigned char* end_data() const { return _tail; }
    uint32_t length() const { return _tail - _data; }
    uint32_t headroom() const { return _data - _buffer->bytes(); }
    uint32_t tailroom() const { return _buffer->bytes() + _buffer->size - _tail; }

    Packet* next() const { return _next; }
    Packet*& next() { return _next; }
    void set_next(Packet* next) { _next = next; }

    bool has_network_header() const { return _network != nullptr; }
    const unsigned char* network_header() const { return _network; }
    int network_header_offset() const { return _network - _data; }
    uint32_t network_header_length() const { return _network_length; }
    void set_network_header(const unsigned char* header, uint32_t length) {
        _network = const_cast<unsigned char*>(header);
        _network_length = length;
    }
    void clear_network_header() { set_network_header(nullptr, 0); }

    const Timestamp& timestamp_anno() const { return _timestamp; }
    Timestamp& timestamp_anno() { return _timestamp; }
    void set_timestamp_anno(const Timestamp& time) { _timestamp = time; }

    // An annotation's index is its offset in bytes, whatever its width.
    uint8_t* anno_u8() { return _annotations; }
    const uint8_t* anno_u8() const { return _annotations; }
    uint8_t anno_u8(int i) const { return load<uint8_t>(i); }
    uint16_t anno_u16(int i) const { return load<uint16_t>(i); }
    uint32_t anno_u32(int i) const { return load<uint32_t>(i); }
    uint64_t anno_u64(int i) const { return load<uint64_t>(i); }
    void set_anno_u8(int i, uint8_t value) { store(i, value); }
    void set_anno_u16(int i, uint16_t value) { store(i, value); }
    void set_anno_u32(int i, uint32_t value) { store(i, value); }
    void set_anno_u64(int i, uint64_t value) { store(i, value); }

    /// With `all`, also clears the timestamp, the network header and next().
    void clear_annotations(bool all = true) {
        std::memset(_annotations, 0, anno_size);
        if (all) {
            _timestamp = Timestamp();
            _next = nullptr;
            set_network_header(nullptr, 0);
        }
    }
    /// Copies the annotation bytes and the timestamp, but not the network header.
    void copy_annotations(const Packet* from) {
        std::memmove(_annotations, from->_annotations, anno_size);
        _timestamp = from->_timestamp;
    }

  private:
    friend class WritablePacket;
    Packet() = default;
    ~Packet() = default;

    inline WritablePacket* writable();
    /// Moves the bytes to an unshared buffer with more room at either end.
    WritablePacket* reallocate(uint64_t more_headroom, uint64_t more_tailroom);

    template <typename T>
    T load(int i) const {
        assert(i >= 0 && i + sizeof(T) <= anno_size);
        T value;
        std::memcpy(&value, _annotations + i, sizeof value);
        return value;
    }
    template <typename T>
    void store(int i, T value) {
        assert(i >= 0 && i + sizeof(T) <= anno_size);
        std::memcpy(_annotations + i, &value, sizeof value);
    }

    driver::PacketBuffer* _buffer = nullptr;
    unsigned char* _data = nullptr;
    unsigned char* _tail = nullptr;
    unsigned char* _network = nullptr;
    Packet* _next = nullptr;
    Timestamp _timestamp;
    alignas(8) uint8_t _annotations[anno_size] = {};
    uint32_t _network_length = 0;
};

/// A packet whose bytes nobody else sees. Every packet is created as one.
class WritablePacket : public Packet {
  public:
    unsigned char* data() const { return _data; }
    unsigned char* end_data() const { return _tail; }
    unsigned char* network_header() const { return _network; }

  private:
    friend class Packet;
    WritablePacket() = default;
    ~WritablePacket() = default;
};

inline WritablePacket* Packet::writable() {
    return static_cast<WritablePacket*>(this);
}

inline WritablePacket* Packet::uniqueify() {
    return shared() ? reallocate(0, 0) : writable();
}

inline WritablePacket* Packet::push(uint32_t length) {
    constexpr uint64_t spare = 128; // so that the next header needs no second copy
    WritablePacket* result = headroom() >= length ? uniqueify() : reallocate(length + spare, 0);
    if (result)
        result->_data -= length;
    return result;
}

inline WritablePacket* Packet::put(uint32_t length) {
    constexpr uint64_t spare = 128;
    WritablePacket* result = tailroom() >= length ? uniqueify() : reallocate(0, length + spare);
    if (result)
        result->_tail += length;
    return result;
}
