// Preloaded, this moves the wall clock by the seconds in the file that WALL_CLOCK_FILE names.
#include <cstdint>
#include <cstdlib>
#include <ctime>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

namespace {

int64_t offset() {
    static const void* const mapped = [] {
        const char* path = getenv("WALL_CLOCK_FILE");
        return mmap(nullptr, 8, PROT_READ, MAP_SHARED, path ? open(path, O_RDONLY) : -1, 0);
    }();
    return *static_cast<const volatile int64_t*>(mapped);
}

} // namespace

extern "C" int clock_gettime(clockid_t clock, timespec* out) noexcept {
    const long result = syscall(SYS_clock_gettime, clock, out);
    if (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE)
        out->tv_sec += offset();
    return result;
}

extern "C" int gettimeofday(timeval* out, void*) noexcept {
    timespec now{};
    clock_gettime(CLOCK_REALTIME, &now);
    *out = {now.tv_sec, now.tv_nsec / 1000};
    return 0;
}

extern "C" time_t time(time_t* out) noexcept {
    timespec now{};
    clock_gettime(CLOCK_REALTIME, &now);
    return out ? *out = now.tv_sec : now.tv_sec;
}
