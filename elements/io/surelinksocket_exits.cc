// SurelinkSocket's devices and local addresses, and the news that they have changed.
#include <click/config.h>

#include "surelinksocket.hh"

#include "elements/io/host_routes.hh"

#include <net/if.h>

CLICK_DECLS
using namespace surelink;

namespace {

constexpr size_t kFirstExit = 128, kMaxSpares = 64, kMaxSteered = 4096;
constexpr Duration kLookUpDevicesEvery = 1s; // a modem's comes and goes

// A LAN host can cause netlink messages, so the work for one must not hold up a slot.
constexpr size_t kReviewsAtOnce = 4;
constexpr Duration kBetweenReviews = 250us, kBetweenRounds = 2ms;

} // namespace

uint8_t SurelinkSocket::name_exit(const std::string& device,
                                  const std::optional<Address>& address) {
    for (size_t i = 0; kFirstExit + i <= UINT8_MAX; ++i) {
        if (i == exits_.size())
            exits_.push_back({device, address});
        if (exits_[i].device == device && exits_[i].address == address)
            return kFirstExit + i;
    }
    return 0;
}

// An annotation has no room for a second address. Beyond 127 of them, the kernel picks the source.
uint8_t SurelinkSocket::name_local(const Address& address, int device) {
    auto found = std::find_if(locals_.begin(), locals_.end(), [&](const Local& local) {
        return !local.spare && local.device == device && local.address == address;
    });
    if (found == locals_.end() && locals_.size() + 1 < kFirstExit)
        found = locals_.insert(found, {address, device});
    if (found == locals_.end())
        found = std::find_if(locals_.begin(), locals_.end(), [](const Local& l) { return l.gone; });
    if (found == locals_.end())
        return 0;
    if (found->device != device || !(found->address == address)) {
        *found = {address, device};
        steered_.clear();
    }
    return found - locals_.begin() + 1;
}

std::optional<Carrier::Called> SurelinkSocket::called_at(uint8_t local) const {
    if (local == 0 || local > locals_.size() || locals_[local - 1].spare)
        return std::nullopt;
    return Called{locals_[local - 1].address, locals_[local - 1].device};
}

uint8_t SurelinkSocket::answer_by(uint8_t exit, uint8_t called) {
    if (called == 0 || called > locals_.size())
        return exit ? exit : called;
    const Local& local = locals_[called - 1];
    if (local.spare) // whoever copies a call to another path's port must not move this path there
        return exit;
    if (!exit)
        return called;
    Exit& way = exits_[exit - kFirstExit];
    if (way.address || local.gone || !look_up(way) || way.index != local.device)
        return exit;
    // The same, but from the address that was called.
    const uint8_t both = name_exit(std::string(way.device), local.address);
    return both ? both : exit;
}

// Only new addresses cost a question to the kernel here, and their handshakes are limited.
bool SurelinkSocket::steers(uint8_t called, const Address& to) {
    if (const auto known = steered_.find({called, to.bytes}); known != steered_.end())
        return known->second;
    if (steered_.size() == kMaxSteered)
        steered_.clear();
    const Local& local = locals_[called - 1];
    return steered_[{called, to.bytes}] =
               host_routes::needs_steering({to, 1}, local.address, local.device, settings_.mark);
}

bool SurelinkSocket::look_up(Exit& exit) {
    if (const Time now = Clock::recent(); now - exit.looked_up >= kLookUpDevicesEvery) {
        exit.index = static_cast<int>(if_nametoindex(exit.device.c_str()));
        exit.looked_up = now;
    }
    return exit.index != 0;
}

