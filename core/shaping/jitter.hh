// Random offsets for departure times.
//
// Told of a sender's lateness, they shrink by as much as it is inexact anyway, as in Sadeghi et al.:
// the sum keeps one mean and one variance, and half of the deviation stays random. Our own sender
// does not tell them, since its lateness follows load, and the offsets would then follow it too.
#pragma once

#include "core/crypto/primitives.hh"
#include "core/base/units.hh"

#include <algorithm>
#include <cmath>

namespace surelink {

class Jitter {
  public:
    static constexpr int kReach = 4; // deviations on each side of the mean

    // `noise` is a draw from the standard normal distribution.
    Duration offset(Duration deviation, double noise) const {
        const double wanted = to_seconds(deviation);
        const double own = std::sqrt(std::max(wanted * wanted / 4, wanted * wanted - variance_));
        return from_seconds(
            std::clamp(kReach * wanted - mean_ + own * noise, 0.0, 2 * kReach * wanted));
    }

    // A stall beyond the offsets' reach cannot be made up for, and must not distort what follows.
    void handle_lateness(Duration lateness, Duration deviation) {
        if (lateness > kReach * deviation)
            return;
        const double error = to_seconds(lateness) - mean_;
        mean_ += kGain * error;
        variance_ += kGain * (error * error - variance_);
    }

  private:
    static constexpr double kGain = 1.0 / 16;
    double mean_ = 0, variance_ = 0; // of the lateness, in seconds
};

// Standard normal draws that cannot be predicted, and that wander on every time scale from one draw
// to thousands. Independent ones would average out, and leave a lasting shift plain to see.
class SecretNoise {
  public:
    explicit SecretNoise(Random random) : random_(std::move(random)) {}

    double draw() {
        double sum = 0, fading = 1;
        for (double& part : parts_) {
            sum += part = (1 - fading) * part + std::sqrt(fading * (2 - fading)) * normal();
            fading /= 4;
        }
        return sum / std::sqrt(parts_.size());
    }

    // Between 0 and 1, and independent of every other.
    double uniform() {
        if (used_ == pool_.size()) {
            random_({reinterpret_cast<uint8_t*>(pool_.data()), sizeof pool_});
            used_ = 0;
        }
        return (pool_[used_++] + 0.5) / 0x1p32;
    }

  private:
    // The Box-Muller transform.
    double normal() {
        const double radius = std::sqrt(-2 * std::log(uniform()));
        return radius * std::cos(2 * M_PI * uniform());
    }

    Random random_;
    std::array<double, 7> parts_{}; // each of variance 1, and four times as slow as the one before
    std::array<uint32_t, 512> pool_{};
    size_t used_ = pool_.size();
};

// The offsets' long tail. Now and then a host keeps a thread from running for some hundreds of
// microseconds, and a little more often under load. Secret pauses of that length are far more
// frequent than those, and their frequency wanders.
class SecretPauses {
  public:
    static constexpr Duration kShortest = 100us, kLongest = 800us; // less than a stall
    static constexpr Duration kUsualWait = 50ms;                   // between two, at the least
    static constexpr double kUsualShare = 1.0 / 128;               // of departures, at the most

    explicit SecretPauses(Random random) : noise_(std::move(random)) {}

    // Before one departure; as a rule, zero. `interval` is the mean time between departures.
    Duration draw(Duration interval) {
        const double usual = std::min(kUsualShare, to_seconds(interval) / to_seconds(kUsualWait));
        if (noise_.uniform() >= usual * std::exp(noise_.draw() - 0.5))
            return 0s;
        return from_seconds(to_seconds(kShortest) *
                            std::pow(kLongest / kShortest, noise_.uniform()));
    }

  private:
    SecretNoise noise_;
};

} // namespace surelink
