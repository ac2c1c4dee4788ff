#include <click/config.h>

#include "elements/api/randomness.hh"

#include <click/args.hh>
#include <click/error.hh>
#include <click/confparse.hh>

#include "elements/runtime/attachment.hh"
#include "elements/runtime/clock.hh"

#include <map>

namespace surelink {
namespace {

// Ours refuse simulated time by themselves.
constexpr const char* kReachNetworks[] = {
    "Socket",         "RawSocket",   "ToSocket",  "ToRawSocket", "ToDevice",
    "ToDPDKDevice",   "ToHost",      "KernelTun", "KernelTap",   "KernelTunMP",
    "ToNetmapDevice", "McastSocket", "UMLSwitch"};

struct Seeding {
    bool known = false;
    std::string seed; // empty for none
    std::map<const Element*, Random> streams;
};

std::string find_seed(Router* router) {
    std::string seed;
    const Element* way_out = nullptr;
    for (int i = 0; i < router->nelements(); ++i) {
        Element* element = router->element(i);
        if (element->cast("RandomSeed")) {
            Vector<String> conf;
            cp_argvec(element->configuration(), conf);
            unsigned number = 0;
            bool given = false;
            Args(conf, element, ErrorHandler::silent_handler())
                .read_p("SEED", number)
                .read_status(given)
                .complete();
            seed = given ? std::to_string(number) : "";
        }
        for (const char* name : kReachNetworks)
            way_out = element->cast(name) ? element : way_out;
    }
    if (seed.empty() || !way_out)
        return seed;
    click_chatter("RandomSeed does not apply to Surelink's secrets, since %s can reach a network",
                  way_out->name().c_str());
    return "";
}

Seeding& seeding_of(Router* router) {
    auto& seeding = attachment<Seeding>(router);
    if (!std::exchange(seeding.known, true) && Clock::simulated())
        seeding.seed = find_seed(router);
    return seeding;
}

// The time keeps a graph that is swapped in from drawing what the one before it drew.
Random stream_for(const std::string& seed, const std::string& name) {
    const std::string label = name + " " + std::to_string(Clock::now().time_since_epoch() / 10ms);
    const Key root = hmac_sha256(text_bytes(seed.c_str()), text_bytes(label.c_str()));
    return [root, draws = std::make_shared<uint64_t>()](MutableBytes bytes) {
        std::fill(bytes.begin(), bytes.end(), 0);
        AesCtr().apply(hmac_sha256(root, text_bytes(std::to_string(++*draws).c_str())), bytes);
    };
}

} // namespace

bool is_seeded(Element* element) {
    return !seeding_of(element->router()).seed.empty();
}

Random random_of(Element* element) {
    if (!is_seeded(element))
        return system_random;
    Seeding& seeding = seeding_of(element->router());
    Random& stream = seeding.streams[element];
    return stream ? stream : stream = stream_for(seeding.seed, element->name().c_str());
}

uint64_t hash_seed(Element* element, uint64_t fixed) {
    return Clock::simulated() && !is_seeded(element) ? fixed : random_number(random_of(element));
}

} // namespace surelink
