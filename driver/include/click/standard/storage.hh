// How full a queue is, for elements such as RED, which find it with cast("Storage").
#pragma once

#include <click/config.h>

/// The packets lie from head() up to tail() in a ring of capacity() + 1 places. A queue that has no
/// such ring can leave the head at 0 and set the tail to its length.
class Storage {
  public:
    using index_type = uint32_t;

    int size() const { return size(_head, _tail); }
    int size(index_type head, index_type tail) const {
        return static_cast<int>(tail < head ? _capacity + 1 - (head - tail) : tail - head);
    }
    bool empty() const { return size() == 0; }
    int capacity() const { return static_cast<int>(_capacity); }
    index_type head() const { return _head; }
    index_type tail() const { return _tail; }

    void set_capacity(index_type capacity) { _capacity = capacity; }
    void set_head(index_type head) { _head = head; }
    void set_tail(index_type tail) { _tail = tail; }

  protected:
    index_type _capacity = 0;

  private:
    index_type _head = 0;
    index_type _tail = 0;
};
