#include <click/config.h>

#include "elements/common/exclusive.hh"

#include <atomic>
#include <deque>
#include <mutex>
#include <pthread.h>

namespace surelink {
namespace {

// With priority inheritance, since the graph's first thread may be a real-time one.
pthread_mutex_t* mutex() {
    static pthread_mutex_t made;
    static pthread_mutex_t* const ready = [] {
        pthread_mutexattr_t attributes;
        pthread_mutexattr_init(&attributes);
        pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_RECURSIVE);
        pthread_mutexattr_setprotocol(&attributes, PTHREAD_PRIO_INHERIT);
        pthread_mutex_init(&made, &attributes);
        pthread_mutexattr_destroy(&attributes);
        return &made;
    }();
    return ready;
}

unsigned depth = 0; // of the holder's nesting

struct Push {
    Element* element;
    int port;
    Packet* packet;
};
constexpr size_t kMaxLater = 1024;
std::mutex later_mutex;
std::deque<Push> later;
std::atomic<size_t> later_count{0};

void catch_up() {
    while (later_count != 0) {
        std::unique_lock guard(later_mutex);
        if (later.empty())
            return;
        const Push next = later.front();
        later.pop_front();
        --later_count;
        guard.unlock();
        next.element->push(next.port, next.packet);
    }
}

bool lock_within(Duration patience) {
    if (patience == Duration::max())
        return pthread_mutex_lock(mutex()) == 0;
    if (pthread_mutex_trylock(mutex()) == 0)
        return true;
    const Duration until = std::chrono::system_clock::now().time_since_epoch() + patience;
    const timespec at{until / 1s, (until % 1s).count()};
    return pthread_mutex_timedlock(mutex(), &at) == 0;
}

} // namespace

bool Exclusive::enter(Duration patience) {
    if (!lock_within(patience))
        return false;
    if (++depth == 1)
        catch_up();
    return true;
}

void Exclusive::leave() {
    if (depth == 1)
        catch_up();
    --depth;
    pthread_mutex_unlock(mutex());
}

void Exclusive::push_later(Element* element, int port, Packet* packet) {
    if (later_count >= kMaxLater) {
        const Exclusive lock;
        return element->push(port, packet);
    }
    {
        const std::lock_guard guard(later_mutex);
        later.push_back({element, port, packet});
        ++later_count;
    }
    const Exclusive in_case_the_holder_has_left(0s);
}

void Exclusive::forget(const Element* element) {
    const std::lock_guard guard(later_mutex);
    for (auto push = later.begin(); push != later.end();) {
        if (push->element != element) {
            ++push;
            continue;
        }
        push->packet->kill();
        push = later.erase(push);
        --later_count;
    }
}

} // namespace surelink
