// Where elements report errors and warnings.
#pragma once

#include <click/string.hh>

#include <cerrno>
#include <cstdarg>
#include <string>

#define DRIVER_PRINTF(position) __attribute__((format(printf, position, (position) + 1)))

/// Formats are those of printf, without Click's extensions. This base class writes to stderr.
class ErrorHandler {
  public:
    virtual ~ErrorHandler() = default;

    /// Returns -EINVAL, as warning() does, so that `return errh->error(...)` fails the caller.
    int error(const char* format, ...) DRIVER_PRINTF(2);
    int warning(const char* format, ...) DRIVER_PRINTF(2);
    void message(const char* format, ...) DRIVER_PRINTF(2);
    int nerrors() const { return _errors; }

    static ErrorHandler* default_handler();
    static ErrorHandler* silent_handler();

    // For the driver only.
    enum class Level { message, warning, error };
    void report(Level level, const std::string& text);

  protected:
    virtual void emit(Level level, const std::string& text);

  private:
    int _errors = 0;
};

/// Writes one line to stderr.
void click_chatter(const char* format, ...) DRIVER_PRINTF(1);
