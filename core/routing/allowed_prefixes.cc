#include "core/routing/allowed_prefixes.hh"

#include <algorithm>
#include <cctype>

namespace surelink {
namespace {

bool is_space(char c) {
    return c <= ' ' && std::isspace(static_cast<uint8_t>(c));
}

bool is_host(const Prefix& prefix) {
    return prefix.length == 8 * on_wire(prefix.address).size();
}

Address first_host(const Prefix& prefix) {
    Address host = prefix.address;
    host.bytes.back() |= !is_host(prefix);
    return host;
}

} // namespace

AllowedPrefixes::AllowedPrefixes(const Text& text)
    : lists_(text.lists.begin(), text.lists.end()), ends_in_bypass_(text.ends_in_bypass),
      may_overlap_(text.may_overlap) {
    std::vector<Entry> entries;
    for (size_t i = 0; i < lists_.size(); ++i)
        if (!read(lists_[i], static_cast<int>(i + 1), entries))
            return;
    const auto in_order = [](const Entry& a, const Entry& b) {
        return PrefixOrder()(a.prefix, b.prefix);
    };
    std::vector<Entry> sorted = entries;
    if (!std::is_sorted(sorted.begin(), sorted.end(), in_order))
        std::stable_sort(sorted.begin(), sorted.end(), in_order);
    if (fill_tables(sorted))
        find_addresses(entries);
}

bool AllowedPrefixes::is_read_from(const Text& text) const {
    return ends_in_bypass_ == text.ends_in_bypass && may_overlap_ == text.may_overlap &&
           std::equal(lists_.begin(), lists_.end(), text.lists.begin(), text.lists.end());
}

bool AllowedPrefixes::read(std::string_view list, int peer, std::vector<Entry>& entries) {
    std::string word;
    for (auto end = list.begin();;) {
        const auto start = std::find_if_not(end, list.end(), is_space);
        if (start == list.end())
            return true;
        word.assign(start, end = std::find_if(start, list.end(), is_space));
        const std::optional<Prefix> prefix = Prefix::parse(word);
        if (!prefix || prefix->has_host_bits()) {
            error_ = word + " is not a prefix such as 10.2.0.0/24, with zero host bits";
            return false;
        }
        entries.push_back({*prefix, peer});
    }
}

// Those with one prefix come in the order of their peers.
bool AllowedPrefixes::fill_tables(const std::vector<Entry>& sorted) {
    by_peer_.resize(may_overlap_ ? lists_.size() : 0);
    longest_.start();
    own_.start();
    for (PrefixTable& table : by_peer_)
        table.start();
    for (auto first = sorted.begin(), end = first; first != sorted.end(); first = end) {
        for (; end != sorted.end() && end->prefix == first->prefix; ++end) {
            if (end != first &&
                (!may_overlap_ || end->peer == end[-1].peer || end->peer > peers())) {
                error_ = end->prefix.text() + " is given twice";
                return false;
            }
            if (may_overlap_)
                by_peer_[end->peer - 1].append(end->prefix, end->peer);
        }
        const bool alone = end == first + 1;
        longest_.append(first->prefix, alone ? first->peer : kSeveral);
        if (may_overlap_ && alone && is_host(first->prefix) && first->peer <= peers())
            own_.append(first->prefix, first->peer);
    }
    longest_.finish();
    own_.finish();
    for (PrefixTable& table : by_peer_)
        table.finish();
    return true;
}

void AllowedPrefixes::find_addresses(const std::vector<Entry>& entries) {
    addresses_.resize(lists_.size());
    std::vector<std::array<unsigned, 2>> lengths(lists_.size());
    for (const auto& [prefix, peer] : entries) {
        const Address host = first_host(prefix);
        const bool v4 = host.is_v4(), on_link = (load16(host.bytes.data()) & 0xffc0) == 0xfe80;
        if (prefix.length > lengths[peer - 1][v4] && !on_link && longest(on_wire(host)) == peer) {
            lengths[peer - 1][v4] = prefix.length;
            addresses_[peer - 1][v4] = host;
        }
    }
}

} // namespace surelink
