// The keys of one path: its handshakes, its sessions, and what each of its turns is used for.
//
// Nothing here knows of inner traffic. What arrives from the WAN is queued with its arrival time,
// and has no effect on a turn until that turn's cutoff has passed it. So the turns are the same
// whether the gateway was idle or busy when it came.
#pragma once

#include "core/esp.hh"
#include "core/gatekeeper.hh"
#include "core/mobility/roaming.hh"
#include "core/path_mtu.hh"

#include <map>
#include <variant>

namespace surelink {

struct KeyingSettings {
    PublicKey peer{};
    Key psk;
    uint16_t path = 0;
    std::optional<Endpoint> endpoint; // none where the peer calls in
    std::vector<Endpoint> fallbacks;  // its other addresses
    bool looked_up = false;           // then whoever forges DNS answers can choose those
    size_t packet_size = 1400;
    size_t min_packet_size = MtuLimits().smallest;
    Duration mtu_interval = MtuLimits().interval;
    Rate lowest_rate = kLowestRate; // that this end sends at
    Rate max_receive_rate;
    Rate least_receive_rate;     // to which that may fall; zero if it is fixed
    size_t size_limit = 0;       // of a mode; zero for none
    Duration rekey_after = 120s; // keys expire half as much later
    uint32_t rekey_cells = 1 << 28;
    uint16_t options = 0;

    MtuLimits mtu_limits() const { return {packet_size, min_packet_size, mtu_interval}; }
    std::vector<Endpoint> endpoints() const {
        std::vector<Endpoint> all = fallbacks;
        if (endpoint)
            all.insert(all.begin(), *endpoint);
        return all;
    }
};

// One cell's time on the wire: for a handshake message, for a cell under `sa`, or for nothing.
struct Turn {
    std::optional<Message> message;
    OutboundSa* sa = nullptr;
    Endpoint to;
    uint32_t cells_left = UINT32_MAX; // under this SA, this one included
    bool moved = false;               // from this turn on, cells take another way
};

enum class PathState { listening, connecting, up, silent };

struct KeyingStatistics {
    uint64_t initiations_sent = 0, initiations_received = 0;
    uint64_t responses_sent = 0, responses_received = 0;
    uint64_t handshakes = 0, moves = 0;
    std::optional<Time> last_handshake, last_initiation, last_cell;
    std::optional<Duration> round_trip; // of a handshake, so with the far end's wait for a slot
};

class Keying {
  public:
    // What the path tells its owner.
    struct Observer {
        virtual ~Observer() = default;
        virtual void on_session(const SaKeys& out, const SaKeys& in, const Endpoint& remote) = 0;
        virtual void on_rejection(Drop reason) = 0; // of a message, once its turn had come
        virtual void on_urgent(Time) {} // the first turn that can answer this event should come
    };

    Keying(std::shared_ptr<Gatekeeper> gatekeeper, const KeyingSettings& settings, Observer& owner);
    ~Keying();
    Keying(const Keying&) = delete;
    Keying& operator=(const Keying&) = delete;

    // Whether the sessions of this path could carry on under these.
    bool compatible(const Gatekeeper& gatekeeper, const KeyingSettings& settings) const;
    void reconfigure(const KeyingSettings& settings, Observer& owner);

    Rejection handle_initiation(Initiation initiation, Time arrival);
    Rejection handle_answer(ByteView message, Time arrival); // a response or a cookie
    Rejection handle_size_message(ByteView message, Time arrival);
    Rejection handle_address_message(ByteView message, const Endpoint& source, Time arrival);
    // `size` is that of its UDP payload.
    void handle_authentic_cell(const InboundSa& sa, Time arrival, uint32_t sequence = 0,
                               const Endpoint& source = {}, size_t size = 0);
    void handle_copy(const InboundSa& sa, uint32_t sequence, const Endpoint& source, Time arrival);

    // The host sends from another address now; or can reach the peer only at `instead`.
    void handle_new_way(const std::optional<Endpoint>& instead, Time now);
    // Tells the peer where this end will be. False if it cannot be told.
    bool announce(const Endpoint& next, Time now);

    InboundSa* inbound(uint32_t spi);

    // Called once for each cell of the schedule, with rising times.
    Turn poll_turn(Time departure, Time cutoff);

    // The SA and the address of the last turn.
    OutboundSa* outbound() { return sending_ ? &sending_->out : nullptr; }
    std::optional<Endpoint> remote() const;

    void request_rekey() { rekey_requested_ = true; }

    // What the peer said in the handshake of the session in use.
    const Hello* peer_hello() const { return sending_ ? &sending_->hello : nullptr; }

    size_t packet_size() const { return cell_size_; } // of the last turn
    size_t fitting_size() const { return mtu_.size(); }
    MtuSearch::State mtu_state() const { return mtu_.state(); }
    Duration peer_gap() const; // the longest between its cells, as it announced
    bool peer_is_abrupt() const;

