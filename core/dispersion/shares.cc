#include "core/dispersion/shares.hh"

#include <numeric>

namespace surelink {
namespace {

constexpr uint8_t kShareProtocol = 254;
constexpr size_t kCanary = 16, kKey = 32;
constexpr size_t kLargestShare = kMaxInnerPacket - kShareHeader;
constexpr size_t kBookkeeping = 200, kForEachShare = 40; // bytes, so that tiny shares count
constexpr int kGivenUpAtOnce = 256;

void mask(ByteView text, const uint8_t* in, uint8_t* out) {
    const Digest digest = sha256({text});
    for (size_t i = 0; i < kKey; ++i)
        out[i] = in[i] ^ digest[i];
}

} // namespace

void Packager::seal(MutableBytes package, const Random& random) {
    const MutableBytes text = package.first(package.size() - kKey);
    std::fill(text.end() - kCanary, text.end(), 0);
    Key key;
    random(key);
    cipher_.apply(key, text);
    mask(text, key.data(), text.end());
}

bool Packager::open(MutableBytes package) {
    if (package.size() < kOverhead)
        return false;
    const MutableBytes text = package.first(package.size() - kKey);
    Key key;
    mask(text, text.end(), key.data());
    cipher_.apply(key, text);
    return equal_secrets(text.last(kCanary), std::array<uint8_t, kCanary>{});
}

void divide(size_t total, Span<const double> weights, Span<size_t> sizes) {
    const size_t least = std::min(kLeastShare, total / sizes.size());
    const double sum = std::accumulate(weights.begin(), weights.end(), 0.0);
    size_t given = 0;
    for (size_t i = 0; i < sizes.size(); ++i)
        given += sizes[i] =
            std::clamp(static_cast<size_t>(static_cast<double>(total) * weights[i] / sum), least,
                       kLargestShare);
    // The largest gives up what the least have taken. What rounding has left goes where it fits.
    while (given > total) {
        size_t& largest = *std::max_element(sizes.begin(), sizes.end());
        const size_t taken = std::min(given - total, largest - least);
        largest -= taken;
        given -= taken;
    }
    const size_t first = std::max_element(weights.begin(), weights.end()) - weights.begin();
    for (size_t i = 0; i < sizes.size(); ++i) {
        size_t& size = sizes[(first + i) % sizes.size()];
        const size_t added = std::min(total - given, kLargestShare - size);
        size += added;
        given += added;
    }
}

void ShareHeader::write(MutableBytes share) const {
    std::fill_n(share.data(), kShareHeader, 0);
    share[0] = 0x45;
    share[9] = kShareProtocol;
    store32(&share[12], number);
    share[16] = static_cast<uint8_t>(scheme);
    share[17] = index;
    share[18] = count;
    ip::set_length(share);
}

std::optional<ShareHeader> ShareHeader::read(ByteView packet) {
    if (packet[0] != 0x45 || packet[8] != 0 || packet[9] != kShareProtocol)
        return std::nullopt;
    return ShareHeader{load32(&packet[12]), Scheme{packet[16]}, packet[17], packet[18]};
}

Rejection Gatherer::handle_share(const ShareHeader& header, ByteView bytes, Time now,
                                 Bytes& whole) {
    whole.clear();
    if (header.count < 2 || header.count > kMaxShares || header.index >= header.count ||
        bytes.empty())
        return Drop::bad_share;
    const auto [entry, fresh] = by_number_.try_emplace(header.number);
    if (fresh) {
        entry->second = waiting_.insert(
            waiting_.end(), {header.number, now, std::vector<Bytes>(header.count), header.count});
        bytes_ += kBookkeeping + kForEachShare * header.count;
    }
    const Place partial = entry->second;
    if (partial->shares.size() != header.count ||
        partial->size + bytes.size() > kMaxInnerPacket + Packager::kOverhead)
        return Drop::bad_share;
    if (!partial->shares[header.index].empty())
        return Drop::duplicate;
    partial->shares[header.index].assign(bytes.begin(), bytes.end());
    partial->size += bytes.size();
    bytes_ += bytes.size();
    if (--partial->missing == 0) {
        for (const Bytes& share : partial->shares)
            whole.insert(whole.end(), share.begin(), share.end());
        remove(partial);
    }
    for (; bytes_ > most_bytes_; ++given_up_)
        remove(waiting_.begin());
    return {};
}

void Gatherer::remove(Place place) {
    bytes_ -= kBookkeeping + kForEachShare * place->shares.size() + place->size;
    by_number_.erase(place->number);
    waiting_.erase(place);
}

void Gatherer::handle_time(Time now) {
    for (int i = 0; i < kGivenUpAtOnce && deadline() <= now; ++i, ++given_up_)
        remove(waiting_.begin());
}

} // namespace surelink
