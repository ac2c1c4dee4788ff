// simulation FIRST COUNT [trace] [planted] [hybrid]: runs those seeds, and exits 1 if any fails. With
// the planted fault, it stops at the first.
#include "test/simulation/world.hh"

using namespace surelink;
using namespace surelink::simulation;

int main(int argc, char** argv) try {
    const std::vector<std::string> words(argv + 1, argv + argc);
    const uint64_t first = std::stoull(words.at(0)), count = std::stoull(words.at(1));
    const auto has = [&](const char* word) { return std::count(words.begin(), words.end(), word); };
    const Options options{has("trace") != 0, has("planted") != 0, has("hybrid") != 0};

    uint64_t failures = 0;
    std::array<Duration, 2> longest{}; // without a narrowing, and with one
    for (uint64_t seed = first; seed - first < count && !(failures && has("planted")); ++seed)
        try {
            World world(seed, options);
            const Duration took = world.run();
            longest[world.narrowed] = std::max(longest[world.narrowed], took);
        } catch (const std::runtime_error& error) {
            std::cout << "Seed " << seed << " breaks this: " << error.what() << '\n' << std::flush;
            ++failures;
        }
    std::cout << failures << " of " << count << " seeds from " << first << " failed. The longest "
              << "recovery took " << to_seconds(longest[0]) << " s, or " << to_seconds(longest[1])
              << " s with a narrowing.\n";
    return failures != 0;
} catch (const std::logic_error&) {
    std::cerr << "usage: simulation FIRST COUNT [trace] [planted] [hybrid]\n";
    return 2;
}
