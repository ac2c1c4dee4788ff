// The classic pcap file format.
#pragma once

#include <cstdint>

namespace driver::pcap {

constexpr uint32_t microsecond_magic = 0xa1b2c3d4;
constexpr uint32_t nanosecond_magic = 0xa1b23c4d;

struct FileHeader {
    uint32_t magic;
    uint16_t major_version;
    uint16_t minor_version;
    uint32_t unused[2];
    uint32_t snap_length;
    uint32_t link_type;
};

struct RecordHeader {
    uint32_t seconds;
    uint32_t fraction;
    uint32_t captured_length;
    uint32_t original_length;
};

struct Link {
    const char* name; ///< As in ENCAP.
    uint32_t type;
    uint32_t header_length; ///< A header, if there is one, ends with an EtherType.
};

/// Raw IP has two numbers; the first is the one to write.
constexpr Link links[] = {{"ETHER", 1, 14}, {"SLL", 113, 16}, {"IP", 101, 0}, {"IP", 12, 0}};

} // namespace driver::pcap
