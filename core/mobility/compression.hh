// Single IP packets under LZ4, and the choice of which are worth it. docs/wire.md has the format.
#pragma once

#include "core/net/ip.hh"
#include "core/base/units.hh"

#include <unordered_map>

namespace surelink {

// Makes the wrapper at the start of `out`, which is as long as the packet, and returns its length.
// Zero if it would be no shorter, or the packet is of a kind that cannot be wrapped.
size_t compress(ByteView packet, MutableBytes out);

// The length of the packet inside a wrapper; zero if that is impossible.
size_t expanded_length(ByteView wrapper);

// `out` has that length.
bool expand(ByteView wrapper, MutableBytes out);

// When to try, as in Alshalan's MobiVPN, section 5.5.1.
class CompressionChooser {
  public:
    enum class Mode { flow, tunnel, always };

    // The verdict on some packets: sample them, and if they saved too little, pause.
    class Entry {
      public:
        void note(size_t before, size_t after) {
            before_ += before;
            after_ += after;
        }

      private:
        friend class CompressionChooser;
        bool on_ = false;
        Time until_, seen_;
        Duration pause_{};
        uint64_t before_ = 0, after_ = 0;
    };

    CompressionChooser(Mode mode, size_t most_flows, uint64_t seed)
        : mode_(mode), most_flows_(most_flows), flows_(0, ip::FlowHasher{seed}) {}

    // Null if the packet should go as it is. Otherwise, note() what became of it.
    Entry* choose(ByteView packet, Time now);

    Mode mode() const { return mode_; }
    size_t flows() const { return flows_.size(); }
    uint64_t overflowed() const { return overflowed_; } // packets that had the shared entry

  private:
    Entry& entry_for(ByteView packet, Time now);
    void forget_idle(Time now);

    Mode mode_;
    size_t most_flows_;
    std::unordered_map<ip::Flow, Entry, ip::FlowHasher> flows_;
    Entry shared_;
    size_t next_bucket_ = 0;
    uint64_t overflowed_ = 0;
};

} // namespace surelink
