// lab-speed: prints the nanoseconds that each transform takes for 1280 bytes, a line for each.
#include "core/dispersion/scrambler.hh"
#include "core/dispersion/shares.hh"

#include <cstdio>

using namespace surelink;

namespace {

// The median of several rounds, each long enough that reading the clock does not count.
template <class Work>
void measure(const char* name, const Work& work) {
    constexpr int kCalls = 10'000;
    std::array<double, 21> rounds{};
    for (double& round : rounds) {
        const auto start = std::chrono::steady_clock::now();
        for (int call = 0; call < kCalls; ++call)
            work();
        round = to_seconds(std::chrono::steady_clock::now() - start) * 1e9 / kCalls;
    }
    std::sort(rounds.begin(), rounds.end());
    std::printf("%s %.1f\n", name, rounds[rounds.size() / 2]);
}

} // namespace

int main() {
    constexpr size_t kSize = 1280;
    Bytes buffer(kSize + Packager::kOverhead);
    system_random(buffer);
    const MutableBytes room = buffer;
    Key key;
    system_random(key);
    Scrambler scrambler(Scrambler::start_for(key));
    AesGcm gcm(key);
    Packager packager;
    measure("scramble", [&] { scrambler.scramble(room.first(kSize)); });
    measure("descramble", [&] { scrambler.descramble(room.first(kSize)); });
    measure("AES-256-GCM", [&] { gcm.seal({}, {}, room.first(kSize + AesGcm::kTag)); });
    measure("split", [&] { packager.seal(room, system_random); });
}
