#include "core/path/mtu_search.hh"

#include "core/wire/format.hh"

namespace surelink {
namespace {

// Jumbo frames, Ethernet, PPPoE, tunnels and mobile networks, IPv6's least, and QUIC's.
constexpr std::array<size_t, 10> kUsualMtus{4000, 1500, 1492, 1420, 1400,
                                            1360, 1280, 1200, 1000, 576};

// Reports without the size in use before it is given up: 30% loss gives 8 once in 15,000 times.
constexpr unsigned kChecks = 5, kSweeps = 3;
constexpr unsigned kMaxUnanswered = 8;
constexpr Duration kBetweenRounds = 50ms; // so that one burst of loss cannot take them all

} // namespace

std::vector<size_t> plateaus(const MtuLimits& limits) {
    std::vector<size_t> sizes{limits.largest};
    std::copy_if(kUsualMtus.begin(), kUsualMtus.end(), std::back_inserter(sizes),
                 [&](size_t size) { return size < limits.largest && size > limits.smallest; });
    if (limits.smallest < limits.largest)
        sizes.push_back(limits.smallest);
    return sizes;
}

void MtuSearch::set_limits(const MtuLimits& limits) {
    if (limits.largest != limits_.largest || limits.smallest != limits_.smallest) {
        size_ = limits.largest;
        aim_ = Aim::none;
        ceiling_ = SIZE_MAX; // until it is told again
    }
    limits_ = limits;
}

void MtuSearch::set_ceiling(size_t mtu, Time now) {
    if (std::exchange(ceiling_, mtu) == mtu)
        return;
    const std::vector<size_t> all = plateaus(limits_);
    const auto fits = std::find_if(all.begin(), all.end(), [=](size_t s) { return s <= mtu; });
    if (fits == all.end() || *fits >= size_)
        return;
    size_ = *fits;
    next_growth_ = now + limits_.interval;
    if (aim_ == Aim::grow)
        aim_ = Aim::none;
    else if (aim_ != Aim::none)
        begin(Aim::check);
}

void MtuSearch::handle_contact(size_t size) {
    if (size >= size_) {
        aim_ = Aim::none;
        too_narrow_ = false;
    } else if (limits_.smallest < limits_.largest && (aim_ == Aim::none || aim_ == Aim::grow)) {
        begin(Aim::check);
    }
}

void MtuSearch::begin(Aim aim) {
    sizes_.clear();
    for (const size_t size : plateaus(limits_))
        if (aim == Aim::check    ? size == size_
            : aim == Aim::shrink ? size <= size_
                                 : size > size_ && size <= ceiling_)
            sizes_.push_back(size);
    aim_ = sizes_.empty() ? Aim::none : aim;
    ++search_;
    asked_ = answered_ = reports_ = next_ = best_ = 0;
    next_round_ = {};
}

std::optional<SizeMessage> MtuSearch::poll_probe(Time now, Duration patience) {
    if (aim_ == Aim::none && size_ < limits_.largest && now >= next_growth_) {
        next_growth_ = now + limits_.interval;
        begin(Aim::grow);
    }
    if (aim_ == Aim::none || now < next_round_)
        return std::nullopt;
    if (unsigned(asked_ - answered_) == kMaxUnanswered) {
        aim_ = Aim::none;
        return std::nullopt;
    }
    // Most checks follow a plain outage. Their first probe asks itself, so no other size shows.
    const bool opening = aim_ == Aim::check && asked_ == 0;
    if (!opening && next_ < sizes_.size())
        return SizeMessage{search_, 0, sizes_[next_++]};
    next_ = 0;
    next_round_ = now + patience;
    return SizeMessage{search_, ++asked_, opening ? size_ : kMinPacketSize};
}

bool MtuSearch::handle_report(const SizeMessage& report, Time arrival) {
    if (aim_ == Aim::none || report.search != search_ || report.round <= answered_ ||
        report.round > asked_)
        return false;
    answered_ = report.round;
    if (std::count(sizes_.begin(), sizes_.end(), report.size))
        best_ = std::max(best_, report.size);
    next_round_ = std::min(next_round_, arrival + kBetweenRounds);
    if (best_ == sizes_.front() || ++reports_ == (aim_ == Aim::check ? kChecks : kSweeps))
        conclude(arrival);
    return true;
}

void MtuSearch::conclude(Time now) {
    const Aim aim = std::exchange(aim_, Aim::none);
    if (aim == Aim::check && best_ == 0)
        return begin(Aim::shrink);
    too_narrow_ = aim == Aim::shrink && best_ == 0;
    if (best_ != 0 && best_ < size_)
        next_growth_ = now + limits_.interval;
    size_ = best_ ? best_ : size_;
}

MtuSearch::State MtuSearch::state() const {
    if (too_narrow_)
        return State::too_narrow;
    return aim_ == Aim::check || aim_ == Aim::shrink ? State::searching : State::fits;
}

} // namespace surelink
