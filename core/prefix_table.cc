#include "core/prefix_table.hh"

namespace surelink {
namespace {

unsigned bit_at(const uint8_t* bytes, size_t index) {
    return bytes[index / 8] >> (7 - index % 8) & 1;
}

} // namespace

bool PrefixTable::insert(const Prefix& prefix, int value) {
    const bool v4 = prefix.address.is_v4();
    const uint8_t* bytes = v4 ? prefix.address.v4_bytes() : prefix.address.bytes.data();
    uint32_t node = v4 ? 0 : 1;
    for (unsigned i = 0; i < prefix.length; ++i) {
        const unsigned bit = bit_at(bytes, i);
        if (nodes_[node].child[bit] == 0) {
            nodes_[node].child[bit] = nodes_.size();
            nodes_.emplace_back();
        }
        node = nodes_[node].child[bit];
    }
    if (nodes_[node].value != kNoMatch)
        return false;
    nodes_[node].value = value;
    return true;
}

int PrefixTable::lookup(ByteView address) const {
    const Node* node = &nodes_[address.size() == 4 ? 0 : 1];
    int best = node->value;
    for (size_t i = 0; i < address.size() * 8; ++i) {
        const uint32_t child = node->child[bit_at(address.data(), i)];
        if (child == 0)
            break;
        node = &nodes_[child];
        if (node->value != kNoMatch)
            best = node->value;
    }
    return best;
}

} // namespace surelink
