// Every limit of the embedded driver, but for the call depth in <click/element.hh>.
#pragma once

#include <cstddef>

namespace driver::limits {

// The language. A gateway with a thousand paths stays well inside these.
constexpr size_t file_bytes = 16 << 20;
constexpr size_t expanded_bytes = 32 << 20; ///< All the text that expansion reads and writes.
constexpr size_t libraries = 256;
constexpr int nesting = 64;         ///< Of compounds and libraries.
constexpr int variable_depth = 10;  ///< Of variables in variables, as in Click.
constexpr size_t elements = 65'536; ///< Compounds included.
constexpr size_t connections = 1 << 20;
constexpr int ports = 4096; ///< On one side of one element.

// Packets.
constexpr size_t packet_bytes = 16 << 20;
constexpr size_t pooled_buffer_bytes = 2560; ///< 2 KB, and room for headers and trailers.
constexpr size_t pooled_blocks = 8192;       ///< Free buffers kept, and free packets kept.
constexpr size_t queue_packets = 1 << 24;
constexpr size_t pcap_record_bytes = 65'535; ///< As in Click.
constexpr int burst = 65'536;                ///< Packets that a stock task moves in one run.

// ControlSocket.
constexpr size_t clients = 256;
constexpr size_t handler_data_bytes = 65'536; ///< As in Click.
constexpr size_t command_bytes = handler_data_bytes + 4096;

} // namespace driver::limits
