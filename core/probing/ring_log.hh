// The newest entries of one size, which reading does not consume. docs/probing.md has the format.
#pragma once

#include "core/base/bytes.hh"
#include "core/base/units.hh"

namespace surelink {

class RingLog {
  public:
    static constexpr size_t kHeader = 32;

    // `run` tells a reader whether the count of entries has started again.
    RingLog(size_t entry_size, size_t capacity, uint64_t run)
        : entry_size_(entry_size), run_(run), bytes_(entry_size * capacity) {}

    size_t capacity() const { return bytes_.size() / entry_size_; }
    uint64_t written() const { return written_; }

    // The place for the next entry, all of which the caller must write.
    uint8_t* append() {
        held_ = std::min(held_ + 1, capacity());
        return &bytes_[offset_of(written_++)];
    }

    // Keeps the numbering, and the newest entries that fit.
    void resize(size_t capacity) {
        RingLog other(entry_size_, capacity, run_);
        for (other.written_ = written_ - held_; other.written_ < written_;) {
            const ByteView entry = ByteView(bytes_).slice(offset_of(other.written_), entry_size_);
            copy_bytes(entry, other.append());
        }
        *this = std::move(other);
    }

    // The header, and then the entries from the oldest on.
    std::string dump(Time now) const {
        uint8_t header[kHeader] = {'S', 'L', 'G', 1};
        store32(&header[4], entry_size_);
        store64(&header[8], run_);
        store64(&header[16], written_);
        store64(&header[24], now.time_since_epoch().count());
        const size_t size = held_ * entry_size_;
        const ByteView older = ByteView(bytes_).slice(offset_of(written_ - held_), size);
        std::string out;
        out.reserve(kHeader + size);
        for (const ByteView part :
             {ByteView(header, kHeader), older, ByteView(bytes_).first(size - older.size())})
            out.append(reinterpret_cast<const char*>(part.data()), part.size());
        return out;
    }

  private:
    size_t offset_of(uint64_t index) const { return index % capacity() * entry_size_; }

    size_t entry_size_;
    uint64_t run_, written_ = 0;
    size_t held_ = 0;
    Bytes bytes_;
};

} // namespace surelink
