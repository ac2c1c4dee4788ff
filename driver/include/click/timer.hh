// A one-shot call to an element's run_timer().
#pragma once

#include <click/element.hh>
#include <click/timestamp.hh>

class Timer {
  public:
    explicit Timer(Element* element) : _element(element) {}
    Timer(const Timer&) = delete;
    Timer& operator=(const Timer&) = delete;
    ~Timer() { unschedule(); }

    /// Must come before the first schedule call.
    void initialize(Element* owner);
    bool initialized() const { return _loop != nullptr; }

    void schedule_at_steady(const Timestamp& when);
    void schedule_after(const Timestamp& delay) {
        schedule_at_steady(Timestamp::recent_steady() + delay);
    }
    void schedule_after_msec(uint32_t msec) { schedule_after(Timestamp::make_msec(msec)); }
    void schedule_now() { schedule_after(Timestamp()); }
    /// Counts from the last expiry, not from now.
    void reschedule_after(const Timestamp& delay) { schedule_at_steady(_expiry + delay); }
    void unschedule();
    bool scheduled() const { return _scheduled; }
    const Timestamp& expiry_steady() const { return _expiry; }

  private:
    friend class driver::EventLoop;

    Element* _element;
    driver::EventLoop* _loop = nullptr;
    Timestamp _expiry;
    bool _scheduled = false;
};
