// Weighted rendezvous hashing of flows over paths, behind a cache.
//
// Each flow draws a keyed random number u for each path, and takes the path with the least
// -ln(u) / weight. So shares equal weights, and a change of one weight moves flows only to or from
// that path.
#pragma once

#include "core/crypto/primitives.hh"
#include "core/net/ip.hh"

namespace surelink {

class FlowSplit {
  public:
    explicit FlowSplit(const Key& key);

    // At least one must be above zero.
    void set_weights(const std::vector<double>& weights);
    const std::vector<double>& weights() const { return weights_; }

    size_t path_for(const ip::Flow& flow);

  private:
    struct Cached {
        ip::Flow flow{};
        uint32_t path = 0;
        uint64_t generation = 0;
    };

    uint64_t keyed_hash(const ip::Flow& flow);
    size_t draw(const ip::Flow& flow);

    Aes cipher_;
    uint64_t cache_seed_;
    std::vector<double> weights_;
    uint64_t generation_ = 0; // of the weights
    std::vector<Cached> cache_;
};

} // namespace surelink
