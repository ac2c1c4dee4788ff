// The shim's cell numbers as positions for reordering, where there is no ESP to give those.
#pragma once

#include "core/wire/shim.hh"
#include "core/shaping/reorder.hh"

namespace surelink {

class CellNumbering {
  public:
    // Nothing for a cell from before the first that came.
    std::optional<Position> place(uint32_t number, Time now) {
        int32_t ahead = Wrapping<24>::difference(number, newest_number_);
        const bool restarted = std::abs(ahead) > kFarthest || (ahead <= 0 && now - heard_ > 1s);
        if (newest_.epoch == 0 || restarted || newest_.sequence > INT32_MAX) {
            newest_ = {static_cast<uint16_t>(newest_.epoch % UINT16_MAX + 1), 0};
            ahead = 1;
        }
        heard_ = now;
        if (int64_t{newest_.sequence} + ahead < 1)
            return std::nullopt;
        const Position position{newest_.epoch, newest_.sequence + ahead};
        if (ahead > 0) {
            newest_ = position;
            newest_number_ = number;
        }
        return position;
    }

  private:
    static constexpr int32_t kFarthest = 65536; // a peer starts its numbers anywhere

    Position newest_{0, 0};
    uint32_t newest_number_ = 0;
    Time heard_;
};

} // namespace surelink
