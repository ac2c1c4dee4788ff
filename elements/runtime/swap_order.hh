// Tells ThreadSanitizer that no lane runs during a hot swap. Click sees to that with inline assembly.
#pragma once

#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#endif

namespace surelink {

class SwapOrder {
  public:
    static void lane_is_left() { release(&before_); }
    static void swap_begins() { acquire(&before_); }
    static void swap_ends() { release(&after_); }
    static void lane_is_entered() { acquire(&after_); }

  private:
#ifdef __SANITIZE_THREAD__
    static constexpr auto release = __tsan_release, acquire = __tsan_acquire;
#else
    static void release(void*) {}
    static void acquire(void*) {}
#endif
    static inline char before_, after_;
};

} // namespace surelink
