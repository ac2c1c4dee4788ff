// For LD_PRELOAD: counts the calls that take memory from the heap, and prints the count at exit.
#include <atomic>
#include <cstdio>
#include <cstdlib>

// NOLINTBEGIN(bugprone-reserved-identifier): these are glibc's names
extern "C" {
void* __libc_malloc(size_t size);
void* __libc_calloc(size_t count, size_t size);
void* __libc_realloc(void* old, size_t size);
void* __libc_memalign(size_t alignment, size_t size);
}
// NOLINTEND(bugprone-reserved-identifier)

namespace {

std::atomic<unsigned long> calls{0};

void* counted(void* memory) {
    calls.fetch_add(1, std::memory_order_relaxed);
    return memory;
}

__attribute__((destructor)) void report() {
    std::printf("allocations %lu\n", calls.load());
}

} // namespace

extern "C" {
void* malloc(size_t size) {
    return counted(__libc_malloc(size));
}
void* calloc(size_t count, size_t size) {
    return counted(__libc_calloc(count, size));
}
void* realloc(void* old, size_t size) {
    return counted(__libc_realloc(old, size));
}
void* aligned_alloc(size_t alignment, size_t size) {
    return counted(__libc_memalign(alignment, size));
}
}
