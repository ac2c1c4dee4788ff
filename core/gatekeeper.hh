// What the paths of one interface share: its private key, its SPIs, and the screening of
// initiations, which name their peer only after a Diffie-Hellman operation.
#pragma once

#include "core/address.hh"
#include "core/drops.hh"
#include "core/messages.hh"
#include "core/token_bucket.hh"

#include <deque>
#include <set>
#include <unordered_map>

namespace surelink {

class Keying;

// An initiation that is authentic, though it may be a replay from an earlier run.
struct Initiation {
    noise::Responder state;
    Hello hello;
    Endpoint source;
    size_t size;
    Time arrival{};
};

// A handshake message that is ready to leave.
struct Message {
    Bytes bytes;
    Endpoint to;
};

class Gatekeeper {
  public:
    Gatekeeper(const Key& private_key, Random random);

    const KeyPair& identity() const { return identity_; }
    const Random& random() const { return random_; }

    // Paths make themselves known here for as long as they exist.
    void add_path(Keying* path) { paths_.push_back(path); }
    void remove_path(const Keying* path);

    // An SPI, taken for as long as any copy of this pointer lives.
    using SpiLease = std::shared_ptr<const uint32_t>;
    SpiLease lease_spi(Keying* owner);
    Keying* owner_of(uint32_t spi) const;

    // Screens a datagram that starts with four zero bytes, and hands it to its path.
    Rejection handle_message(ByteView message, const Endpoint& source, Time arrival);

    // A cookie reply to an initiation that came before `cutoff`. Any path may send it, in a packet
    // no larger than its own.
    std::optional<Message> poll_cookie(Time cutoff, size_t packet_size);

    // The key in the last initiation from a peer that no path has.
    const std::optional<PublicKey>& last_stranger() const { return last_stranger_; }

  private:
    struct CookieRequest {
        Time arrival;
        Endpoint source;
        uint32_t spi;
        Mac mac1;
        size_t size;
    };

    Rejection handle_initiation(ByteView message, const Endpoint& source, Time arrival);
    bool admit(ByteView message, const Endpoint& source, Time arrival);
    Mac cookie_for(const Endpoint& source, Time time) const;
    void remember(const PublicKey& ephemeral);

    KeyPair identity_;
    Random random_;
    Key cookie_secret_;
    std::vector<Keying*> paths_;
    std::unordered_map<uint32_t, Keying*> spis_;

    std::set<PublicKey> seen_;
    std::deque<PublicKey> seen_order_;

    // An initiation costs about 0.1 ms, so these caps hold that work to 2% of a core.
    TokenBucket without_cookie_{50ms, 32};
    TokenBucket with_cookie_{5ms, 32};
    std::vector<TokenBucket> by_source_{256, TokenBucket(50ms, 8)};
    TokenBucket cookie_replies_{20ms, 16};
    std::deque<CookieRequest> cookie_requests_;

    std::optional<PublicKey> last_stranger_;
};

} // namespace surelink
