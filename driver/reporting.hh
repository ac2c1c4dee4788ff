// The driver's own ways of raising and routing errors.
#pragma once

#include <click/error.hh>

#include <stdexcept>
#include <string>
#include <vector>

namespace driver {

/// A fault in the configuration text. `place` is "file:line".
class ConfigError : public std::runtime_error {
  public:
    ConfigError(const std::string& place, const std::string& reason)
        : std::runtime_error(place + ": " + reason) {}
};

/// The message for something that Click has and this driver lacks.
inline std::string unsupported(const std::string& feature) {
    return "the embedded driver does not support " + feature + "; full Click is needed";
}

/// Passes messages on, indented under a heading that appears with the first of them.
class ContextErrors : public ErrorHandler {
  public:
    ContextErrors(ErrorHandler* parent, std::string heading)
        : _parent(parent), _heading(std::move(heading)) {}

  private:
    void emit(Level level, const std::string& text) override;

    ErrorHandler* _parent;
    std::string _heading;
};

/// Keeps messages, line by line.
class CollectedErrors : public ErrorHandler {
  public:
    const std::vector<std::string>& lines() const { return _lines; }
    bool warned() const { return _warned; }

  private:
    void emit(Level level, const std::string& text) override;

    std::vector<std::string> _lines;
    bool _warned = false;
};

} // namespace driver
