// A packet as shares, one for each path. docs/wire.md has the format.
#pragma once

#include "core/crypto/primitives.hh"
#include "core/net/ip.hh"
#include "core/base/units.hh"

#include <list>
#include <map>

namespace surelink {

enum class Scheme : uint8_t { split = 1, scramble = 2 };

constexpr size_t kMaxShares = 16;
constexpr size_t kLeastShare = 32; // too much to guess
constexpr size_t kShareHeader = kIpv4Header;

// The all-or-nothing transform of AONT-RS (Resch and Plank, FAST 2011), which is Rivest's package
// transform with a canary: AES-256-CTR(K, data | 16 zeros), and then K XOR the SHA-256 of that.
class Packager {
  public:
    static constexpr size_t kOverhead = 16 + 32;

    // `package` holds the data, and then that many bytes of room.
    void seal(MutableBytes package, const Random& random);

    // Whether it was whole and unchanged. The data is then at its start.
    bool open(MutableBytes package);

  private:
    AesCtr cipher_;
};

// Sizes that add up to `total`, in proportion to the weights as far as the least share and the
// largest packet allow.
void divide(size_t total, Span<const double> weights, Span<size_t> sizes);

struct ShareHeader {
    uint32_t number = 0; // of the packet
    Scheme scheme = Scheme::split;
    uint8_t index = 0, count = 0;

    // Makes `share`, whose bytes follow the header, an IP packet.
    void write(MutableBytes share) const;
    // Nothing for any other packet that has passed ip::trim.
    static std::optional<ShareHeader> read(ByteView packet);
};

// Puts shares together, within a time and a number of bytes.
class Gatherer {
  public:
    void set_limits(Duration timeout, size_t bytes) {
        timeout_ = timeout;
        most_bytes_ = bytes;
    }

    // When this was the last share, `whole` has them all, in order; otherwise it is empty.
    Rejection handle_share(const ShareHeader& header, ByteView bytes, Time now, Bytes& whole);

    // Gives up a bounded number of packets.
    void handle_time(Time now);
    Time deadline() const { return waiting_.empty() ? kNever : waiting_.front().since + timeout_; }

    size_t waiting() const { return waiting_.size(); }
    size_t bytes() const { return bytes_; }
    uint64_t take_given_up() { return std::exchange(given_up_, 0); }

  private:
    struct Partial {
        uint32_t number;
        Time since;
        std::vector<Bytes> shares;
        size_t missing, size = 0;
    };
    using Place = std::list<Partial>::iterator;

    void remove(Place place);

    Duration timeout_{};
    size_t most_bytes_ = 0, bytes_ = 0;
    std::list<Partial> waiting_; // oldest first
    std::map<uint32_t, Place> by_number_;
    uint64_t given_up_ = 0;
};

} // namespace surelink
