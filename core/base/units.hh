// Time and rate as types.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

namespace surelink {

using namespace std::chrono_literals;

using Duration = std::chrono::nanoseconds;

// A point on the caller's monotonic clock. Nothing in core/ reads a clock.
struct CallersClock {
    using duration = Duration;
};
using Time = std::chrono::time_point<CallersClock>;

constexpr Time kNever = Time::max();

constexpr double to_seconds(Duration d) {
    return std::chrono::duration<double>(d).count();
}

constexpr Duration from_seconds(double seconds) {
    return std::chrono::duration_cast<Duration>(std::chrono::duration<double>(seconds));
}

// The least multiple of `step` that is at least `d`, for d >= 0.
constexpr Duration round_up(Duration d, Duration step) {
    return (d + step - 1ns) / step * step;
}

class Rate {
  public:
    constexpr Rate() = default;
    constexpr explicit Rate(uint64_t bits_per_second) : bps_(bits_per_second) {}

    // Reads "9.6Mbps", "64kbps" or "1MBps". A number without a unit is ambiguous, and refused.
    static std::optional<Rate> parse(const std::string& text);

    constexpr uint64_t bps() const { return bps_; }
    constexpr explicit operator bool() const { return bps_ != 0; }

    // The rate must not be zero.
    constexpr Duration time_for(uint64_t bytes) const {
        return Duration(bytes * 8'000'000'000 / bps_);
    }
    constexpr uint64_t bytes_in(Duration d) const {
        return static_cast<uint64_t>(static_cast<double>(bps_) * to_seconds(d) / 8);
    }

    friend constexpr bool operator<(Rate a, Rate b) { return a.bps_ < b.bps_; }
    friend constexpr bool operator==(Rate a, Rate b) { return a.bps_ == b.bps_; }
    friend constexpr bool operator!=(Rate a, Rate b) { return a.bps_ != b.bps_; }

  private:
    uint64_t bps_ = 0;
};

constexpr Rate kLowestRate{1'000};
constexpr Rate kDefaultMinRate{200'000};
constexpr Rate kHighestRate{100'000'000'000};

// `rate`, lowered to `cap` unless that is zero.
constexpr Rate capped(Rate rate, Rate cap) {
    return cap && cap < rate ? cap : rate;
}

} // namespace surelink
