// The three little languages in which an element describes its ports.
#pragma once

#include <bitset>
#include <string_view>
#include <utility>

namespace driver {

/// The numbers of inputs and outputs that a port_count() allows, nearest to those in use.
std::pair<int, int> allowed_ports(std::string_view code, int inputs_used, int outputs_used);

/// 'h', 'l' or 'a', from a processing() code.
char port_processing(std::string_view code, bool output, int port);

/// One port's entry in a flow_code().
struct PortFlow {
    PortFlow(std::string_view code, bool output, int port);
    /// Whether packets can travel between the two ports.
    bool meets(const PortFlow& other) const;

    std::bitset<256> letters;
    int number = -1;      ///< The port's own, if its entry has a `#`.
    bool negated = false; ///< The entry is `[^...]`, so it has every number but `number`.
};

} // namespace driver
