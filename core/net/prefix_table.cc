#include "core/net/prefix_table.hh"

namespace surelink {

bool PrefixTable::insert(const Prefix& prefix, int value) {
    const Address& address = prefix.address;
    if (address.is_v4())
        return v4_.prefixes.try_emplace({load32(address.v4_bytes()), prefix.length}, value).second;
    return v6_.prefixes.try_emplace({wide(address.bytes.data()), prefix.length}, value).second;
}

// A prefix comes after those that contain it. Of two ranges with one start, the later counts.
template <class Number>
void PrefixTable::Ranges<Number>::build() {
    constexpr Number kLast = ~Number{0};
    starts = {0};
    values = {kNoMatch};
    std::vector<std::pair<Number, int>> around{{kLast, kNoMatch}}; // their last addresses
    const auto close_before = [&](Number address) {
        while (around.back().first < address) {
            starts.push_back(around.back().first + 1);
            around.pop_back();
            values.push_back(around.back().second);
        }
    };
    for (const auto& [prefix, value] : prefixes) {
        const auto [first, length] = prefix;
        close_before(first);
        starts.push_back(first);
        values.push_back(value);
        around.emplace_back(length == 8 * sizeof first ? first : first | kLast >> length, value);
    }
    close_before(kLast);
}

void PrefixTable::build() {
    v4_.build();
    v6_.build();
}

} // namespace surelink
