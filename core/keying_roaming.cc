// How a path's keys follow an end that moves.
#include "core/keying.hh"

namespace surelink {
namespace {

constexpr uint32_t kRecentCells = 8192; // the replay window
constexpr Duration kQuiet = 75ms;       // arrivals are noted every 50 ms

// Turns out of schedule are extra cells, which copies from the WAN could ask for again and again.
constexpr int kUrgentBurst = 8;
constexpr Duration kUrgentEvery = 250ms;

} // namespace

bool Keying::peer_roams() const {
    return sending_ && sending_->hello.options & kOptionRoams;
}

void Keying::hurry(Time event) {
    const Duration every =
        std::max(kUrgentEvery, 4 * settings_.lowest_rate.time_for(settings_.packet_size));
    const Time rested = std::max(urgent_rested_, event) + every;
    if (rested - event > kUrgentBurst * every)
        return;
    urgent_rested_ = rested;
    owner_->on_urgent(event);
}

// One note for each cell that was noted is enough to show that the source before it still sends.
void Keying::handle_copy(const InboundSa& sa, uint32_t sequence, const Endpoint& source,
                         Time arrival) {
    const SessionPointer newest = newest_used_.lock();
    if (newest && &newest->in == &sa && newest->highest - sequence < kRecentCells && sending_ &&
        same_way(source, sending_->remote) && !same_way(source, last_source_) && !copy_noted_)
        copy_noted_ = !enqueue(Copied{source}, arrival);
}

Rejection Keying::handle_address_message(ByteView message, const Endpoint& source, Time arrival) {
    const SessionPointer session = session_of(initiator_spi(message));
    if (!session)
        return Drop::unknown_spi;
    const auto content = open_address_message(message, session->in.keys().probe_key);
    if (!content)
        return Drop::bad_icv;
    if (content->number <= session->addresses_received)
        return Drop::replayed;
    session->addresses_received = content->number;
    if (!session->used)
        note_use(session, arrival);
    copy_noted_ = false;
    const Rejection rejection = enqueue(Addressed{*content, source, message.size()}, arrival);
    if (!rejection)
        hurry(arrival);
    return rejection;
}

void Keying::handle_new_way(const std::optional<Endpoint>& instead, Time now) {
    if (!enqueue(NewWay{instead}, now))
        hurry(now);
}

bool Keying::announce(const Endpoint& next, Time now) {
    if (!peer_roams())
        return false;
    roaming_.announce(next, now);
    hurry(now);
    return true;
}

void Keying::apply(Copied& copied, Time) {
    if (sending_)
        roaming_.handle_copy(copied.source, sending_->remote);
}

void Keying::apply(Addressed& addressed, Time arrival) {
    proof_of_life_ = arrival;
    if (!sending_)
        return;
    if (const auto proved = roaming_.handle_message(addressed.content, addressed.source,
                                                    addressed.size, sending_->remote, arrival))
        move_to(*proved);
}

// A configured endpoint needs no proof.
void Keying::apply(NewWay& way, Time when) {
    if (way.instead && sending_ && settings_.looked_up && !(*way.instead == sending_->remote))
        return roaming_.try_address(*way.instead, when);
    if (way.instead && sending_)
        roaming_.leave(sending_->remote, when);
    if (way.instead)
        move_to(*way.instead);
    moved_ = true;
    roaming_.announce(std::nullopt, when);
    if (!sending_ || !attempts_.empty()) { // whatever it has sent went the old way
        next_attempt_ = {};
        unanswered_ = 0;
    }
}

void Keying::move_to(const Endpoint& remote) {
    for (const SessionPointer& session : {sending_, next_})
        if (session)
            session->remote = remote;
    last_remote_ = remote;
    moved_at_ = now_;
    moved_ = true;
    ++statistics_.moves;
}

std::optional<Message> Keying::poll_address_message() {
    if (!peer_roams())
        return std::nullopt;
    auto out = roaming_.poll(sending_->remote, now_, kQuiet + 2 * peer_gap() * peer_is_abrupt(),
                             gatekeeper_->random());
    if (!out)
        return std::nullopt;
    out->content.number = ++sending_->addresses_sent;
    const SaKeys& keys = sending_->out.keys();
    return Message{seal_address_message(out->content, keys.spi, keys.probe_key,
                                        std::min(out->most_bytes, cell_size_ - out->to.overhead())),
                   out->to};
}

} // namespace surelink
