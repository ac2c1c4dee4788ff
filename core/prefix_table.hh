// Longest-prefix match over IPv4 and IPv6.
#pragma once

#include "core/address.hh"

namespace surelink {

// A binary trie for each IP version: a lookup takes at most one step per bit, however many prefixes.
class PrefixTable {
  public:
    static constexpr int kNoMatch = -1;

    // False if the prefix is there already. `value` must not be negative.
    bool insert(const Prefix& prefix, int value);

    // `address` has 4 or 16 bytes, as in a packet's header.
    int lookup(ByteView address) const;

  private:
    struct Node {
        uint32_t child[2] = {0, 0}; // node 0 is a root, so never a child
        int value = kNoMatch;
    };
    std::vector<Node> nodes_{2}; // the roots of IPv4 and IPv6 come first
};

} // namespace surelink
