#include "queue.hh"

#include "../limits.hh"

namespace driver {

int Queue::configure(Vector<String>& conf, ErrorHandler* errh) {
    unsigned capacity = _capacity;
    if (Args(conf, this, errh).read_p("CAPACITY", capacity).complete() < 0)
        return -1;
    return set_capacity(capacity, errh);
}

void Queue::add_handlers() {
    show("length", _length);
    show("highwater_length", _highwater);
    show("drops", _drops);
    show("capacity", _capacity);
    on_write("capacity", [this](const String& data, ErrorHandler* errh) {
        unsigned capacity = 0;
        return IntArg::parse(cp_uncomment(data), capacity)
                   ? set_capacity(capacity, errh)
                   : errh->error("CAPACITY: invalid number");
    });
    add_button("reset", [this] { shrink_to(0); });
    add_button("reset_counts", [this] {
        _drops = 0;
        _highwater = _length;
    });
}

void Queue::take_state(Element* old, ErrorHandler* errh) {
    auto* other = dynamic_cast<Queue*>(old);
    if (!other)
        return;
    if (other->_length > _capacity)
        errh->warning("some packets lost (old length %u, new capacity %u)", other->_length,
                      _capacity);
    while (other->_length > 0 && !full())
        append(other->pull(0));
}

int Queue::set_capacity(unsigned capacity, ErrorHandler* errh) {
    if (capacity > limits::queue_packets)
        return errh->error("CAPACITY: at most %zu", limits::queue_packets);
    _capacity = capacity;
    shrink_to(capacity);
    return 0;
}

void Queue::shrink_to(unsigned length) {
    const unsigned count = _length;
    for (unsigned i = 0; count > length && i < count; ++i) {
        Packet* packet = Queue::pull(0);
        if (i < length)
            append(packet);
        else
            packet->kill();
    }
}

void Queue::append(Packet* packet) {
    packet->set_next(nullptr);
    (_head ? _tail->next() : _head) = packet;
    _tail = packet;
    _highwater = std::max(_highwater, ++_length);
}

void Queue::push(int, Packet* packet) {
    if (!full())
        return append(packet);
    if (_drops++ == 0 && _capacity > 0)
        click_chatter("%s: overflow", declaration().c_str());
    checked_output_push(1, packet);
}

Packet* Queue::pull(int) {
    Packet* packet = _head;
    if (packet) {
        _head = std::exchange(packet->next(), nullptr);
        --_length;
    }
    return packet;
}

EXPORT_ELEMENT(Queue)

} // namespace driver
