// The base of the stock elements that move packets with a task of their own.
#pragma once

#include <click/notifier.hh>
#include <click/task.hh>

#include "../limits.hh"
#include "../stock_element.hh"

namespace driver {

/// Calls move_packet() for as long as that gets anywhere or keep_trying() says so. Then it sleeps
/// until a notifier or a handler wakes it.
class Pump : public StockElement {
  public:
    bool run_task(Task*) final {
        if (!_active || blocked())
            return false;
        const int burst = _burst < 0 ? limits::burst : std::min(_burst, limits::burst);
        int moved = 0;
        while (moved < burst && _active && move_packet())
            ++moved;
        if (moved > 0 || keep_trying())
            _task.reschedule();
        return moved > 0;
    }

  protected:
    /// Starts a task that listens to no notifier.
    void start_pump() { _task.initialize(this, true); }
    /// Starts a task that sleeps while there is nothing to pull from input 0.
    void start_pulling() {
        start_pump();
        _signal = Notifier::upstream_empty_signal(this, 0, &_task);
    }
    /// Starts a task that is woken when there is room again after output 0.
    void start_pushing() {
        start_pump();
        _signal = Notifier::downstream_full_signal(this, 0, &_task);
    }

    /// False if there was nothing to do.
    virtual bool move_packet() = 0;
    /// Asked once before each burst.
    virtual bool blocked() const { return false; }
    /// Asked after a burst that moved nothing.
    virtual bool keep_trying() { return _signal.active(); }
    /// Called when there may be work again.
    virtual void resume() { _task.reschedule(); }

    /// A read and a write handler for a member.
    template <typename T>
    void add_setting(const char* name, T& value) {
        show(name, value);
        on_write(name, [this, &value](const String& data, ErrorHandler* errh) {
            if (!DefaultArg<T>::parse(data, value))
                return errh->error("syntax error");
            resume();
            return 0;
        });
    }

    bool _active = true;
    int _burst = 1; ///< Negative for as many as there are.
    NotifierSignal _signal = NotifierSignal::idle_signal();

  private:
    Task _task{this};
};

/// A Pump with no input. If its output is pull, it has no task, and wakes its pullers instead.
class Source : public Pump {
  public:
    Source() { _has_packets.initialize(Notifier::EMPTY_NOTIFIER, nullptr); }

    void* cast(const char* name) override {
        if (std::strcmp(name, Notifier::EMPTY_NOTIFIER) == 0 && output_is_pull(0))
            return static_cast<Notifier*>(&_has_packets);
        return Pump::cast(name);
    }

  protected:
    void resume() override {
        Pump::resume();
        _has_packets.wake();
    }
    /// What pull() returns when it will have nothing until resume() is called.
    Packet* run_dry() {
        _has_packets.sleep();
        return nullptr;
    }

  private:
    ActiveNotifier _has_packets;
};

} // namespace driver