    const PublicKey& peer() const { return settings_.peer; }
    uint16_t number() const { return settings_.path; }
    Observer& owner() const { return *owner_; }
    PathState state() const;
    const KeyingStatistics& statistics() const { return statistics_; }

  private:
    struct Session {
        Gatekeeper::SpiLease spi;
        InboundSa in;
        OutboundSa out;
        Endpoint remote; // where our handshake message went, and so is known to arrive
        Hello hello;
        Time made;
        bool initiated;
        size_t proved = 0; // the outer size of our handshake message
        MtuWitness witness{};
        uint32_t highest = 0; // sequence number received
        uint32_t addresses_sent = 0, addresses_received = 0;
        Time asked{};         // when the initiation came, or left
        unsigned edition = 0; // of our settings, as the peer was told of them
        bool used = false;    // a cell has come under it
    };
    using SessionPointer = std::shared_ptr<Session>;

    struct Attempt {
        Gatekeeper::SpiLease spi;
        noise::Initiator state;
        Mac mac1;
        Endpoint to;
        Time sent;
        size_t size;
        unsigned edition;
    };

    struct Heard {
        std::weak_ptr<Session> first_of; // set if it was a session's first cell
        Endpoint source{};               // of the newest cell
        size_t size = 0;
    };
    struct Copied {
        Endpoint source;
    };
    struct Addressed {
        AddressMessage content;
        Endpoint source;
        size_t size;
    };
    struct NewWay {
        std::optional<Endpoint> instead;
    };
    struct SizeAsked {
        SizeMessage report;
        size_t size; // of the probe that asked
    };
    using Event =
        std::variant<Heard, Initiation, Bytes, SizeAsked, SizeMessage, Copied, Addressed, NewWay>;

    const SessionPointer& session_of(uint32_t spi) const;       // until sessions_ changes
    void note_use(const SessionPointer& session, Time arrival); // not one in sessions_
    void hurry(Time event);
    Rejection enqueue(Event event, Time arrival);
    void apply(Heard& heard, Time arrival);
    void apply(Initiation& initiation, Time arrival);
    void apply(Bytes& answer, Time arrival);
    void apply(SizeAsked& asked, Time arrival);
    void apply(SizeMessage& report, Time arrival);
    void apply(Copied& copied, Time arrival);
    void apply(Addressed& addressed, Time arrival);
    void apply(NewWay& way, Time when);
    void move_to(const Endpoint& remote);
    Rejection complete(const Attempt& attempt, ByteView response, Time arrival);

    void expire();
    void adopt(const SessionPointer& session, Time arrival);
    SessionPointer add_session(Gatekeeper::SpiLease spi, const noise::TransportKeys& keys,
                               const Hello& hello, const Endpoint& remote, bool initiated);
    bool needs_handshake() const;
    std::optional<Endpoint> initiation_target() const;
    std::optional<Message> poll_initiation();
    std::optional<Message> poll_reply();
    std::optional<Message> respond(const Initiation& initiation);
    std::optional<Message> poll_size_message();
    std::optional<Message> poll_address_message();
    bool peer_roams() const;
    uint32_t cells_of_notice() const;
    Hello hello(uint32_t spi) const;

    bool goes_first() const { return gatekeeper_->identity().public_key() < settings_.peer; }
    bool live() const { return sending_ && cutoff_ - proof_of_life_ <= silence_limit(); }
    bool learned(const Endpoint& endpoint) const;
    Duration silence_limit() const;
    Duration retry_interval() const;

    std::shared_ptr<Gatekeeper> gatekeeper_; // first, because the leases below refer to it
    KeyingSettings settings_;
    unsigned edition_ = 0; // rises when something changes that a handshake tells the peer
    Observer* owner_;

    // The receiving side, which acts at once.
    std::vector<SessionPointer> sessions_; // oldest first
    std::multimap<Time, Event> events_;
    Time last_heard_event_, urgent_rested_;
    std::weak_ptr<Session> newest_used_;
    Endpoint last_source_; // of the newest cell
    bool copy_noted_ = false;

    // The sending side, which acts in turns.
    Time now_, cutoff_;
    SessionPointer sending_, next_;
    uint32_t cells_before_next_ = 0;
    std::optional<Endpoint> last_remote_;
    Time proof_of_life_;
    std::deque<Attempt> attempts_;
    unsigned unanswered_ = 0;
    Time next_attempt_;
    std::optional<Mac> cookie_;
    std::deque<Initiation> to_answer_;
    TokenBucket responses_{100ms, 4};
    TokenBucket answers_{50ms, 8};
    unsigned turns_since_reply_ = UINT16_MAX;
    bool rekey_requested_ = false;
    MtuSearch mtu_;
    size_t cell_size_; // follows mtu_ between shuffled windows
    size_t size_limit_ = 0;
    std::optional<SizeAsked> to_report_;
    Roaming roaming_;
    Time moved_at_;
    bool moved_ = false; // since the last turn

    KeyingStatistics statistics_;
};

} // namespace surelink
