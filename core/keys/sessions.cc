#include "core/keys/sessions.hh"

namespace surelink {
namespace {

constexpr size_t kMaxPending = 16; // sessions without a cell yet; 1.6 s of responses
constexpr size_t kMaxUsed = 3;     // sessions that have had cells

} // namespace

const SessionPointer& Sessions::find(uint32_t spi) const {
    static const SessionPointer none;
    const auto found = std::find_if(inbound_.rbegin(), inbound_.rend(),
                                    [spi](const auto& s) { return s->in->keys().spi == spi; });
    return found == inbound_.rend() ? none : *found;
}

// The peer may yet follow us onto one that we send under, so those are not merely pending.
bool Sessions::is_pending(const SessionPointer& session) const {
    return !session->used && session != sending_ && session != next_;
}

void Sessions::add(SessionPointer session) {
    const auto pending = [this](const SessionPointer& s) { return is_pending(s); };
    if (size_t(std::count_if(inbound_.begin(), inbound_.end(), pending)) >= kMaxPending)
        inbound_.erase(std::find_if(inbound_.begin(), inbound_.end(), pending));
    inbound_.push_back(std::move(session));
}

// The peer has moved past every older session, so one that it never used is void: a straggler under
// it must not pass for the newest. The last few used ones stay, for their stragglers.
void Sessions::note_first_use(const SessionPointer& session) {
    session->used = true;
    newest_used_ = session.get();
    const auto own = std::find(inbound_.begin(), inbound_.end(), session);
    inbound_.erase(std::remove_if(inbound_.begin(), own, [this](auto& s) { return is_pending(s); }),
                   own);
    keep_used(kMaxUsed);
}

void Sessions::keep_used(size_t most) {
    if (size_t(std::count_if(inbound_.begin(), inbound_.end(), [](auto& s) { return s->used; })) >
        most)
        inbound_.erase(std::find_if(inbound_.begin(), inbound_.end(), [this](const auto& s) {
            return s->used && s.get() != newest_used_;
        }));
}

void Sessions::send_under(SessionPointer session, uint32_t notice) {
    if (!next_)
        cells_before_next_ = notice;
    next_ = std::move(session);
    if (notice == 0)
        sending_ = std::exchange(next_, nullptr);
}

void Sessions::expire(Time made_by) {
    const auto expired = [&](const SessionPointer& s) { return s->hello && s->made <= made_by; };
    for (; !inbound_.empty() && expired(inbound_.front()); inbound_.erase(inbound_.begin()))
        if (inbound_.front().get() == newest_used_)
            newest_used_ = nullptr;
    if (next_ && expired(next_))
        next_.reset();
    if (sending_ &&
        (expired(sending_) || sending_->out->left() == 0 || (next_ && cells_before_next_ == 0)))
        sending_ = std::exchange(next_, nullptr);
}

uint32_t Sessions::take_cell() {
    return next_ ? std::min(sending_->out->left(), cells_before_next_--) : sending_->out->left();
}

} // namespace surelink
