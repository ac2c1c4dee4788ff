#include "core/keys/keyed_path.hh"

namespace surelink {
namespace {

constexpr Duration kSilence = 1s, kRetry = 500ms;
constexpr int kGapsPerTimeout = 4; // on a slow path, those two are this many cells' time instead

// A message waits for at most a second, unless that would cost a quarter of the turns.
unsigned reserve_for(Duration gap) {
    return std::clamp<int64_t>(1s / std::max(gap, 1ns), 4, 32);
}

} // namespace

bool KeyedPath::note_use(const SessionPointer& found, Time arrival) {
    if (found->used)
        return found.get() == sessions.newest_used();
    const SessionPointer session = found; // NOLINT(performance-unnecessary-*): the table changes
    if (!sessions.note_first_use(session, arrival))
        return false;
    const auto confirm = [this, first = std::weak_ptr(session), arrival] {
        proof_of_life = arrival;
        if (const SessionPointer confirmed = first.lock())
            exchange->handle_first_use(confirmed, arrival);
    };
    inbox.post(arrival, confirm, Inbox::kForSignsOfLife);
    return true;
}

void KeyedPath::adopt(const SessionPointer& session, Time arrival) {
    if (session->asked < moved_at && last_remote)
        session->remote = *last_remote; // its handshake is older news
    const bool unhurried = live() && session->hello && session->hello->live;
    sessions.send_under(session, unhurried ? cells_of_notice() : 0);
    if (!unhurried)
        handle_contact(session->proved);
    strayed |= !(last_remote && last_remote->address == session->remote.address);
    strayed &= learned(session->remote);
    last_remote = session->remote;
    proof_of_life = arrival;
    rekey_wanted = session->edition != edition;
    ++statistics.handshakes;
    statistics.last_handshake = arrival;
    observer->on_session(session->out->keys(), session->in->keys(), session->remote);
}

// Enough that even the largest inner packet can end under the old keys, in whole shuffled windows.
uint32_t KeyedPath::cells_of_notice() const {
    const Session& old = *sessions.sending();
    const size_t headers =
        settings.layer_bytes + old.remote.overhead() + kEspOverhead + kAggfragHeader;
    const size_t data = std::max(cell_size, headers + 1) - headers;
    const uint32_t window = shuffle_window(peer_options());
    return -old.out->used() % window + (kMaxInnerPacket / data / window + 1) * window;
}

void KeyedPath::forget_spare_ports() {
    for (Session* session : {sessions.sending(), sessions.next()})
        if (session && is_spare(session->remote.local))
            session->remote.local = 0;
    if (last_remote && is_spare(last_remote->local))
        last_remote->local = 0;
    spare_port = other_spare_port = nullptr;
}

std::optional<Endpoint> KeyedPath::remote() const {
    if (const Session* session = sessions.sending())
        return session->remote.port ? session->remote : settings.endpoint.value_or(Endpoint());
    return last_remote && !learned(*last_remote) ? last_remote : settings.endpoint;
}

bool KeyedPath::learned(const Endpoint& endpoint) const {
    return !(settings.endpoint == endpoint) &&
           !std::count(settings.fallbacks.begin(), settings.fallbacks.end(), endpoint);
}

Duration KeyedPath::peer_gap() const {
    const Hello* peer = peer_hello();
    if (!peer || !peer->lowest_rate)
        return 0s;
    const Rate lowest = capped(peer->lowest_rate, settings.max_receive_rate);
    return capped(lowest, settings.least_receive_rate).time_for(peer->packet_size);
}

bool KeyedPath::peer_is_abrupt() const {
    return peer_hello() && (settings.least_receive_rate || peer_options() & kOptionAbrupt);
}

unsigned KeyedPath::own_reserve() const {
    const bool asked = peer_hello() && peer_options() & kOptionWantsReserve;
    return asked && !(settings.options & kOptionUnpadded) ? reserve_for(own_gap()) : 0;
}

unsigned KeyedPath::peer_reserve() const {
    const bool can = peer_hello() && peer_options() & kOptionCanReserve;
    if (!can || !(settings.options & kOptionWantsReserve) || !peer_hello()->lowest_rate)
        return 0;
    const Rate lowest = capped(peer_hello()->lowest_rate, settings.max_receive_rate);
    return reserve_for(lowest.time_for(peer_hello()->packet_size));
}

Duration KeyedPath::silence_limit() const {
    return std::max(kSilence, kGapsPerTimeout * peer_gap());
}

Duration KeyedPath::own_gap() const {
    const Rate rate =
        capped(settings.lowest_rate, peer_hello() ? peer_hello()->max_receive_rate : Rate());
    return rate.time_for(settings.packet_size);
}

// Retries leave every other reserved turn free, or two ends could call and never answer.
Duration KeyedPath::retry_interval() const {
    const int gaps = live() ? std::max<int>(kGapsPerTimeout, 2 * own_reserve()) : kGapsPerTimeout;
    return std::max(kRetry, gaps * own_gap());
}

} // namespace surelink
