#include <click/notifier.hh>
#include <click/standard/storage.hh>

#include "../limits.hh"
#include "../stock_element.hh"

namespace driver {
namespace {

/// Queue([CAPACITY]): first in, first out. What does not fit goes to output 1, or is dropped.
class Queue : public StockElement, public Storage {
  public:
    Queue() {
        _has_packets.initialize(Notifier::EMPTY_NOTIFIER, nullptr);
        _has_room.initialize(Notifier::FULL_NOTIFIER, nullptr);
    }

    const char* class_name() const override { return "Queue"; }
    const char* port_count() const override { return PORTS_1_1X2; }
    const char* processing() const override { return "h/lh"; }

    void* cast(const char* name) override {
        const std::string_view wanted = name;
        if (wanted == Notifier::EMPTY_NOTIFIER)
            return static_cast<Notifier*>(&_has_packets);
        if (wanted == Notifier::FULL_NOTIFIER)
            return static_cast<Notifier*>(&_has_room);
        return wanted == "Storage" ? static_cast<Storage*>(this) : Element::cast(name);
    }

    int configure(Vector<String>& conf, ErrorHandler* errh) override {
        unsigned packets = 1000;
        if (Args(conf, this, errh).read_p("CAPACITY", packets).complete() < 0)
            return -1;
        return resize(packets, errh);
    }

    void add_handlers() override {
        on_read("length", [this] { return String(size()); });
        show("highwater_length", _highwater);
        show("drops", _drops);
        show("capacity", _capacity);
        on_write("capacity", [this](const String& data, ErrorHandler* errh) {
            unsigned packets = 0;
            return IntArg::parse(cp_uncomment(data), packets)
                       ? resize(packets, errh)
                       : errh->error("CAPACITY: invalid number");
        });
        add_button("reset", [this] { shrink_to(0); });
        add_button("reset_counts", [this] {
            _drops = 0;
            _highwater = size();
        });
    }

    void take_state(Element* old, ErrorHandler* errh) override {
        auto* other = dynamic_cast<Queue*>(old);
        if (!other)
            return;
        if (other->size() > capacity())
            errh->warning("some packets lost (old length %d, new capacity %d)", other->size(),
                          capacity());
        while (!other->empty() && !full())
            append(other->take_first());
    }

    void cleanup(CleanupStage) override { shrink_to(0); }

    void push(int, Packet* packet) override {
        if (!full())
            return append(packet);
        if (_drops++ == 0 && capacity() > 0)
            click_chatter("%s: overflow", declaration().c_str());
        checked_output_push(1, packet);
    }

    Packet* pull(int) override {
        if (!empty()) {
            _pulls_left = pulls_before_sleep;
            return take_first();
        }
        if (_pulls_left == 0 || --_pulls_left == 0)
            _has_packets.sleep();
        return nullptr;
    }

  private:
    /// So many pulls in a row must find nothing before the pullers may sleep, as in Click.
    static constexpr int pulls_before_sleep = 10;

    bool full() const { return size() >= capacity(); }

    int resize(unsigned packets, ErrorHandler* errh) {
        if (packets > limits::queue_packets)
            return errh->error("CAPACITY: at most %zu", limits::queue_packets);
        set_capacity(packets);
        shrink_to(capacity());
        if (!full())
            _has_room.wake();
        return 0;
    }

    /// Drops the newest packets.
    void shrink_to(int length) {
        const int count = size();
        for (int i = 0; count > length && i < count; ++i) {
            Packet* packet = take_first();
            if (i < length)
                append(packet);
            else
                packet->kill();
        }
        if (length > 0 && full())
            _has_room.sleep();
    }

    // The packets are a list, so the Storage's head stays at 0 and its tail is the length.

    void append(Packet* packet) {
        packet->set_next(nullptr);
        (_first ? _last->next() : _first) = packet;
        _last = packet;
        set_tail(tail() + 1);
        _highwater = std::max(_highwater, size());
        _has_packets.wake();
        if (full())
            _has_room.sleep();
    }

    Packet* take_first() {
        Packet* packet = _first;
        _first = std::exchange(packet->next(), nullptr);
        set_tail(tail() - 1);
        _has_room.wake();
        return packet;
    }

    Packet* _first = nullptr; // linked by next()
    Packet* _last = nullptr;
    ActiveNotifier _has_packets;
    ActiveNotifier _has_room;
    int _pulls_left = pulls_before_sleep;
    int _highwater = 0;
    uint64_t _drops = 0;
};

} // namespace

EXPORT_ELEMENT(Queue)

} // namespace driver
