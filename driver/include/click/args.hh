// Reads an element's arguments: Args(conf, this, errh).read_mp("SIZE", size).complete().
#pragma once

#include <click/confparse.hh>
#include <click/element.hh>
#include <click/error.hh>
#include <click/timestamp.hh>

#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

/// What a parser may know: the element that is being configured.
class ArgContext {
  public:
    ArgContext(const Element* context = nullptr) : _context(context) {}
    const Element* context() const { return _context; }

  private:
    const Element* _context;
};

// A parser has `bool parse(text, result, context)`, which leaves `result` alone if it fails.

/// The text as it is.
struct AnyArg {
    static bool parse(const String& text, String& result, const ArgContext& = {}) {
        result = text;
        return true;
    }
};

/// One word, which may hold spaces inside quotes; unquoted.
struct StringArg {
    static bool parse(const String& text, String& result, const ArgContext& = {});
};

/// A string that has no spaces, quotes, commas or control characters once unquoted.
struct WordArg {
    static bool parse(const String& text, String& result, const ArgContext& = {});
};

/// A string that is not empty, with a leading `~/` expanded.
struct FilenameArg {
    static bool parse(const String& text, String& result, const ArgContext& = {});
};

struct BoolArg {
    static bool parse(const String& text, bool& result, const ArgContext& = {});
};

/// Whatever strtod() takes, so also "inf" and "nan".
struct DoubleArg {
    static bool parse(const String& text, double& result, const ArgContext& = {});
};

/// Seconds, or a number with a unit from ns to day. Never negative.
struct TimestampArg {
    static bool parse(const String& text, Timestamp& result, const ArgContext& = {});
};

/// Bytes a second, from a number with a unit such as kbps or MBps. A bare number is bytes a second.
struct BandwidthArg {
    static bool parse(const String& text, uint32_t& result, const ArgContext& = {});
};

/// Decimal, 0x hexadecimal, 0b binary or 0 octal, within the range of the result's type.
class IntArg {
  public:
    template <typename T>
    static bool parse(const String& text, T& result, const ArgContext& = {}) {
        bool negative = false;
        uint64_t magnitude = 0;
        if (!split(text, negative, magnitude) || (negative && std::is_unsigned_v<T>))
            return false;
        if (magnitude > static_cast<uint64_t>(std::numeric_limits<T>::max()) + (negative ? 1 : 0))
            return false;
        result = static_cast<T>(negative ? 0 - magnitude : magnitude);
        return true;
    }

  private:
    static bool split(const String& text, bool& negative, uint64_t& magnitude);
};

/// An element's name, as seen from the element that is being configured.
struct ElementArg {
    static bool parse(const String& text, Element*& result, const ArgContext& context);
};

/// The name of an element that can be cast() to the given class.
class ElementCastArg {
  public:
    explicit ElementCastArg(const char* type) : _type(type) {}

    template <typename T>
    bool parse(const String& text, T*& result, const ArgContext& context) const {
        Element* element = nullptr;
        void* cast = ElementArg::parse(text, element, context) ? element->cast(_type) : nullptr;
        if (cast)
            result = static_cast<T*>(cast);
        return cast != nullptr;
    }
    const char* type() const { return _type; }

  private:
    const char* _type;
};

/// The parser for a type, where a read names none.
template <typename T>
struct DefaultArg : IntArg {
    static_assert(std::is_integral_v<T>, "this type has no default parser");
};
template <>
struct DefaultArg<bool> : BoolArg {};
template <>
struct DefaultArg<double> : DoubleArg {};
template <>
struct DefaultArg<String> : StringArg {};
template <>
struct DefaultArg<Timestamp> : TimestampArg {};
template <>
struct DefaultArg<Element*> : ElementArg {};

/// In the names of the reads, `m` is for mandatory and `p` for positional. Nothing is stored until
/// complete(), consume() or execute() has found every argument good.
class Args : public ArgContext {
  public:
    Args(const Vector<String>& conf, const Element* context, ErrorHandler* errh);
    /// Starts with no arguments; see bind() and push_back_args().
    Args(const Element* context, ErrorHandler* errh) : Args({}, context, errh) {}

    /// Reads from `conf`, and lets consume() remove from it the arguments that were read.
    Args& bind(Vector<String>& conf);
    Args& push_back_args(const String& text);

    template <typename... Target>
    Args& read(const char* keyword, Target&&... target) {
        return read_one(keyword, 0, target...);
    }
    template <typename... Target>
    Args& read_m(const char* keyword, Target&&... target) {
        return read_one(keyword, mandatory, target...);
    }
    template <typename... Target>
    Args& read_p(const char* keyword, Target&&... target) {
        return read_one(keyword, positional, target...);
    }
    template <typename... Target>
    Args& read_mp(const char* keyword, Target&&... target) {
        return read_one(keyword, mandatory | positional, target...);
    }

    /// Reads every occurrence of a keyword.
    template <typename Parser, typename T>
    Args& read_all(const char* keyword, Parser parser, Vector<T>& result) {
        Vector<T> values;
        const std::vector<String> texts = take_keyword(keyword);
        _last_read = !texts.empty();
        for (const String& text : texts) {
            T value{};
            if (parser.parse(text, value, *this))
                values.push_back(value);
            else
                reject(keyword, complaint<T>(parser));
        }
        _stores.emplace_back([&result, values] { result = values; });
        return *this;
    }

    /// Says, at once, whether the last read found a good argument.
    Args& read_status(bool& status) {
        status = _last_read;
        return *this;
    }

    // Each of these stores the results and returns 0, or returns a negative number.
    int execute();
    int consume();  ///< Also removes the arguments that were read.
    int complete(); ///< Also fails if an argument was not read.

  private:
    enum { mandatory = 1, positional = 2 };
    struct Argument {
        String text;
        String keyword; // empty unless the text is a keyword followed by a value
        String value;
        bool read = false;
    };

    template <typename T>
    Args& read_one(const char* keyword, int flags, T& result) {
        return read_one(keyword, flags, DefaultArg<T>(), result);
    }
    template <typename Parser, typename T>
    Args& read_one(const char* keyword, int flags, Parser parser, T& result) {
        const std::optional<String> text = take(keyword, flags);
        _last_read = text.has_value();
        T value{};
        if (text && parser.parse(*text, value, *this))
            _stores.emplace_back([&result, value] { result = value; });
        else if (text)
            reject(keyword, complaint<T>(parser));
        return *this;
    }

    template <typename T, typename Parser>
    static std::string complaint([[maybe_unused]] const Parser& parser) {
        if constexpr (std::is_same_v<Parser, ElementCastArg>)
            return std::string("does not name an element of class ") + parser.type();
        else if constexpr (std::is_base_of_v<ElementArg, Parser>)
            return "does not name an element";
        else if constexpr (std::is_base_of_v<IntArg, Parser>)
            return "invalid number, or out of range";
        else
            return "parse error";
    }

    void append(const String& text);
    std::optional<String> take(const char* keyword, int flags);
    std::vector<String> take_keyword(const char* keyword);
    void reject(const char* keyword, const std::string& reason);

    ErrorHandler* _errh;
    Vector<String>* _bound = nullptr;
    std::vector<Argument> _arguments;
    std::vector<std::function<void()>> _stores;
    bool _good = true;
    bool _last_read = false;
};
