// The scrambler of Kato et al.: each byte is XORed with the 64 plain bytes before it. It is WEAK:
// out[i] ^ out[i-1] is in[i] ^ in[i-65], so 65 known bytes reveal all that is next to them.
#pragma once

#include "core/crypto/primitives.hh"

namespace surelink {

// Each call starts afresh, so that a lost packet garbles no other.
class Scrambler {
  public:
    static constexpr size_t kMemory = 64;
    using Start = std::array<uint8_t, kMemory>; // stands for the bytes before the first

    explicit Scrambler(const Start& start);
    static Start start_for(const Key& key);

    void scramble(MutableBytes bytes);
    void descramble(MutableBytes bytes);

  private:
    uint8_t* sums_for(size_t size);

    // Running XORs from before the start on. Each output byte is the XOR of two of them.
    Bytes sums_;
};

} // namespace surelink
