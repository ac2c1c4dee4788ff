// Divides one rate among paths, by their configured rates and by what the WAN lets each carry.
//
// Nothing here knows of inner traffic. A path that carries only cover claims as much as a full one.
#pragma once

#include "core/base/units.hh"

#include <vector>

namespace surelink {

class RateDivision {
  public:
    struct Share {
        Rate floor, top; // as configured; the second is also its weight
        Rate assured{};  // what it gets while all paths take what they can
        Rate granted{};  // now
        Rate claim{};    // what it could use, as far as the WAN has shown
        Rate peak{};     // the most that it has lately sent; zero while its peer is away
    };

    // The floors must add up to no more than `total`. Each path starts with its assured share.
    RateDivision(Rate total, std::vector<Share> shares);

    // Before each division, each path gets at most one of these. One that never does claims its top.
    void note_sending(size_t path, Rate rate);
    void note_away(size_t path);
    // After a hot swap, from the division before.
    void resume(size_t path, const Share& before);

    void divide();

    const std::vector<Share>& shares() const { return shares_; }

  private:
    void fill(Rate Share::*least, Rate Share::*most);

    Rate total_;
    std::vector<Share> shares_;
};

} // namespace surelink
