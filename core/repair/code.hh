// The erasure code: sums of symbols in GF(2^8), with coefficients that follow from a seed. ISA-L
// does the arithmetic.
#pragma once

#include "core/base/bytes.hh"
#include "core/wire/repair.hh"

#include <array>

namespace surelink::code {

constexpr size_t kMostUnknowns = 24; // in one system; solving it then takes about 100 us

// Never zero.
uint8_t coefficient(uint16_t seed, uint32_t number);

// Of up to kCodeSpan + 1 terms, which are all as long as the result.
class Sum {
  public:
    void add(uint8_t coefficient, const uint8_t* bytes) {
        coefficients_[count_] = coefficient;
        terms_[count_++] = const_cast<uint8_t*>(bytes);
    }
    void write(MutableBytes result);

  private:
    std::array<uint8_t, kCodeSpan + 1> coefficients_;
    std::array<uint8_t*, kCodeSpan + 1> terms_;
    int count_ = 0;
};

using Matrix = std::array<uint8_t, kMostUnknowns * kMostUnknowns>; // row by row, with no gaps

std::optional<Matrix> inverse(Matrix matrix, size_t rows);

} // namespace surelink::code
