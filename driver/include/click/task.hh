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
    void reschedule() { _scheduled = true; }
    void fast_reschedule() { reschedule(); }
    void unschedule() { _scheduled = false; }
    bool scheduled() const { return _scheduled; }

  private:
    friend class driver::EventLoop;

    Element* _element;
    driver::EventLoop* _loop = nullptr;
    bool _scheduled = false;
};
