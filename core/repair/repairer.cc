#include "core/repair/repairer.hh"

namespace surelink {
namespace {

constexpr unsigned kTurnsPerRequest = 8; // at the least, where it displaces data

// The loss, and three deviations of what falls within one code. Resending costs less than that where
// loss is rare.
double reserve_for(double loss) {
    constexpr double kLeastLoss = 0.003, kMost = 0.6;
    return loss < kLeastLoss ? 0 : std::min(loss + 3 * std::sqrt(loss / kCodeSpan), kMost);
}

} // namespace

bool Repairer::may_request(const Way& way, Time now, Duration after_new, Duration after_old) const {
    return receiver.is_asking() &&
           now - way.requested >= (way.requests != receiver.requests() ? after_new : after_old);
}

bool Repairer::start_turn(size_t index, size_t size, Time now) {
    Way& way = ways[index];
    sender_.handle_time(now);
    const size_t room = size - RepairHeader::kSize;
    const auto is_other = [&](const Way& other) { return other.carries && &other != &way; };
    need_ = Need::none;
    if (++way.since_request >= kTurnsPerRequest && may_request(way, now, 5ms, 25ms))
        need_ = Need::request;
    else if (way.carries &&
             sender_.can_resend(index, room, std::any_of(ways.begin(), ways.end(), is_other)))
        need_ = Need::resend;
    else if (way.carries && way.owed >= 1 && sender_.can_code(room) && coding_.take(now))
        need_ = Need::code;
    return need_ == Need::none && way.carries;
}

RepairHeader Repairer::start_header(Way& way) {
    RepairHeader header;
    header.turn = way.turn++;
    header.loss = way.meter.code();
    header.awaited = receiver.awaited();
    ++way.since_code;
    return header;
}

void Repairer::fill_with_symbol(size_t index, MutableBytes cell, size_t symbol_size, Time now) {
    Way& way = ways[index];
    RepairHeader header = start_header(way);
    sender_.add_symbol(header, cell.slice(RepairHeader::kSize, symbol_size), index, now);
    header.write(cell.data());
    std::fill(cell.begin() + RepairHeader::kSize + symbol_size, cell.end(), 0);
    way.owed = std::min<double>(way.owed + way.reserve / (1 - way.reserve), kCodeSpan);
    for (Way& each : ways)
        each.spacing = 1;
    ++sent.symbols;
}

void Repairer::fill(size_t index, MutableBytes cell, Time now) {
    Way& way = ways[index];
    RepairHeader header = start_header(way);
    const MutableBytes body = cell.from(RepairHeader::kSize);
    const bool request =
        need_ == Need::request || (need_ == Need::none && may_request(way, now, 0s, 4ms));
    // Spare codes come ever further apart, so that the last outlast a burst of loss.
    const bool spare_code = need_ == Need::none && !request && way.carries && way.peer_loss != 0 &&
                            way.since_code >= way.spacing && sender_.can_code(body.size()) &&
                            coding_.take(now);
    if (need_ == Need::resend) {
        sender_.add_resent(header, body, index, now);
        ++sent.resent;
    } else if (need_ == Need::code || spare_code) {
        sender_.add_code(header, body);
        way.owed = std::max(way.owed - 1, 0.0);
        way.since_code = 0;
        way.spacing *= 2;
        ++sent.codes;
    } else {
        sender_.add_position(header);
    }
    if (request) {
        header.length = receiver.write_missing(body);
        way.requests = receiver.requests();
        way.requested = now;
        way.since_request = 0;
    }
    header.write(cell.data());
    std::fill(body.begin() + header.length, body.end(), 0);
}

Rejection Repairer::handle_cell(size_t index, ByteView cell, uint8_t overflows, Time now,
                                RepairReceiver::Sink& sink) {
    const std::optional<RepairHeader> header = RepairHeader::read(cell);
    if (!header)
        return Drop::bad_repair;
    Way& way = ways[index];
    if (receiver.starts_run(*header, now))
        for (Way& each : ways)
            each.meter.restart();
    way.meter.handle_cell(header->turn, overflows, now);
    if (std::exchange(way.peer_loss, header->loss) != header->loss)
        way.reserve = reserve_for(LossMeter::share_of(header->loss));
    const ByteView body = cell.slice(RepairHeader::kSize, header->length);
    if (header->awaited)
        sender_.handle_report(*header->awaited,
                              header->kind == RepairHeader::Kind::report ? body : ByteView(), now);
    const auto is_lossy = [](const Way& each) { return each.meter.code() != 0; };
    return receiver.handle_cell(*header, body, now, std::any_of(ways.begin(), ways.end(), is_lossy),
                                sink);
}

} // namespace surelink
