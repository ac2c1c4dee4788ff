// The key exchange of a path whose SAs come from an IKE daemon, which sends and receives through it.
//
// The peer may be any IPsec gateway, so there is no Hello. The daemon takes longer on a busy machine. So
// whatever it does that shows on the WAN is `due` at a time that the caller picks without regard to that.
#pragma once

#include "core/keys/keyed_path.hh"

#include <deque>

namespace surelink {

// On port 500, IKE goes without the four zeros before it (RFC 7296, section 2.23).
bool is_ike(ByteView datagram, uint16_t far_port);

class IkeKeys : public KeyExchange {
  public:
    // Paths of the same `name` take each other's place in a hot swap.
    IkeKeys(KeyedPath& path, std::string name) : path_(path), name_(std::move(name)) {}

    // These two act at once.
    Rejection add_inbound(const SaKeys& keys, Time expiry);
    void remove_inbound(uint32_t spi);
    std::vector<uint32_t> inbound_spis() const;

    Rejection use_outbound(const SaKeys& keys, const Endpoint& to, Time expiry, Time due,
                           const Random& random);
    Rejection remove_outbound(uint32_t spi, Time due);
    Rejection move(uint32_t spi, const Endpoint& to, Time due);
    bool has_outbound(uint32_t spi) const;
    Rejection send(Bytes datagram, const Endpoint& to, Time due);

    // For SAs that the daemon no longer knows of.
    void end_all_by(Time time);

    // Whether that is the peer's address, as far as is known.
    bool knows(const Endpoint& endpoint) const;
    void note_answer(Time time) { answered_ = time; } // one that the daemon has accepted

    PathState state() const override;
    bool can_replace(const KeyExchange& fresh) const override;
    std::optional<Message> poll_message() override;

  private:
    struct Expiry {
        uint32_t spi;
        bool outbound;
        Time time;
        SessionPointer begun{}; // an outbound one, once it has been due
    };

    void forget(uint32_t spi, bool outbound);

    KeyedPath& path_;
    std::string name_;
    std::deque<Expiry> expiries_; // of the SAs in use, oldest first
    std::deque<Message> messages_;
    unsigned turns_since_message_ = UINT16_MAX;
    Time asked_, answered_; // the first request since the last answer, and that answer
};

} // namespace surelink
