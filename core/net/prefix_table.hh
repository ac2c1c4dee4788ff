// Longest-prefix match over IPv4 and IPv6.
#pragma once

#include "core/net/address.hh"

#include <map>

namespace surelink {

// The prefixes are flattened into sorted ranges that do not overlap, and a lookup bisects those.
class PrefixTable {
  public:
    static constexpr int kNoMatch = -1;

    // False if the prefix is there already. `value` must not be negative.
    bool insert(const Prefix& prefix, int value);

    // Call this between inserting and looking up.
    void build();

    // `address` has 4 or 16 bytes, as in a packet's header.
    int lookup(ByteView address) const {
        return address.size() == 4 ? v4_.lookup(load32(address.data()))
                                   : v6_.lookup(wide(address.data()));
    }

  private:
    __extension__ using Wide = unsigned __int128;
    static Wide wide(const uint8_t* p) { return Wide{load64(p)} << 64 | load64(p + 8); }

    template <class Number>
    struct Ranges {
        std::map<std::pair<Number, unsigned>, int> prefixes; // by address and length
        std::vector<Number> starts{0};
        std::vector<int> values{kNoMatch};

        void build();
        int lookup(Number address) const {
            size_t at = 0; // written so that the compiler needs no branch on the address
            for (size_t left = starts.size(); left > 1; left -= left / 2)
                at += starts[at + left / 2] <= address ? left / 2 : 0;
            return values[at];
        }
    };

    Ranges<uint32_t> v4_;
    Ranges<Wide> v6_;
};

} // namespace surelink
