#pragma once

#include "../stock_element.hh"

namespace driver {

/// Queue([CAPACITY]): first in, first out. What does not fit goes to output 1, or is dropped.
class Queue : public StockElement {
  public:
    const char* class_name() const override { return "Queue"; }
    const char* port_count() const override { return PORTS_1_1X2; }
    const char* processing() const override { return "h/lh"; }

    int configure(Vector<String>& conf, ErrorHandler* errh) override;
    void add_handlers() override;
    void take_state(Element* old, ErrorHandler* errh) override;
    void cleanup(CleanupStage) override { shrink_to(0); }

    void push(int, Packet* packet) override;
    Packet* pull(int) override;
    bool full() const { return _length >= _capacity; }

  private:
    int set_capacity(unsigned capacity, ErrorHandler* errh);
    /// Drops the newest packets.
    void shrink_to(unsigned length);
    void append(Packet* packet);

    Packet* _head = nullptr; // linked by next()
    Packet* _tail = nullptr;
    unsigned _length = 0;
    unsigned _capacity = 1000;
    unsigned _highwater = 0;
    uint64_t _drops = 0;
};

} // namespace driver
