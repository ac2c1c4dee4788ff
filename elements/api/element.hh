// What all our elements have in common: drop counters, handlers, arguments, the clock and the lane.
#pragma once

#include <click/args.hh>
#include <click/element.hh>
#include <click/error.hh>

#include "core/crypto/primitives.hh"
#include "elements/runtime/clock.hh"
#include "elements/runtime/lane.hh"
#include "elements/api/packets.hh"

#include <deque>
#include <functional>
#include <string>

namespace surelink {

inline std::string to_std(const String& text) {
    return {text.data(), static_cast<size_t>(text.length())};
}

// These read an argument that Args gave as a string. An empty one leaves `out` as it is, so that a
// compound element can pass on what it was not given. They report a bad one, and return false.
bool read_rate(const char* keyword, const String& text, Rate& out, ErrorHandler* errh);
bool read_key_file(const char* keyword, const String& path, Key& out, ErrorHandler* errh);

// Lets a compound give one list of arguments to several elements. Of those after `TAKE A B=C`, only
// A and B are kept, the latter under the name C; after `SKIP A B`, all but those.
Vector<String> own_arguments(const Vector<String>& conf);

// For the arguments LANE and LANES, of elements that share a port.
int check_lane(unsigned lane, unsigned lanes, ErrorHandler* errh);

// For a process that is about to hold a secret. Only root can then trace it or read its memory.
void forbid_core_dumps();

inline Duration to_duration(const Timestamp& time) {
    return Duration(time.nsecval());
}
inline Timestamp to_timestamp(Duration duration) {
    return Timestamp::make_nsec(duration.count());
}

// A time on the router's clock, in seconds, as the ring logs have it. It may lie a minute ahead.
std::optional<Time> parse_instant(const std::string& text);

// The words of an argument that is a list.
std::vector<std::string> words_of(const String& text);

// With kLaneBoundary and kCallsAfar, what an element can say of itself to the checks of a graph.
constexpr const char* kEmitsPlaintext = "surelink::EmitsPlaintext";
constexpr const char* kUnpacksCells = "surelink::UnpacksCells";
constexpr const char* kWayInOnly = "surelink::WayInOnly"; // its ports 0 do the work of ports 1

class BaseElement : public Element, public LaneMember {
  public:
    BaseElement() = default;
    BaseElement(std::initializer_list<const char*> marks) : marks_(marks) {}
    ~BaseElement() override;

    // It answers to its marks, and to Layer::kName if it is a Layer too.
    void* cast(const char* name) override;

    // Every way into an element locks its lane, handlers too.
    void push(int port, Packet* packet) final {
#if HAVE_BATCH
        // FastClick leaves it linked to the rest of its batch, which a new batch would take along.
        packet->set_next(nullptr);
#endif
        if (Lane::needed())
            push_in_lane(port, packet);
        else
            on_push(port, PacketPtr(packet));
    }
#if HAVE_BATCH
    // What we push meanwhile is passed on at the end, and that should be under the lock too.
    void push_batch(int port, PacketBatch* batch) final {
        const Lane::Lock lock(lane() && !lane()->foreign() ? lane() : nullptr, kPushPatience);
        Element::push_batch(port, batch);
    }
#endif
    Packet* pull(int port) final {
        const Lane::Lock lock(lane(), kPullPatience);
        return lock ? on_pull_from(port).release() : nullptr;
    }
    bool run_task(Task*) final;
    void run_timer(Timer*) final;
    void selected(int fd, int mask) final;

  protected:
    virtual void on_push(int, PacketPtr) {}
    virtual PacketPtr on_pull() {
        return nullptr;
    }
    virtual PacketPtr on_pull_from(int) {
        return on_pull();
    }
    virtual void on_task() {}
    // Called when a descriptor that the element has selected can be read.
    virtual void on_readable(int) {}

    // As Click's own, and Task::reschedule(); but these also work under an Understudy.
    int add_select(int fd, int mask);
    int remove_select(int fd, int mask);
    void schedule(Task& task);

    // Makes the call inside this element's lane: at once, unless this thread is inside another.
    void call_in_lane(std::function<void()> call);
    int home_thread_number() {
        return lane() ? lane()->thread() : 0;
    }

    // Joins the lane's clock, with an alarm if any. Call it in initialize(), before selecting or
    // starting a task.
    int join_clock(ErrorHandler* errh, Clock::Alarm* alarm = nullptr);
    Clock& clock() const {
        return *clock_;
    }

    void count_drop(Drop reason, uint64_t n = 1);

    // To an output that a graph may leave out. Nothing is counted then: it has no use for the packet.
    void push_if_wanted(int port, PacketPtr packet) {
        if (port < noutputs())
            output(port).push(packet.release());
    }

