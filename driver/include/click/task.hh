// A call to an element's run_task(), as soon as the driver is free.
#pragma once

#include <click/element.hh>

class Task {
  public:
    explicit Task(Element* element) : _element(element) {}
    Task(const Task&) = delete;
    Task& operator=(const Task&) = delete;
    ~Task();

    void initialize(Element* owner, bool schedule);
    bool initialized() const { return _loop != nullptr; }

    /// A task runs once for each time that it is scheduled.
    void reschedule() { _state = State::scheduled; }
    void fast_reschedule() { reschedule(); }
    void unschedule() { _state = State::idle; }
    bool scheduled() const { return _state == State::scheduled; }

    /// For the driver only, in place of Click's notifiers: run again once anything else has run.
    void park() { _state = State::parked; }

  private:
    friend class driver::EventLoop;
    enum class State { idle, scheduled, parked };

    Element* _element;
    driver::EventLoop* _loop = nullptr;
    State _state = State::idle;
    uint64_t _last_run = 0; // the loop's count of events when this task last ran
};
