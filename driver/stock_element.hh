// The base of the driver's own elements: handlers made from lambdas and variables.
#pragma once

#include <click/args.hh>
#include <click/element.hh>

#include "reporting.hh"

#include <functional>
#include <list>

namespace driver {

class StockElement : public Element {
  public:
    using Reader = std::function<String()>;
    using Writer = std::function<int(const String&, ErrorHandler*)>;

    /// Click's own version of a stock element may well know a keyword that ours does not.
    std::string unknown_keyword_hint() const final {
        return " (if Click has it, " + unsupported("it") + ")";
    }

    void on_read(const char* name, Reader reader, uint32_t flags = 0) {
        const auto call = [](Element*, void* function) {
            return (*static_cast<Reader*>(function))();
        };
        add_read_handler(String(name), call, &_readers.emplace_back(std::move(reader)), flags);
    }

    void on_write(const char* name, Writer writer, uint32_t flags = 0) {
        const auto call = [](const String& data, Element*, void* function, ErrorHandler* errh) {
            return (*static_cast<Writer*>(function))(data, errh);
        };
        add_write_handler(String(name), call, &_writers.emplace_back(std::move(writer)), flags);
    }

    /// A write handler that ignores its data.
    void add_button(const char* name, const std::function<void()>& action) {
        const auto press = [action](const String&, ErrorHandler*) {
            action();
            return 0;
        };
        on_write(name, press, Handler::f_button);
    }

    /// A read handler for a member.
    template <typename T>
    void show(const char* name, const T& value) {
        on_read(name, [&value] { return String(value); });
    }

  private:
    std::list<Reader> _readers;
    std::list<Writer> _writers;
};

} // namespace driver