bool SurelinkSocket::set_exit(Datagrams& datagrams) {
    const size_t name = datagrams.to.local;
    Local* local = name != 0 && name <= locals_.size() ? &locals_[name - 1] : nullptr;
    const bool spare = local && local->spare;
    if (local && !spare && !local->gone && local->address.is_v4() == datagrams.to.address.is_v4()) {
        datagrams.from = local->address;
        datagrams.device = steers(name, datagrams.to.address) ? local->device : 0;
    }
    if (!spare && (name < kFirstExit || name - kFirstExit >= exits_.size()))
        return true;
    Exit& exit = spare ? *local->spare : exits_[name - kFirstExit];
    datagrams.from = exit.address;
    if (exit.device.empty())
        return true;
    datagrams.device = look_up(exit) ? exit.index : 0;
    return datagrams.device != 0;
}

std::optional<Address> SurelinkSocket::source_for(const Endpoint& to) {
    Datagrams way;
    way.to = to;
    if (!set_exit(way))
        return std::nullopt;
    return host_routes::source_for(to, way.from ? way.from : settings_.address, way.device,
                                   settings_.mark);
}

std::optional<size_t> SurelinkSocket::mtu_for(const Endpoint& to) {
    Datagrams way;
    way.to = to;
    if (!set_exit(way))
        return std::nullopt;
    return host_routes::device_mtu(to, way.from ? way.from : settings_.address, way.device,
                                   settings_.mark);
}

void SurelinkSocket::open_port(uint8_t exit, std::shared_ptr<const uint8_t>& name) {
    const auto is_port = [](const Local& local) { return local.spare.has_value(); };
    auto found = std::find_if(locals_.begin(), locals_.end(), [&](const Local& local) {
        return local.spare && local.user.lock() == name; // without a name, one that is free
    });
    if (found == locals_.end() && locals_.size() + 1 < kFirstExit &&
        size_t(std::count_if(locals_.begin(), locals_.end(), is_port)) < kMaxSpares)
        found = locals_.emplace(found);
    if (found == locals_.end())
        return;
    found->spare = exit ? exits_[exit - kFirstExit] : Exit();
    Datagrams way;
    way.to.local = found - locals_.begin() + 1;
    if (set_exit(way) && channel_->open_spare(way.to.local, way.device) && found->user.expired())
        found->user = name = std::make_shared<uint8_t>(way.to.local);
}

void SurelinkSocket::review_routes(Duration delay) {
    review_again_ = true;
    if (review_at_ == kNever)
        review_at_ = std::max(Clock::now(), reviewed_at_ + delay);
    clock().wake(*this);
}

void SurelinkSocket::on_netlink() {
    host_routes::clear(netlink_);
    review_routes(kBetweenRounds);
    if (review_at_ > reviewed_at_ + kBetweenRounds) // a send error had asked for a later one
        review_at_ = std::min(review_at_, Clock::now());
    clock().wake(*this);
}

// A round looks at each way back and each local address, and then tells each path.
void SurelinkSocket::on_deadline(Time now) {
    if (next_review_ == 0 && !next_steered_) {
        review_again_ = false;
        next_steered_.emplace();
        for (Exit& exit : exits_)
            exit.looked_up = {};
        for (Local& local : locals_)
            if (local.spare)
                local.spare->looked_up = {};
    }
    if (next_steered_) {
        if (const auto known = steered_.upper_bound(*next_steered_); known != steered_.end()) {
            next_steered_ = steered_.extract(known).key();
            steers(next_steered_->first, Address::v6(next_steered_->second.data()));
            review_at_ = now + kBetweenReviews / kReviewsAtOnce;
            return;
        }
        next_steered_.reset();
    }
    const size_t all = locals_.size() + watchers_.size();
    for (size_t i = 0; i < kReviewsAtOnce && next_review_ < all; ++i, ++next_review_) {
        if (next_review_ < locals_.size())
            locals_[next_review_].gone = !locals_[next_review_].spare &&
                                         !host_routes::is_local(locals_[next_review_].address);
        else
            watchers_[next_review_ - locals_.size()]();
    }
    reviewed_at_ = now;
    if (next_review_ < all) {
        review_at_ = now + kBetweenReviews;
    } else {
        next_review_ = 0;
        review_at_ = review_again_ ? now + kBetweenRounds : kNever;
    }
}

CLICK_ENDDECLS
