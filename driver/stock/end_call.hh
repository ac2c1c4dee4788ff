// What a source does when it runs out: its STOP and END_CALL arguments.
#pragma once

#include "../handler_call.hh"
#include "../text.hh"

namespace driver {

class EndCall {
  public:
    bool stop = false;
    String call; ///< "HANDLER [DATA]"

    int initialize(const Element& owner, ErrorHandler* errh) {
        if (stop && !call.empty())
            return errh->error("END_CALL and STOP are mutually exclusive");
        if (stop)
            call = "stop";
        if (call.empty())
            return 0;
        const auto [name, data] = split_word(view(call));
        _handler = require_handler(owner, name, true, errh);
        _data = to_click(data);
        return _handler.handler ? 0 : -1;
    }

    void run() const {
        if (_handler.handler)
            _handler.write(_data, ErrorHandler::default_handler());
    }

  private:
    FoundHandler _handler;
    String _data;
};

} // namespace driver
