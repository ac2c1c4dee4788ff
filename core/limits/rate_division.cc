#include "core/limits/rate_division.hh"

#include <algorithm>
#include <utility>

namespace surelink {
namespace {

// A path must stay below its claim to show that the WAN holds it down, and not the division.
constexpr double kHeadroom = 1.25;
constexpr double kGrowth = 2;  // of the claim of a path that uses all that it has
constexpr double kDecay = 0.9; // of the peak at each division, so that a short dip costs nothing

Rate times(Rate rate, double factor) {
    return Rate(static_cast<uint64_t>(static_cast<double>(rate.bps()) * factor));
}

} // namespace

RateDivision::RateDivision(Rate total, std::vector<Share> shares)
    : total_(total), shares_(std::move(shares)) {
    for (Share& share : shares_)
        share.claim = share.top;
    divide();
    for (Share& share : shares_)
        share.assured = share.granted;
}

void RateDivision::note_sending(size_t path, Rate rate) {
    Share& share = shares_[path];
    const bool arrives = !share.peak;
    share.peak =
        arrives ? share.top : std::max(rate, times(std::min(share.peak, share.granted), kDecay));
    const Rate claim = times(share.peak, rate < share.granted ? kHeadroom : kGrowth);
    share.claim = std::clamp(claim, share.floor, share.top);
}

void RateDivision::note_away(size_t path) {
    shares_[path].peak = Rate();
    shares_[path].claim = shares_[path].floor;
}

void RateDivision::resume(size_t path, const Share& before) {
    Share& share = shares_[path];
    if (share.top == before.top && share.floor == before.floor) {
        share.peak = before.peak;
        share.claim = before.claim;
    }
}

// What the claims leave over is divided too, so that a path finds room when the WAN makes some.
void RateDivision::divide() {
    uint64_t claimed = 0;
    for (const Share& share : shares_)
        claimed += share.claim.bps();
    if (claimed > total_.bps())
        fill(&Share::floor, &Share::claim);
    else
        fill(&Share::claim, &Share::top);
}

// Gives all the same part of their tops, within their bounds: the largest that fits the total.
void RateDivision::fill(Rate Share::*least, Rate Share::*most) {
    constexpr int kBits = 26; // a top of 100 Gbit/s still fits 64 bits with these
    const auto at = [&](const Share& share, uint64_t part) {
        return std::clamp(share.top.bps() * part >> kBits, (share.*least).bps(),
                          (share.*most).bps());
    };
    uint64_t part = 0, used = 0;
    for (uint64_t bit = uint64_t{1} << kBits; bit != 0; bit /= 2) {
        uint64_t sum = 0;
        for (const Share& share : shares_)
            sum += at(share, part | bit);
        if (sum <= total_.bps() && (part | bit) <= uint64_t{1} << kBits)
            part |= bit;
    }
    for (Share& share : shares_)
        used += (share.granted = Rate(at(share, part))).bps();
    // The few bit/s that rounding has left make shares such as 4999999 whole.
    for (Share& share : shares_) {
        const uint64_t whole =
            std::min((share.granted.bps() + 999) / 1000 * 1000, at(share, part + 1));
        if (whole % 1000 == 0 && used + whole - share.granted.bps() <= total_.bps())
            used += whole - std::exchange(share.granted, Rate(whole)).bps();
    }
}

} // namespace surelink
