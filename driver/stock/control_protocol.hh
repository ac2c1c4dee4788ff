// The server's side of the ControlSocket protocol, for one client. No I/O.
#pragma once

#include <click/router.hh>

#include <optional>
#include <string>
#include <string_view>

namespace driver {

class ControlProtocol {
  public:
    /// Takes bytes from the client. Call it only while wants_input().
    void receive(std::string_view bytes);
    /// The client will send no more.
    void end_input() { _input_ended = true; }
    /// Answers at most one command.
    void serve(const Router& router, bool read_only);

    /// Bytes for the client.
    std::string_view output() const { return std::string_view(_output).substr(_sent); }
    void mark_sent(size_t length);

    /// A client that does not take its reply is not listened to, which bounds both buffers.
    bool wants_input() const { return _starved && !_input_ended && output().empty(); }
    bool finished() const { return _closing && output().empty(); }

  private:
    /// A READDATA or WRITEDATA whose bytes are still to come.
    struct Upload {
        std::string handler;
        bool write;
        size_t remaining;
        bool too_large;
    };

    bool serve_line(const Router& router, bool read_only);
    bool serve_upload(const Router& router, bool read_only);
    void command(const Router& router, bool read_only, std::string_view line);
    void call(const Router& router, bool read_only, const std::string& name, bool write,
              std::optional<std::string_view> data);
    void reply(int code, const std::string& text, const std::vector<std::string>& details = {});

    std::string _input;
    std::string _output = "Click::ControlSocket/1.3\r\n";
    size_t _sent = 0;
    std::optional<Upload> _upload;
    bool _starved = true; // `_input` holds no whole command
    bool _input_ended = false;
    bool _closing = false;
};

} // namespace driver
