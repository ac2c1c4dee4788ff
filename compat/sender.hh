// Sender, Ballast and the naps, as released.
#pragma once

#include "elements/io/udp_channel.hh"
#include "elements/runtime/sender_thread.hh"
#include "elements/runtime/short_sleeps.hh"

#include <map>

namespace surelink {

using Ballast = BusyThread;

constexpr Duration kNap = kShortSleep;
inline Duration end_of_nap(Duration now, Duration departure, Duration gap) {
    return end_of_short_sleep(now, departure, gap);
}

struct Sender : SenderThread {
    // One for each lane, apart from those of the SurelinkSockets.
    static std::shared_ptr<Sender> shared(int lane) {
        static std::map<int, std::weak_ptr<Sender>> instances;
        std::shared_ptr<Sender> sender = instances[lane].lock();
        if (!sender)
            instances[lane] = sender = std::make_shared<Sender>();
        return sender;
    }
};

} // namespace surelink
