// Where Click keeps the annotations that the stock elements use.
#pragma once

namespace driver {

constexpr int destination_anno = 0;   ///< The IPv4 destination address.
constexpr int extra_length_anno = 28; ///< How many bytes a capture left out.

} // namespace driver
