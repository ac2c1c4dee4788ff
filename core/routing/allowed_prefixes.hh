// The prefixes that each of a gateway's peers may have. Peers are numbered from 1, as ports are.
#pragma once

#include "core/net/prefix_table.hh"

#include <string_view>

namespace surelink {

constexpr int kNoPeer = PrefixTable::kNoMatch;

// It never changes, so a new graph can share it with the old one.
class AllowedPrefixes {
  public:
    static constexpr int kSeveral = 0;

    struct Text {
        std::vector<std::string_view> lists; // of prefixes between spaces, one for each peer
        bool ends_in_bypass = false;         // the last list is no peer's, but has the next number
        bool may_overlap = false;            // several peers may list one prefix
    };

    explicit AllowedPrefixes(const Text& text);

    // What is wrong with the text, if anything. Nothing else may then be asked.
    const std::string& error() const { return error_; }
    bool is_read_from(const Text& text) const;

    int peers() const { return static_cast<int>(lists_.size()) - ends_in_bypass_; }
    std::string_view list(int peer) const { return lists_[peer - 1]; }

    // Who lists the longest prefix that holds the address: a peer, the bypass, kSeveral or kNoPeer.
    int longest(ByteView address) const { return longest_.lookup(address); }

    // The first host of the peer's longest prefix, of those whose first host leads to it alone.
    const std::optional<Address>& address_of(int peer, bool v4) const {
        return addresses_[peer - 1][v4];
    }

    // These two are only for lists that may overlap. An address is a peer's own if it lists that one
    // address, and no other peer does.
    bool covers(int peer, ByteView address) const {
        return by_peer_[peer - 1].lookup(address) != kNoPeer;
    }
    int owner(ByteView address) const { return own_.lookup(address); }

  private:
    struct Entry {
        Prefix prefix;
        int peer;
    };

    bool read(std::string_view list, int peer, std::vector<Entry>& entries);
    bool fill_tables(const std::vector<Entry>& sorted);
    void find_addresses(const std::vector<Entry>& entries);

    std::vector<std::string> lists_;
    bool ends_in_bypass_, may_overlap_;
    std::string error_;
    PrefixTable longest_, own_;
    std::vector<PrefixTable> by_peer_;
    std::vector<std::array<std::optional<Address>, 2>> addresses_; // IPv6, and IPv4
};

} // namespace surelink
