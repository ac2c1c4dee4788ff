#include "control_protocol.hh"

#include <click/args.hh>

#include "../handler_call.hh"
#include "../limits.hh"
#include "../reporting.hh"
#include "../text.hh"

#include <algorithm>
#include <cctype>

namespace driver {
namespace {

enum Code {
    ok = 200,
    ok_with_warnings = 220,
    syntax_error = 500,
    unimplemented = 501,
    no_such_element = 510,
    no_such_handler = 511,
    handler_error = 520,
    data_too_large = 521,
    permission_denied = 530,
    read_error = 590,
};

/// Removes the first word of `line`, and the spaces around it. Quotes mean nothing here.
std::string take_word(std::string_view& line) {
    const auto start = std::find_if_not(line.begin(), line.end(), is_space);
    const auto end = std::find_if(start, line.end(), is_space);
    std::string word(start, end);
    line.remove_prefix(std::find_if_not(end, line.end(), is_space) - line.begin());
    return word;
}

} // namespace

void ControlProtocol::receive(std::string_view bytes) {
    _input += bytes;
    _starved = false;
}

void ControlProtocol::mark_sent(size_t length) {
    _sent += length;
    if (_sent == _output.size()) {
        _output.clear();
        _sent = 0;
    }
}

void ControlProtocol::serve(const Router& router, bool read_only) {
    if (_closing || !output().empty())
        return;
    _starved = !(_upload ? serve_upload(router, read_only) : serve_line(router, read_only));
    _closing = _closing || (_starved && _input_ended);
}

bool ControlProtocol::serve_line(const Router& router, bool read_only) {
    const size_t end = std::min(_input.find_first_of("\r\n"), _input.size());
    if (end > limits::command_bytes) {
        reply(syntax_error, "Command too long");
        _closing = true;
        return true;
    }
    // A CR with nothing after it may be half of a CRLF, whose LF must not be taken for data.
    const std::string_view terminator = std::string_view(_input).substr(end, 2);
    if (_input.empty() || (!_input_ended && (terminator.empty() || terminator == "\r")))
        return false;
    const std::string line = _input.substr(0, end);
    _input.erase(0, end + (terminator == "\r\n" ? 2 : 1));
    command(router, read_only, line);
    return true;
}

bool ControlProtocol::serve_upload(const Router& router, bool read_only) {
    if (_upload->too_large) { // drop the bytes as they come
        const size_t dropped = std::min(_upload->remaining, _input.size());
        _input.erase(0, dropped);
        _upload->remaining -= dropped;
    }
    if (_input.size() < _upload->remaining) {
        if (_input_ended)
            reply(syntax_error, "Not enough data");
        return false;
    }
    const Upload upload = *std::exchange(_upload, std::nullopt);
    if (upload.too_large)
        reply(data_too_large, std::string("Data too large for ") +
                                  (upload.write ? "write" : "read") + " handler '" +
                                  upload.handler + "'");
    else
        call(router, read_only, upload.handler, upload.write,
             std::string_view(_input).substr(0, upload.remaining));
    _input.erase(0, upload.remaining);
    return true;
}

void ControlProtocol::command(const Router& router, bool read_only, std::string_view line) {
    while (!line.empty() && is_space(line.back()))
        line.remove_suffix(1);
    std::string verb = take_word(line);
    for (char& c : verb)
        c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
    const std::string name = take_word(line);
    const bool write = verb.find("WRITE") != std::string::npos;
    const bool plain = verb == "READ" || verb == "WRITE";
    const bool check = verb == "CHECKREAD" || verb == "CHECKWRITE";
    const bool upload = verb == "READDATA" || verb == "WRITEDATA";

    if (verb.empty())
        return;
    if (verb == "QUIT") {
        _closing = true;
        return reply(ok, "Goodbye!");
    }
    if (!plain && !check && !upload)
        return reply(unimplemented, "Command '" + verb + "' unimplemented");
    const std::string length_text = upload ? take_word(line) : "";
    if (name.empty() || (!plain && !line.empty()) || (upload && length_text.empty()))
        return reply(syntax_error, "Wrong number of arguments");

    uint32_t length = 0;
    if (plain && line.size() > limits::handler_data_bytes)
        _upload = Upload{name, write, 0, true};
    else if (!upload)
        call(router, read_only, name, write, check ? std::nullopt : std::optional(line));
    else if (IntArg::parse(to_click(length_text), length))
        _upload = Upload{name, write, length, length > limits::handler_data_bytes};
    else
        reply(syntax_error, "Syntax error in '" + verb + "'");
}

/// With no `data`, only checks that the call would be allowed.
void ControlProtocol::call(const Router& router, bool read_only, const std::string& name,
                           bool write, std::optional<std::string_view> data) {
    const FoundHandler found = find_handler(*router.root_element(), name);
    const std::string quoted = "'" + name + "'";
    const std::string subject = (write ? "Write handler " : "Read handler ") + quoted;
    if (!found.element)
        return reply(no_such_element, "No element named '" + name.substr(0, name.find('.')) + "'");
    if (!found.handler)
        return reply(no_such_handler, "No handler named " + quoted);
    if (!found.allows(write) && !data)
        return reply(no_such_handler,
                     "Handler " + quoted + (write ? " not writable" : " not readable"));
    if (!found.allows(write))
        return reply(permission_denied,
                     "Handler " + quoted + (write ? " read-only" : " write-only"));
    if (write && read_only)
        return reply(permission_denied, "Permission denied for " + quoted);
    if (!data)
        return reply(ok, subject + " OK");

    if (write) {
        CollectedErrors errors;
        if (found.write(to_click(*data), &errors) < 0 || errors.nerrors() > 0)
            reply(handler_error, subject + " error:", errors.lines());
        else if (errors.warned())
            reply(ok_with_warnings, subject + " OK with warnings:", errors.lines());
        else
            reply(ok, subject + (errors.lines().empty() ? " OK" : " OK:"), errors.lines());
    } else if (!data->empty()) {
        reply(read_error,
              subject + " error:", {"read handler " + quoted + " does not take parameters"});
    } else {
        const String value = found.read();
        reply(ok, subject + " OK");
        _output.append("DATA " + std::to_string(value.length()) + "\r\n").append(view(value));
    }
}

void ControlProtocol::reply(int code, const std::string& text,
                            const std::vector<std::string>& details) {
    for (size_t i = 0; i <= details.size(); ++i) {
        _output.append(std::to_string(code)).append(i < details.size() ? "-" : " ");
        _output.append(i == 0 ? text : details[i - 1]).append("\r\n");
    }
}

} // namespace driver
