// Where an element gets its random numbers.
//
// They are the system's, except in a simulation that has asked to be repeatable: one that runs under
// --simtime, has a RandomSeed with a seed, and has no element that could reach a real network. Click
// cannot leave simulated time, so a graph that carries real traffic never has secrets from a seed.
#pragma once

#include <click/element.hh>

#include "core/crypto/primitives.hh"

namespace surelink {

bool is_seeded(Element* element);

// From configure() on. Each element has a stream of its own, so adding one disturbs no other's.
Random random_of(Element* element);

// For what need only be secret from hosts, such as a hash's key. In a simulation with no seed, it is `fixed`.
uint64_t hash_seed(Element* element, uint64_t fixed = 1);

} // namespace surelink
