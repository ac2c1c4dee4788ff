#include "core/keying.hh"

#include "core/congestion/shim.hh"

namespace surelink {
namespace {

constexpr Duration kSilence = 1s;
constexpr Duration kRetry = 500ms;
constexpr int kGapsPerTimeout = 4; // on a slow path, those two are this many cells' time instead

// A learned address that has gone silent may be somebody else's by now.
constexpr Duration kTrickleAfter = 30s;
constexpr Duration kTrickleInterval = 1s;
constexpr Duration kGiveUpAfter = 180s;

constexpr size_t kMaxAttempts = 8;     // unanswered initiations; allows a round trip of 4 s
constexpr size_t kMaxPending = 16;     // sessions without a cell yet; 1.6 s of responses
constexpr size_t kMaxUsed = 3;         // sessions that have had cells
constexpr size_t kMaxToAnswer = 4;     // initiations that wait for a turn
constexpr size_t kMaxEvents = 256;     // of which messages may take half
constexpr unsigned kTurnsPerReply = 4; // so that strangers cannot take a working path's cells
constexpr Duration kHeardResolution = 50ms;

} // namespace

Keying::Keying(std::shared_ptr<Gatekeeper> gatekeeper, const KeyingSettings& settings,
               Observer& owner)
    : gatekeeper_(std::move(gatekeeper)), settings_(settings), owner_(&owner),
      mtu_(settings.mtu_limits()), cell_size_(settings.packet_size) {
    gatekeeper_->add_path(this);
}

Keying::~Keying() {
    gatekeeper_->remove_path(this);
}

bool Keying::compatible(const Gatekeeper& gatekeeper, const KeyingSettings& settings) const {
    return &gatekeeper == gatekeeper_.get() && settings.peer == settings_.peer &&
           settings.path == settings_.path && equal_secrets(settings.psk, settings_.psk) &&
           settings.endpoint == settings_.endpoint && settings.options == settings_.options;
}

void Keying::reconfigure(const KeyingSettings& settings, Observer& owner) {
    // The peer learns of these from a handshake only.
    if (settings.lowest_rate != settings_.lowest_rate ||
        settings.packet_size != settings_.packet_size ||
        settings.max_receive_rate != settings_.max_receive_rate) {
        ++edition_;
        rekey_requested_ = true;
    }
    settings_ = settings;
    mtu_.set_limits(settings.mtu_limits());
    owner_ = &owner;
}

// ---- Arrivals ----

Rejection Keying::handle_initiation(Initiation initiation, Time arrival) {
    ++statistics_.initiations_received;
    statistics_.last_initiation = arrival;
    if (!responses_.take(arrival))
        return Drop::under_load;
    return enqueue(std::move(initiation), arrival);
}

Rejection Keying::handle_answer(ByteView message, Time arrival) {
    return enqueue(Bytes(message.begin(), message.end()), arrival);
}

Rejection Keying::handle_size_message(ByteView message, Time arrival) {
    const SessionPointer session = session_of(initiator_spi(message));
    if (!session)
        return Drop::unknown_spi;
    const auto content = open_size_message(message, session->in.keys().probe_key);
    if (!content)
        return Drop::bad_icv;
    if (!session->used)
        note_use(session, arrival); // on a narrow path, no cell would ever confirm it
    if (message_type(message) == MessageType::size_report)
        return enqueue(*content, arrival);
    const std::optional<SizeMessage> report = session->witness.handle_probe(*content);
    return report ? enqueue(SizeAsked{*report, content->size}, arrival) : Rejection();
}

Rejection Keying::enqueue(Event event, Time arrival) {
    if (events_.size() >= (std::holds_alternative<Heard>(event) ? kMaxEvents : kMaxEvents / 2))
        return Drop::under_load;
    events_.emplace(arrival, std::move(event));
    return {};
}

const Keying::SessionPointer& Keying::session_of(uint32_t spi) const {
    static const SessionPointer none;
    const auto found = std::find_if(sessions_.rbegin(), sessions_.rend(),
                                    [spi](const SessionPointer& s) { return *s->spi == spi; });
    return found == sessions_.rend() ? none : *found;
}

InboundSa* Keying::inbound(uint32_t spi) {
    const SessionPointer& session = session_of(spi);
    return session ? &session->in : nullptr;
}

void Keying::handle_authentic_cell(const InboundSa& sa, Time arrival, uint32_t sequence,
                                   const Endpoint& source, size_t size) {
    statistics_.last_cell = arrival;
    Session* session = session_of(sa.keys().spi).get();
    if (!session->used)
        note_use(SessionPointer(session_of(sa.keys().spi)), arrival);
    // A cell that has been overtaken says nothing of where the peer is now.
    const bool newest = sequence > session->highest && session == newest_used_.lock().get();
    if (!newest)
        handle_copy(sa, sequence, source, arrival);
    session->highest = std::max(session->highest, sequence);
    const bool elsewhere =
        newest && !(source == last_source_ && source.local == last_source_.local);
    if ((!elsewhere && arrival - last_heard_event_ < kHeardResolution) ||
        enqueue(Heard{{}, newest ? source : Endpoint(), size}, arrival))
        return;
    last_heard_event_ = arrival;
    copy_noted_ = false;
    if (elsewhere && std::exchange(last_source_, source).port != 0)
        hurry(arrival);
}

// For the first use of a session.
void Keying::note_use(const SessionPointer& session, Time arrival) {
    const auto first = std::find(sessions_.begin(), sessions_.end(), session);
    session->used = true;
    newest_used_ = session;
    enqueue(Heard{session}, arrival);

    // The peer has moved past every older session, so one that it never used is void: a straggler
    // under it must not pass for the newest. The last few used ones stay, for their stragglers; and
    // so do those that we send under, onto which the peer may yet follow us.
    const auto is_used = [](const SessionPointer& s) { return s->used; };
    const auto stays = [&](const SessionPointer& s) {
        return s->used || s == sending_ || s == next_;
    };
    sessions_.erase(std::stable_partition(sessions_.begin(), first, stays), first);
    if (size_t(std::count_if(sessions_.begin(), sessions_.end(), is_used)) > kMaxUsed)
        sessions_.erase(
            std::find_if(sessions_.begin(), sessions_.end(),
                         [&](const SessionPointer& s) { return s->used && s != session; }));
}

// ---- Arrivals whose time has come ----

void Keying::apply(Heard& heard, Time arrival) {
    proof_of_life_ = arrival;
    if (sending_ && heard.source.port != 0)
        roaming_.handle_source(heard.source, heard.size, sending_->remote, arrival);
    const SessionPointer session = heard.first_of.lock();
    if (!session || session->initiated)
        return;
    // Where both ends initiated at once, the session of the lower key stands.
    const SessionPointer& newest = next_ ? next_ : sending_;
    if (goes_first() && newest && newest->initiated && newest->made >= session->asked)
        return owner_->on_session(session->out.keys(), session->in.keys(), session->remote);
    if (!session->hello.live)
        statistics_.round_trip = arrival - session->made;
    adopt(session, arrival);
}

void Keying::apply(Initiation& initiation, Time arrival) {
    initiation.arrival = arrival;
    if (to_answer_.size() == kMaxToAnswer) {
        to_answer_.pop_front();
        owner_->on_rejection(Drop::under_load);
    }
    to_answer_.push_back(std::move(initiation));
}

void Keying::apply(Bytes& answer, Time arrival) {
    const auto attempt = std::find_if(attempts_.begin(), attempts_.end(), [&](const Attempt& a) {
        return *a.spi == initiator_spi(answer);
    });
    Rejection rejection;
    if (attempt == attempts_.end()) {
        rejection = Drop::stale_handshake;
    } else if (message_type(answer) == MessageType::response) {
        rejection = answers_.take(arrival) ? complete(*attempt, answer, arrival) : Drop::under_load;
    } else if (const auto cookie = open_cookie(answer, settings_.peer, attempt->mac1)) {
        cookie_ = cookie;
        unanswered_ = 0;
    } else {
        rejection = Drop::bad_handshake;
    }
    if (rejection)
        owner_->on_rejection(*rejection);
}

void Keying::apply(SizeAsked& asked, Time arrival) {
    proof_of_life_ = arrival;
    to_report_ = asked;
}

void Keying::apply(SizeMessage& report, Time arrival) {
    if (mtu_.handle_report(report, arrival))
        proof_of_life_ = arrival;
}

Rejection Keying::complete(const Attempt& attempt, ByteView response, Time arrival) {
    Bytes payload;
    const auto keys = attempt.state.finish(noise_part(response), settings_.psk, payload);
    if (!keys)
        return Drop::wrong_psk; // its mac1 was right, so short of forgery nothing else differs
    const auto hello = Hello::decode(payload);
    if (hello && hello->version != kWireVersion)
        return Drop::wrong_version;
    if (!hello || hello->spi < kFirstSpi || hello->path != settings_.path)
        return Drop::bad_handshake;
    ++statistics_.responses_received;
    statistics_.round_trip = arrival - attempt.sent;
    const SessionPointer session = add_session(attempt.spi, *keys, *hello, attempt.to, true);
    session->proved = attempt.size;
    session->edition = attempt.edition;
    session->asked = attempt.sent;
    adopt(session, arrival);
    return {};
}

// ---- Sessions ----

Keying::SessionPointer Keying::add_session(Gatekeeper::SpiLease spi,
                                           const noise::TransportKeys& keys, const Hello& hello,
                                           const Endpoint& remote, bool initiated) {
    const auto is_pending = [&](const SessionPointer& s) {
        return !s->used && s != sending_ && s != next_;
    };
    if (size_t(std::count_if(sessions_.begin(), sessions_.end(), is_pending)) >= kMaxPending)
        sessions_.erase(std::find_if(sessions_.begin(), sessions_.end(), is_pending));

    const SaKeys in = SaKeys::derive(*spi, initiated ? keys.from_responder : keys.from_initiator);
    const SaKeys out =
        SaKeys::derive(hello.spi, initiated ? keys.from_initiator : keys.from_responder);
    sessions_.push_back(std::make_shared<Session>(Session{
        std::move(spi), InboundSa(in), OutboundSa(out, 0), remote, hello, now_, initiated}));
    return sessions_.back();
}

void Keying::adopt(const SessionPointer& session, Time arrival) {
    if (session->asked < moved_at_ && last_remote_)
        session->remote = *last_remote_; // its handshake is older news
    if (live() && session->hello.live) {
        if (!next_)
            cells_before_next_ = cells_of_notice();
        next_ = session;
    } else {
        sending_ = session;
        next_.reset();
        mtu_.handle_contact(session->proved);
    }
    last_remote_ = session->remote;
    proof_of_life_ = arrival;
    attempts_.clear();
    rekey_requested_ = session->edition != edition_;
    ++statistics_.handshakes;
    statistics_.last_handshake = arrival;
    owner_->on_session(session->out.keys(), session->in.keys(), session->remote);
}

// Enough that even the largest inner packet can end under the old keys, in whole shuffled windows.
uint32_t Keying::cells_of_notice() const {
    const size_t data =
        cell_size_ - Shim::kSize - sending_->remote.overhead() - kEspOverhead - kAggfragHeader;
    const uint32_t window = shuffle_window(sending_->hello.options);
    const uint32_t rest_of_window = -sending_->out.used() % window;
    return rest_of_window + (kMaxInnerPacket / data / window + 1) * window;
}

void Keying::expire() {
    const auto expired = [&](const SessionPointer& s) {
        return now_ - s->made >= settings_.rekey_after * 3 / 2;
    };
    while (!sessions_.empty() && expired(sessions_.front()))
        sessions_.erase(sessions_.begin());
    while (!attempts_.empty() && now_ - attempts_.front().sent > retry_interval() * kMaxAttempts)
        attempts_.pop_front();
    if (next_ && expired(next_))
        next_.reset();
    if (sending_ &&
        (expired(sending_) || sending_->out.left() == 0 || (next_ && cells_before_next_ == 0)))
        sending_ = std::exchange(next_, nullptr);
}

// ---- Turns ----

Turn Keying::poll_turn(Time departure, Time cutoff) {
    now_ = departure;
    cutoff_ = cutoff;
    while (!events_.empty() && events_.begin()->first < cutoff) {
        auto node = events_.extract(events_.begin());
        std::visit([&](auto& event) { apply(event, node.key()); }, node.mapped());
    }
    expire();

    if (!next_) // the notice of new keys was counted in cells of this size
        size_limit_ = settings_.size_limit;
    if (!sending_ || sending_->out.used() % shuffle_window(sending_->hello.options) == 0)
        cell_size_ = std::min(mtu_.size(), size_limit_ ? size_limit_ : kMaxPacketSize);

    Turn turn;
    ++turns_since_reply_;
    turn.moved = std::exchange(moved_, false);
    if ((turn.message = poll_address_message()) || (turn.message = poll_initiation()) ||
        (turn.message = poll_reply()) || !sending_ || (turn.message = poll_size_message()))
        return turn;
    // Under a trickle, the initiations take every turn that is allowed.
    if (learned(sending_->remote) && cutoff_ - proof_of_life_ > kTrickleAfter && !live())
        return turn;
    turn.sa = &sending_->out;
    turn.to = sending_->remote;
    turn.cells_left = turn.sa->left();
    if (next_)
        turn.cells_left = std::min(turn.cells_left, cells_before_next_--);
    return turn;
}

bool Keying::needs_handshake() const {
    if (!live() || rekey_requested_)
        return true;
    if (next_)
        return false;
    // The higher key waits a twelfth longer, so normally the lower one has acted by then.
    const int twelfths = goes_first() ? 12 : 13;
    return now_ - sending_->made >= settings_.rekey_after * twelfths / 12 ||
           sending_->out.used() >= uint64_t{settings_.rekey_cells} * twelfths / 12;
}

std::optional<Endpoint> Keying::initiation_target() const {
    if (live())
        return sending_->remote;
    std::vector<Endpoint> targets = settings_.endpoints();
    if (last_remote_ && (!learned(*last_remote_) || cutoff_ - proof_of_life_ <= kGiveUpAfter)) {
        if (last_remote_->local == 0) // otherwise the host's own choice of source gets its turn
            targets.erase(std::remove(targets.begin(), targets.end(), *last_remote_),
                          targets.end());
        targets.insert(targets.begin(), *last_remote_);
    }
    // Two tries each, so that all addresses see both sizes.
    return targets.empty() ? std::nullopt
                           : std::optional(targets[unanswered_ / 2 % targets.size()]);
}

std::optional<Message> Keying::poll_initiation() {
    if (!needs_handshake()) {
        unanswered_ = 0;
        return std::nullopt;
    }
    const std::optional<Endpoint> to = initiation_target();
    if (!to || now_ < next_attempt_)
        return std::nullopt;
    const bool trickle = learned(*to) && cutoff_ - proof_of_life_ > kTrickleAfter;
    next_attempt_ = now_ + std::max(retry_interval(), trickle ? kTrickleInterval : 0s);

    const size_t outer = unanswered_++ % 2 ? kMinPacketSize : cell_size_;
    const size_t size = outer - to->overhead();
    Gatekeeper::SpiLease spi = gatekeeper_->lease_spi(this);
    Bytes bytes = start_message(MessageType::initiation, *spi);
    auto state = noise::Initiator::start(prologue(), gatekeeper_->identity(), settings_.peer,
                                         KeyPair::generate(gatekeeper_->random()),
                                         hello(*spi).encode(size - kInitiationOverhead), bytes);
    if (!state)
        return std::nullopt;
    append_macs(bytes, settings_.peer, cookie_);
    if (attempts_.size() == kMaxAttempts)
        attempts_.pop_front();
    attempts_.push_back(
        {std::move(spi), std::move(*state), mac1_of(bytes), *to, now_, outer, edition_});
    ++statistics_.initiations_sent;
    return Message{std::move(bytes), *to};
}

std::optional<Message> Keying::poll_reply() {
    if (live() && turns_since_reply_ < kTurnsPerReply)
        return std::nullopt;
    std::optional<Message> reply;
    if (to_answer_.empty()) {
        reply = gatekeeper_->poll_cookie(cutoff_, cell_size_);
    } else {
        reply = respond(to_answer_.front());
        to_answer_.pop_front();
    }
    if (reply)
        turns_since_reply_ = 0;
    return reply;
}

// The response is the challenge to a new address: it is no larger than the initiation, and only
// who receives it can send the cell that makes us send more.
std::optional<Message> Keying::respond(const Initiation& initiation) {
    const Endpoint to =
        initiation.source.port ? initiation.source : settings_.endpoint.value_or(Endpoint());
    const size_t size = std::min(initiation.size, cell_size_ - to.overhead());
    Gatekeeper::SpiLease spi = gatekeeper_->lease_spi(this);
    Bytes bytes = start_message(MessageType::response, initiation.hello.spi);
    const auto keys =
        initiation.state.answer(KeyPair::generate(gatekeeper_->random()), settings_.psk,
                                hello(*spi).encode(size - kResponseOverhead), bytes);
    if (!keys)
        return std::nullopt;
    append_macs(bytes, settings_.peer, std::nullopt);
    const SessionPointer session = add_session(std::move(spi), *keys, initiation.hello, to, false);
    session->asked = initiation.arrival;
    session->edition = edition_;
    session->proved = size + to.overhead();
    ++statistics_.responses_sent;
    return Message{std::move(bytes), to};
}

std::optional<Message> Keying::poll_size_message() {
    const auto seal = [&](MessageType type, const SizeMessage& content, size_t size) {
        const SaKeys& keys = sending_->out.keys();
        const Endpoint& to = sending_->remote;
        return Message{seal_size_message(type, content, keys.spi, keys.probe_key,
                                         size - to.overhead(), gatekeeper_->random()),
                       to};
    };
    if (const std::optional<SizeAsked> asked = std::exchange(to_report_, std::nullopt))
        return seal(MessageType::size_report, asked->report,
                    std::clamp(asked->size, kMinPacketSize, cell_size_));
    if (const auto probe = live() ? mtu_.poll_probe(now_, retry_interval()) : std::nullopt)
        return seal(MessageType::size_probe, *probe, probe->size);
    return std::nullopt;
}

Hello Keying::hello(uint32_t spi) const {
    Hello hello;
    hello.live = live();
    hello.path = settings_.path;
    hello.spi = spi;
    hello.max_receive_rate = settings_.max_receive_rate;
    hello.lowest_rate = settings_.lowest_rate;
    hello.packet_size = settings_.packet_size;
    hello.options = settings_.options | kOptionRoams;
    return hello;
}

// ---- Facts ----

bool Keying::learned(const Endpoint& endpoint) const {
    return !(settings_.endpoint == endpoint) &&
           !std::count(settings_.fallbacks.begin(), settings_.fallbacks.end(), endpoint);
}

Duration Keying::peer_gap() const {
    const Hello* peer = peer_hello();
    if (!peer || !peer->lowest_rate)
        return 0s;
    const Rate lowest = capped(peer->lowest_rate, settings_.max_receive_rate);
    return capped(lowest, settings_.least_receive_rate).time_for(peer->packet_size);
}

bool Keying::peer_is_abrupt() const {
    return settings_.least_receive_rate || (sending_ && sending_->hello.options & kOptionAbrupt);
}

Duration Keying::silence_limit() const {
    return std::max(kSilence, kGapsPerTimeout * peer_gap());
}

Duration Keying::retry_interval() const {
    const Rate rate =
        capped(settings_.lowest_rate, sending_ ? sending_->hello.max_receive_rate : Rate());
    return std::max(kRetry, kGapsPerTimeout * rate.time_for(settings_.packet_size));
}

std::optional<Endpoint> Keying::remote() const {
    if (sending_)
        return sending_->remote;
    return last_remote_ && !learned(*last_remote_) ? last_remote_ : settings_.endpoint;
}

PathState Keying::state() const {
    if (!sending_)
        return initiation_target() ? PathState::connecting : PathState::listening;
    if (!statistics_.last_cell)
        return PathState::connecting;
    return cutoff_ - *statistics_.last_cell <= silence_limit() ? PathState::up : PathState::silent;
}

} // namespace surelink
