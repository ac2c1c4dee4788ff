// Points in time and intervals, in nanoseconds, and the clocks that give them.
#pragma once

#include <click/string.hh>

#define TIMESTAMP_WARPABLE 1

class Timestamp {
  public:
    using value_type = int64_t;
    enum warp_class_type { warp_none = 0, warp_simulation = 3 };
    static constexpr int64_t nsec_per_sec = 1'000'000'000;

    constexpr Timestamp() = default;

    static constexpr Timestamp make_nsec(int64_t nsec) {
        Timestamp result;
        result._nsec = nsec;
        return result;
    }
    static constexpr Timestamp make_nsec(int64_t sec, uint32_t nsec) {
        return make_nsec(sec * nsec_per_sec + nsec);
    }
    static constexpr Timestamp make_usec(int64_t usec) { return make_nsec(usec * 1000); }
    static constexpr Timestamp make_msec(int64_t msec) { return make_usec(msec * 1000); }
    static constexpr Timestamp make_sec(int64_t sec) { return make_msec(sec * 1000); }

    /// In simulated time the two clocks are one, and each reading advances it by a nanosecond.
    static Timestamp now();
    static Timestamp now_steady();
    static Timestamp recent() { return now(); }
    static Timestamp recent_steady() { return now_steady(); }
    static int warp_class();

    int64_t nsecval() const { return _nsec; }
    int64_t usecval() const { return _nsec / 1000; }
    int64_t msecval() const { return _nsec / 1'000'000; }
    double doubleval() const { return static_cast<double>(_nsec) / nsec_per_sec; }
    /// Rounds down, so that nsec() is never negative.
    int64_t sec() const { return _nsec / nsec_per_sec - (_nsec % nsec_per_sec < 0 ? 1 : 0); }
    uint32_t nsec() const { return static_cast<uint32_t>(_nsec - sec() * nsec_per_sec); }
    uint32_t usec() const { return nsec() / 1000; }
    explicit operator bool() const { return _nsec != 0; }

    Timestamp& operator+=(Timestamp other) { return *this = *this + other; }
    Timestamp& operator-=(Timestamp other) { return *this = *this - other; }
    Timestamp operator-() const { return make_nsec(-_nsec); }
    friend Timestamp operator+(Timestamp a, Timestamp b) { return make_nsec(a._nsec + b._nsec); }
    friend Timestamp operator-(Timestamp a, Timestamp b) { return make_nsec(a._nsec - b._nsec); }
    friend bool operator==(Timestamp a, Timestamp b) { return a._nsec == b._nsec; }
    friend bool operator!=(Timestamp a, Timestamp b) { return a._nsec != b._nsec; }
    friend bool operator<(Timestamp a, Timestamp b) { return a._nsec < b._nsec; }
    friend bool operator<=(Timestamp a, Timestamp b) { return a._nsec <= b._nsec; }
    friend bool operator>(Timestamp a, Timestamp b) { return a._nsec > b._nsec; }
    friend bool operator>=(Timestamp a, Timestamp b) { return a._nsec >= b._nsec; }

  private:
    int64_t _nsec = 0;
};
