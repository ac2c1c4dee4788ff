// The second half of a hybrid handshake. The initiator sends a new public key, and the responder a
// ciphertext for it, both in pieces that fit any cell. The Noise keys authenticate the pieces, and
// are never used for cells: the session's keys come from them and the encapsulated secret together.
//
// The ends send in rounds. A round has whatever the other end is not known to have, and its last piece
// asks for a round in return. Only the initiator has a timer. docs/wire.md has the format.
#pragma once

#include "core/base/drops.hh"
#include "core/crypto/kem.hh"
#include "core/wire/messages.hh"

namespace surelink {

class KemExchange {
  public:
    // What a piece has brought. Each bit of a mask stands for a block of the key or the ciphertext.
    struct News {
        uint64_t have = 0, peer_has = 0;
        bool ends_round = false;
        std::optional<noise::TransportKeys> keys; // once, when the peer's part is whole
        Bytes ciphertext;                         // with those, at the responder
    };

    // The initiator makes its key pair here, so not in a turn.
    KemExchange(const Kem& kem, bool initiator, const noise::TransportKeys& classical,
                const Random& random);

    // When it arrives. This does the slow work, and changes nothing that a turn can see. `news` stays
    // empty for a repeat.
    Rejection handle_piece(ByteView message, const Random& random, std::optional<News>& news);

    // These are for turns. `patience` is how long the initiator waits for a round's answer.
    void note(const News& news, Time arrival);
    std::optional<Bytes> poll_piece(uint32_t peer_spi, size_t size, Time now, Duration patience,
                                    const Random& random);
    unsigned stalls() const { return stalls_; } // waits in vain, since anything new was learnt
    bool has_heard() const { return have_ != 0; }

  private:
    void start_round();
    bool conclude(const Random& random, News& news);

    const Kem& kem_;
    bool initiator_;
    noise::TransportKeys classical_;
    Key mac_in_, mac_out_;

    // As of the latest arrival.
    Kem::Pair pair_;
    Bytes theirs_;
    uint64_t arrived_ = 0, acknowledged_ = 0;
    uint32_t last_round_end_ = 0;

    // As of the latest turn.
    Bytes ours_;
    uint64_t have_ = 0, peer_has_ = 0, unsent_ = 0;
    bool in_round_ = false, learnt_ = false; // the latter, since this end's last round began
    uint32_t pieces_sent_ = 0;
    Time waiting_since_;
    unsigned stalls_ = 0;
};

} // namespace surelink
