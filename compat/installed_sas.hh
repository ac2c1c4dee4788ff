// InstalledSas, as released. InstalledKeys takes its place.
#pragma once

#include "core/wire/esp.hh"

#include <deque>

namespace surelink {

class InstalledSas {
  public:
    // Both refuse an SPI that is in use: starting it afresh would reset its sequence numbers.
    // The IVs start at random, since nothing here knows whether the key has been used before.
    bool install_outbound(const SaKeys& keys, const Random& random) {
        if (outbound_ && outbound_->keys().spi == keys.spi)
            return false;
        outbound_.emplace(keys, random_number(random));
        return true;
    }

    bool install_inbound(const SaKeys& keys) {
        if (has_inbound(keys.spi))
            return false;
        if (inbound_.size() == kMaxInbound)
            inbound_.pop_front();
        inbound_.emplace_back(keys);
        return true;
    }

    OutboundSa* outbound() { return outbound_ && outbound_->usable() ? &*outbound_ : nullptr; }

    InboundSa* inbound(uint32_t spi) {
        for (InboundSa& sa : inbound_)
            if (sa.keys().spi == spi)
                return &sa;
        return nullptr;
    }

    bool has_inbound(uint32_t spi) const {
        return std::any_of(inbound_.begin(), inbound_.end(),
                           [spi](const InboundSa& sa) { return sa.keys().spi == spi; });
    }

    bool complete() const { return outbound_ && outbound_->usable() && !inbound_.empty(); }

  private:
    static constexpr size_t kMaxInbound = 4;

    std::optional<OutboundSa> outbound_;
    std::deque<InboundSa> inbound_;
};

} // namespace surelink
