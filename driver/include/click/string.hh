// Click's byte string, which counts in int and may hold NULs.
#pragma once

#include <click/config.h>

#include <string>
#include <string_view>
#include <type_traits>

class String {
  public:
    String() = default;
    String(const char* text) : _bytes(text ? text : "") {}
    String(const char* data, int length)
        : _bytes(length < 0 ? std::string_view(data) : std::string_view(data, length)) {}
    String(const unsigned char* data, int length)
        : String(reinterpret_cast<const char*>(data), length) {}
    String(const char* begin, const char* end) : _bytes(begin, end) {}
    explicit String(bool value) : _bytes(value ? "true" : "false") {}
    explicit String(char value) : _bytes(1, value) {}
    template <typename T, typename = std::enable_if_t<std::is_integral_v<T>>>
    explicit String(T value) : _bytes(std::to_string(value)) {}

    const char* c_str() const { return _bytes.c_str(); }
    const char* data() const { return _bytes.data(); }
    int length() const { return static_cast<int>(_bytes.size()); }
    bool empty() const { return _bytes.empty(); }
    explicit operator bool() const { return !empty(); }
    const char* begin() const { return data(); }
    const char* end() const { return data() + length(); }
    char operator[](int i) const { return _bytes[i]; }

    String& operator+=(const String& tail) {
        _bytes += tail._bytes;
        return *this;
    }
    friend String operator+(String head, const String& tail) { return head += tail; }
    friend bool operator==(const String& a, const String& b) { return a._bytes == b._bytes; }
    friend bool operator!=(const String& a, const String& b) { return a._bytes != b._bytes; }
    friend bool operator<(const String& a, const String& b) { return a._bytes < b._bytes; }

  private:
    std::string _bytes;
};

namespace driver {

// Conversions for the driver's own use. They are not members, so that an element cannot come to
// depend on something that Click's String lacks.
inline std::string_view view(const String& text) {
    return {text.data(), static_cast<size_t>(text.length())};
}
inline String to_click(std::string_view text) {
    return {text.data(), text.data() + text.size()};
}

} // namespace driver
