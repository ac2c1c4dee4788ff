// Lets a task sleep while there is nothing to pull, or no room to push.
//
// An element that stores or makes packets owns a Notifier, and hands it out from cast() or
// port_cast(). An element with a task searches the graph once for the notifiers that concern it. It
// gets one signal that stands for them all, and they schedule its task whenever they wake.
#pragma once

#include <click/task.hh>

#include <memory>
#include <utility>
#include <vector>

/// Active means that a pull, or a push, is worth trying. Copies follow the same notifiers.
class NotifierSignal {
  public:
    /// A busy signal.
    NotifierSignal() = default;
    /// Active for ever.
    static NotifierSignal busy_signal() { return {}; }
    /// Inactive for ever.
    static NotifierSignal idle_signal() { return NotifierSignal(Kind::following); }
    static NotifierSignal uninitialized_signal() { return NotifierSignal(Kind::uninitialized); }

    bool active() const;
    explicit operator bool() const { return active(); }
    bool busy() const { return _kind == Kind::busy; }
    bool idle() const { return _kind == Kind::following && _flags.empty(); }
    bool initialized() const { return _kind != Kind::uninitialized; }

    /// Only for the signal of one initialized notifier. Returns whether it was active before.
    bool set_active(bool active) {
        assert(_flags.size() == 1);
        return std::exchange(*_flags.front(), active);
    }

    /// The sum is active whenever either part is.
    NotifierSignal& operator+=(const NotifierSignal& other);
    friend NotifierSignal operator+(NotifierSignal a, const NotifierSignal& b) { return a += b; }
    friend bool operator==(const NotifierSignal& a, const NotifierSignal& b) {
        return a._kind == b._kind && a._flags == b._flags;
    }
    friend bool operator!=(const NotifierSignal& a, const NotifierSignal& b) { return !(a == b); }

  private:
    friend class Notifier;
    enum class Kind { following, busy, uninitialized };

    explicit NotifierSignal(Kind kind) : _kind(kind) {}

    Kind _kind = Kind::busy;
    std::vector<std::shared_ptr<bool>> _flags; // one for each notifier that is followed, sorted
};

/// Has a signal, but wakes nobody. That suits a signal that never changes, or one that depends on
/// other notifiers.
class Notifier {
  public:
    /// What a search does when it has found this notifier.
    enum SearchOp {
        SEARCH_STOP = 0,      ///< It goes no further.
        SEARCH_CONTINUE,      ///< The notifiers beyond also add to the signal, and wake the task.
        SEARCH_CONTINUE_WAKE, ///< The notifiers beyond wake the task, but do not add to the signal.
    };
    using callback_type = void (*)(void* user_data, Notifier* notifier);

    /// The names to answer in cast() or port_cast().
    static constexpr char EMPTY_NOTIFIER[] = "empty";
    static constexpr char FULL_NOTIFIER[] = "full";

    Notifier(SearchOp op = SEARCH_STOP) : Notifier(NotifierSignal::uninitialized_signal(), op) {}
    Notifier(NotifierSignal signal, SearchOp op = SEARCH_STOP)
        : _signal(std::move(signal)), _search_op(op) {}
    virtual ~Notifier() = default;

    /// Gives the notifier a signal of its own, which starts active, unless it has one already.
    int initialize(const char* name, Router* router);
    bool initialized() const { return _signal.initialized(); }

    const NotifierSignal& signal() const { return _signal; }
    SearchOp search_op() const { return _search_op; }
    bool active() const { return _signal.active(); }
    bool set_active(bool active) { return _signal.set_active(active); }
    void wake() { set_active(true); }
    void sleep() { set_active(false); }

    /// With a null `callback`, `user_data` is a Task to schedule. Returns 1 if it was added.
    virtual int add_activate_callback(callback_type /*callback*/, void* /*user_data*/) { return 0; }
    virtual void remove_activate_callback(callback_type /*callback*/, void* /*user_data*/) {}
    int add_listener(Task* task) { return add_activate_callback(nullptr, task); }
    void remove_listener(Task* task) { remove_activate_callback(nullptr, task); }

    // Each search starts at one port of the element, or at all of that side if `port` is negative.
    // The result is busy if packets can come from, or go to, some place that has no notifier.
    // Otherwise, whenever one of the notifiers wakes, it schedules `task`, calls `callback`, or
    // makes the signal of `dependent` active. It does not wake the listeners of `dependent`.

    static NotifierSignal upstream_empty_signal(Element* element, int port, Task* task = nullptr) {
        return upstream_empty_signal(element, port, nullptr, task);
    }
    static NotifierSignal upstream_empty_signal(Element* element, int port, Notifier* dependent) {
        return upstream_empty_signal(element, port, wake_dependent, dependent);
    }
    static NotifierSignal upstream_empty_signal(Element* element, int port, callback_type callback,
                                                void* user_data);

    static NotifierSignal downstream_full_signal(Element* element, int port, Task* task = nullptr) {
        return downstream_full_signal(element, port, nullptr, task);
    }
    static NotifierSignal downstream_full_signal(Element* element, int port, Notifier* dependent) {
        return downstream_full_signal(element, port, wake_dependent, dependent);
    }
    static NotifierSignal downstream_full_signal(Element* element, int port, callback_type callback,
                                                 void* user_data);

  private:
    static void wake_dependent(void* dependent, Notifier*) {
        static_cast<Notifier*>(dependent)->wake();
    }

    NotifierSignal _signal;
    SearchOp _search_op;
};

/// Tells its listeners when its signal turns from inactive to active.
class ActiveNotifier : public Notifier {
  public:
    ActiveNotifier(SearchOp op = SEARCH_STOP) : Notifier(op) {}
    ActiveNotifier(const ActiveNotifier&) = delete;
    ActiveNotifier& operator=(const ActiveNotifier&) = delete;

    /// With `schedule` false, the listeners are not told.
    void set_active(bool active, bool schedule = true) {
        if (Notifier::set_active(active) != active && active && schedule)
            tell_listeners();
    }
    void wake() { set_active(true); }
    void sleep() { set_active(false); }

    int add_activate_callback(callback_type callback, void* user_data) override;
    void remove_activate_callback(callback_type callback, void* user_data) override;

  private:
    using Listener = std::pair<callback_type, void*>;

    void tell_listeners();

    std::vector<Listener> _listeners;
};
