// The stock elements' random numbers, which RandomSeed makes the same in each run.
#pragma once

#include <random>

namespace driver {

inline std::mt19937& random_engine() {
    static std::mt19937 engine{std::random_device()()};
    return engine;
}

/// From 0 up to, but not including, 1.
inline double random_fraction() {
    return std::uniform_real_distribution<double>()(random_engine());
}

} // namespace driver
