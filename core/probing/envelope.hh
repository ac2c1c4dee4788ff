// What a sampler adds around the packets of someone else's tunnel, in place of ESP: numbers to draw
// probes by, and a MAC so that nobody can stand in for a lost packet or an ack. It hides nothing.
//
//   session 8 | sequence 4 | payload | kind 1 | GMAC 16
//
// Each run picks its session at random and derives its keys from that, so no nonce repeats.
#pragma once

#include "core/crypto/primitives.hh"
#include "core/wire/replay.hh"
#include "core/base/units.hh"

#include <deque>

namespace surelink {

class Envelope {
  public:
    static constexpr size_t kHeader = 12, kTrailer = 1 + AesGcm::kTag;
    enum class Kind : uint8_t { packet, ack };

    // The SPI is the first half of the session.
    struct Number {
        uint32_t spi = 0, sequence = 0;
    };
    struct Opened {
        Rejection rejection;
        Number number{};
        Kind kind{};
    };

    Envelope(const Key& key, Random random);

    const Key* probe_key(uint32_t spi, bool outbound) const;

    Number next_number();

    // For the number that was handed out last. The payload is at kHeader.
    void seal(MutableBytes packet, Kind kind);
    Opened open(ByteView packet, Time now);

  private:
    struct Session {
        uint64_t name;
        AesGcm mac;
        Key probe_key;
        ReplayWindow window{};
        Time heard{};
        uint32_t floor = 0, highest = 0; // it takes nothing up to the floor
    };

    Session derive(uint64_t name) const;
    void retire(const Session& session);

    Key key_;
    Random random_;
    Session own_;
    uint32_t sequence_ = 0;
    std::deque<Session> peers_;
    std::deque<std::pair<uint64_t, uint32_t>>
        retired_; // sessions that made room, and how far they got
};

} // namespace surelink