    // Counts the packet, and sends it to output `port` if there is one.
    void reject(PacketPtr packet, Drop reason, int port);

    // A read handler that prints what `read` returns: text, a number, a bool, a rate or a duration.
    template <class Read>
    void expose(const char* name, Read read) {
        add_reader(name, [read] { return text_of(read()); });
    }
    // The same for binary data.
    void expose_bytes(const char* name, std::function<std::string()> read) {
        add_reader(name, std::move(read), Handler::f_raw | Handler::f_expensive);
    }
    using Writer = std::function<int(const String& value, ErrorHandler* errh)>;
    void accept(const char* name, Writer write, uint32_t flags = 0);

    // A write handler that reads one value as Args would, and calls `write(value, errh)`.
    template <class Value, class Write>
    void accept_value(const char* name, Write write) {
        accept(name, [this, write](const String& text, ErrorHandler* errh) {
            Vector<String> conf;
            for (const std::string& word : words_of(text))
                conf.push_back(word.c_str());
            Value value{};
            return Args(conf, this, errh).read_mp("VALUE", value).complete() < 0
                       ? -1
                       : write(value, errh);
        });
    }

    // The read and the write handler that were added last are one setting. What is written to it
    // outlasts a hot swap, by inherit(), unless the new graph configures another value.
    void keep_in_swaps();

    // Lets a write to `config` change that argument, through the read and the write handler that were
    // added last. `usual` is its default, if it has one. Only the first call may give Place::first, for
    // the argument that needs no keyword. `then` is called after a change.
    enum class Place { keyword, first };
    void make_live(const char* keyword, const char* usual = nullptr, Place place = Place::keyword,
                   std::function<void()> then = {});

    // Adds `count`, `drops`, `drop_details` and `reset`. Resetting also calls `reset_more`.
    void expose_counters(const std::function<void()>& reset_more = {});

    // The element of the same class that this one replaces in a hot swap, with its counters taken.
    template <class Self>
    Self* inherit(Element* old) {
        Self* self = may_inherit(old) ? same_class<Self>(old) : nullptr;
        if (self) {
            count_ = self->count_;
            drops_ = self->drops_;
            take_settings(*self);
        }
        return self;
    }
    template <class Self>
    Self* same_class(Element* other) const {
        return other ? static_cast<Self*>(other->cast(class_name())) : nullptr;
    }

    // The time since `time`, if there is one.
    static std::optional<Duration> age_of(const std::optional<Time>& time);

    uint64_t count_ = 0;

  private:
    friend class Understudy;

    static constexpr Duration kPushPatience = 200us, kPullPatience = 20ms, kHandlerPatience = 2s;

    struct DropCount {
        Drop reason;
        uint64_t count = 0;
        Time last{};
    };

    struct Setting {
        size_t reader, writer;
        std::string configured{};        // as it read before the first write
        std::optional<String> written{}; // last
    };

    struct Live {
        const char *keyword, *usual;
        Place place;
        size_t reader, writer;
        std::function<void()> then;
    };

    bool may_inherit(Element* old);
    void take_settings(const BaseElement& old);
    int reconfigure(const String& text, ErrorHandler* errh);

    static std::string text_of(const std::string& text) {
        return text;
    }
    static std::string text_of(const char* text) {
        return text;
    }
    static std::string text_of(bool value) {
        return value ? "true" : "false";
    }
    static std::string text_of(Rate rate) {
        return std::to_string(rate.bps()) + "bps";
    }
    static std::string text_of(Duration duration) {
        return std::to_string(to_seconds(duration));
    }
    template <class Number, class = std::enable_if_t<std::is_arithmetic_v<Number>>>
    static std::string text_of(Number number) {
        return std::to_string(number);
    }
    template <class T>
    static std::string text_of(const std::optional<T>& value) {
        return value ? text_of(*value) : "";
    }

    Lane* lane() {
        return Lane::needed() ? &find_lane() : nullptr;
    }
    Lane& find_lane();
    void count_overflow(uint64_t packets) final {
        count_drop(Drop::overflow, packets);
    }
    void push_in_lane(int port, Packet* packet);

    void add_reader(const char* name, std::function<std::string()> read, uint32_t flags = 0);
    std::string drop_details() const;

    std::vector<const char*> marks_;
    std::atomic<Lane*> lane_{nullptr};
    std::shared_ptr<Clock> clock_;
    std::vector<int> reading_; // the descriptors that it has selected
    Task* task_seen_ = nullptr;
    std::vector<DropCount> drops_; // of the reasons that have occurred, in their order
    std::vector<std::function<std::string()>> readers_;
    std::vector<Writer> writers_;
    std::vector<Setting> kept_;
    std::vector<Live> live_;
};

} // namespace surelink
