// The anti-replay window of RFC 4303, kept as a ring of words as in RFC 6479.
#pragma once

#include "core/base/drops.hh"

#include <algorithm>

namespace surelink {

class ReplayWindow {
  public:
    // How far behind the highest sequence number a cell may be: 20 ms at 4 Gbit/s.
    static constexpr uint32_t kSize = 8128;

    Rejection check(uint32_t sequence) const {
        if (sequence > highest_)
            return {};
        if (sequence == 0 || highest_ - sequence >= kSize)
            return Drop::too_old;
        if (words_[sequence / 64 % kWords] >> sequence % 64 & 1)
            return Drop::replayed;
        return {};
    }

    // Only for a cell that has passed check() and has been authenticated.
    void accept(uint32_t sequence) {
        if (sequence > highest_) {
            const uint32_t fresh = std::min(sequence / 64 - highest_ / 64, kWords);
            for (uint32_t i = 0; i < fresh; ++i)
                words_[(sequence / 64 - i) % kWords] = 0;
            highest_ = sequence;
        }
        words_[sequence / 64 % kWords] |= uint64_t{1} << sequence % 64;
    }

  private:
    static constexpr uint32_t kWords = kSize / 64 + 1;

    std::array<uint64_t, kWords> words_{};
    uint32_t highest_ = 0;
};

} // namespace surelink
