// Click's growable array, which counts in int.
#pragma once

#include <click/config.h>

#include <utility>
#include <vector>

template <typename T>
class Vector {
  public:
    Vector() = default;
    Vector(int size, const T& value) : _items(size, value) {}

    int size() const { return static_cast<int>(_items.size()); }
    bool empty() const { return _items.empty(); }
    T& operator[](int i) { return _items[i]; }
    const T& operator[](int i) const { return _items[i]; }
    T& back() { return _items.back(); }
    const T& back() const { return _items.back(); }
    T* begin() { return _items.data(); }
    T* end() { return begin() + size(); }
    const T* begin() const { return _items.data(); }
    const T* end() const { return begin() + size(); }

    void push_back(T item) { _items.push_back(std::move(item)); }
    void pop_back() { _items.pop_back(); }
    void resize(int size, const T& value = T()) { _items.resize(size, value); }
    void clear() { _items.clear(); }

  private:
    std::vector<T> _items;
};
