#include "reporting.hh"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <sstream>

namespace {

std::string format_message(const char* format, va_list arguments) {
    char* formatted = nullptr;
    if (vasprintf(&formatted, format, arguments) < 0)
        return format;
    std::string text = formatted;
    std::free(formatted);
    if (!text.empty() && text.back() == '\n')
        text.pop_back();
    return text;
}

class SilentErrors : public ErrorHandler {
    void emit(Level, const std::string&) override {}
};

} // namespace

int ErrorHandler::error(const char* format, ...) {
    va_list arguments;
    va_start(arguments, format);
    report(Level::error, format_message(format, arguments));
    va_end(arguments);
    return -EINVAL;
}

int ErrorHandler::warning(const char* format, ...) {
    va_list arguments;
    va_start(arguments, format);
    report(Level::warning, "warning: " + format_message(format, arguments));
    va_end(arguments);
    return -EINVAL;
}

void ErrorHandler::message(const char* format, ...) {
    va_list arguments;
    va_start(arguments, format);
    report(Level::message, format_message(format, arguments));
    va_end(arguments);
}

void click_chatter(const char* format, ...) {
    va_list arguments;
    va_start(arguments, format);
    std::fprintf(stderr, "%s\n", format_message(format, arguments).c_str());
    va_end(arguments);
}

void ErrorHandler::report(Level level, const std::string& text) {
    if (level == Level::error)
        ++_errors;
    emit(level, text);
}

void ErrorHandler::emit(Level, const std::string& text) {
    std::fprintf(stderr, "%s\n", text.c_str());
}

ErrorHandler* ErrorHandler::default_handler() {
    static ErrorHandler handler;
    return &handler;
}

ErrorHandler* ErrorHandler::silent_handler() {
    static SilentErrors handler;
    return &handler;
}

namespace driver {

void ContextErrors::emit(Level level, const std::string& text) {
    if (!_heading.empty())
        _parent->report(Level::message, _heading);
    _heading.clear();
    _parent->report(level, "  " + text);
}

void CollectedErrors::emit(Level level, const std::string& text) {
    _warned = _warned || level == Level::warning;
    std::istringstream stream(text);
    for (std::string line; std::getline(stream, line);) {
        std::replace(line.begin(), line.end(), '\r', ' ');
        _lines.push_back(line);
    }
}

} // namespace driver
