// The key exchange of a path whose SAs are agreed by other means, and handed in.
#pragma once

#include "core/keys/keyed_path.hh"

namespace surelink {

class InstalledKeys : public KeyExchange {
  public:
    // In a hot swap, keys that are not `given`, but the owner's own, replace only their like.
    InstalledKeys(KeyedPath& path, bool given) : sessions_(path.sessions), given_(given) {}

    // It refuses an SPI that is in use: starting it afresh would reset its sequence numbers.
    // The IVs start at random, since nothing here knows whether the key has been used before.
    bool install(const SaKeys& keys, bool outbound, const Random& random) {
        if (outbound ? std::exchange(spi_out_, keys.spi) == keys.spi
                     : bool(sessions_.find(keys.spi)))
            return false;
        const auto session = std::make_shared<Session>();
        session->used = true;
        if (outbound) {
            session->out.emplace(keys, random_number(random));
            sessions_.send_under(session);
        } else {
            session->in.emplace(keys);
            sessions_.add(session);
            sessions_.keep_used(kMaxInbound);
        }
        return true;
    }

    PathState state() const override {
        const bool sends = sessions_.sending() && sessions_.sending()->out->usable();
        return sends && !sessions_.empty() ? PathState::keyed : PathState::unkeyed;
    }
    bool can_replace(const KeyExchange& fresh) const override {
        const auto* other = dynamic_cast<const InstalledKeys*>(&fresh);
        return other && given_ == other->given_;
    }

  private:
    static constexpr size_t kMaxInbound = 4;

    Sessions& sessions_;
    bool given_;
    uint32_t spi_out_ = 0;
};

} // namespace surelink
