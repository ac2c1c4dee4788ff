#include <click/config.h>

#include "elements/common/exclusive.hh"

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

} // namespace

void Exclusive::enter() {
    pthread_mutex_lock(mutex());
}

void Exclusive::leave() {
    pthread_mutex_unlock(mutex());
}

} // namespace surelink
