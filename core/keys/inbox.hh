// What has come from the WAN, and waits to take effect.
//
// An arrival changes no turn until that turn's cutoff has passed its time of arrival. So the turns
// are the same whether the gateway was idle or busy when it came.
#pragma once

#include "core/base/drops.hh"
#include "core/base/units.hh"

#include <functional>
#include <map>

namespace surelink {

class Inbox {
  public:
    static constexpr size_t kForMessages = 128, kForSignsOfLife = 256;

    // Refuses the effect if `limit` are waiting.
    Rejection post(Time arrival, std::function<void()> effect, size_t limit = kForMessages) {
        if (waiting_.size() >= limit)
            return Drop::under_load;
        waiting_.emplace(arrival, std::move(effect));
        return {};
    }

    void deliver(Time cutoff) {
        while (!waiting_.empty() && waiting_.begin()->first < cutoff)
            waiting_.extract(waiting_.begin()).mapped()();
    }

  private:
    std::multimap<Time, std::function<void()>> waiting_;
};

} // namespace surelink
