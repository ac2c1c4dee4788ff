// Which packets of one SA are probes. Both ends work it out, and nobody without the key can.
#pragma once

#include "core/crypto/primitives.hh"
#include "core/probing/field.hh"

namespace surelink {

class ProbePicker {
  public:
    ProbePicker(uint32_t spi, const Key& probe_key) : spi_(spi), cipher_(probe_key) {}

    uint32_t spi() const { return spi_; }

    // The first 4 bytes of AES-256(SPI | sequence | zeros), as a fraction, are below the share.
    bool picks(uint32_t sequence, Share share) {
        if (const uint32_t first = sequence / kBatch * kBatch; first_ != first) {
            blocks_.fill(0);
            for (uint32_t i = 0; i < kBatch; ++i) {
                store32(&blocks_[i * Aes::kBlock], spi_);
                store32(&blocks_[i * Aes::kBlock + 4], first + i);
            }
            cipher_.encrypt(blocks_);
            first_ = first;
        }
        const uint64_t draw = load32(&blocks_[sequence % kBatch * Aes::kBlock]);
        return draw * Share::kAll < uint64_t{share.parts()} << 32;
    }

  private:
    static constexpr uint32_t kBatch = 64; // a call to OpenSSL costs more than its blocks do

    uint32_t spi_;
    Aes cipher_;
    std::optional<uint32_t> first_;
    Secret<kBatch * Aes::kBlock> blocks_;
};

// The probe key of an SA, or null if there is no such SA.
using ProbeKeyOf = std::function<const Key*(uint32_t spi)>;

} // namespace surelink
