// A queue that stops allocating once it has reached its size, which std::deque never does.
#pragma once

#include <cstddef>
#include <utility>
#include <vector>

namespace surelink {

template <class T>
class Fifo {
  public:
    bool empty() const { return head_ == items_.size(); }
    size_t size() const { return items_.size() - head_; }

    auto begin() const { return items_.begin() + head_; }
    auto end() const { return items_.end(); }
    T& operator[](size_t index) { return items_[head_ + index]; }
    T& front() { return items_[head_]; }
    T& back() { return items_.back(); }

    void push_back(T item) { items_.push_back(std::move(item)); }
    void pop_back() { items_.pop_back(); }

    void pop_front() {
        items_[head_] = T();
        if (2 * ++head_ >= items_.size())
            items_.erase(items_.begin(), items_.begin() + std::exchange(head_, 0));
    }

    void swap(Fifo& other) { std::swap(*this, other); }

  private:
    std::vector<T> items_;
    size_t head_ = 0;
};

} // namespace surelink
