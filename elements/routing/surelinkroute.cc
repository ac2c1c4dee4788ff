#include <click/config.h>

#include "surelinkroute.hh"

#include "elements/routing/read_hops.hh"

CLICK_DECLS
using namespace surelink;

namespace {

bool link_local(ByteView packet) {
    const ByteView from = ip::source(packet), to = ip::destination(packet);
    if (to.size() == 4)
        return to[0] >= 224;
    return to[0] == 0xff || (load16(from.data()) & 0xffc0) == 0xfe80;
}

ByteView on_wire(const Address& address) {
    return ByteView(address.bytes).last(address.is_v4() ? 4 : 16);
}

Address first_host(const Prefix& prefix) {
    Address host = prefix.address;
    host.bytes.back() |= prefix.length < 8 * on_wire(host).size();
    return host;
}

} // namespace

int SurelinkRoute::configure(Vector<String>& conf, ErrorHandler* errh) {
    std::vector<std::vector<std::string>> lists; // for outputs 1 and up
    String keys;
    for (const String& argument : conf) {
        lists.push_back(words_of(argument));
        if (lists.back().size() > 1 && lists.back()[0] == "KEYS") {
            keys = to_std(argument).substr(strlen("KEYS")).c_str();
            lists.pop_back();
        }
    }
    const bool bypass = !lists.empty() && !lists.back().empty() && lists.back()[0] == "BYPASS";
    if (bypass)
        lists.back().erase(lists.back().begin());
    const int peers = static_cast<int>(lists.size()) - bypass;
    if (ninputs() != peers + 1 || noutputs() != peers + bypass + 1)
        return errh->error(
            "this needs %d inputs and %d outputs: 0 for the LAN, one for each peer%s", peers + 1,
            peers + bypass + 1, bypass ? ", and an output for BYPASS" : "");

    std::vector<std::vector<Prefix>> owned(lists.size());
    for (int port = 1; port < noutputs(); ++port) {
        std::string line;
        for (const std::string& word : lists[port - 1]) {
            const std::optional<Prefix> prefix = Prefix::parse(word);
            if (!prefix || prefix->has_host_bits())
                return errh->error("%s is not a prefix such as 10.2.0.0/24, with zero host bits",
                                   word.c_str());
            if (!table_.insert(*prefix, port))
                return errh->error("%s is given twice", word.c_str());
            owned[port - 1].push_back(*prefix);
            line += (line.empty() ? "" : " ") + word;
        }
        if (port <= peers)
            prefixes_ += line + "\n";
    }
    table_.build();
    owned.resize(peers);
    return keys.empty() ? 0 : meet_neighbours(keys, owned, errh);
}

int SurelinkRoute::meet_neighbours(const String& keys,
                                   const std::vector<std::vector<Prefix>>& owned,
                                   ErrorHandler* errh) {
    std::vector<chain::Hop> hops;
    if (!read_hops("KEYS", keys, hops, errh))
        return -1;
    if (hops.size() != owned.size())
        return errh->error("KEYS must have one key for each peer");
    for (size_t i = 0; i < hops.size(); ++i) {
        hops_.emplace(hops[i], i);
        Neighbour& neighbour = neighbours_.emplace_back(Neighbour{hops[i], {}});
        std::array<unsigned, 2> longest{};
        for (const Prefix& prefix : owned[i]) {
            const Address host = first_host(prefix);
            if (prefix.length > longest[host.is_v4()] &&
                table_.lookup(on_wire(host)) == static_cast<int>(i + 1)) {
                longest[host.is_v4()] = prefix.length;
                neighbour.addresses[host.is_v4()] = host;
            }
        }
    }
    return 0;
}

// The host gives back what this element has readdressed. A LAN host would need a peer's address for it.
bool SurelinkRoute::is_relayed_here(const chain::Chained& chained, ByteView packet) const {
    const auto from = chained.passed == 0 ? hops_.end() : hops_.find(chained.last());
    return from != hops_.end() && neighbours_[from->second].addresses[ip::version(packet) == 4] ==
                                      Address::of(ip::source(packet));
}

void SurelinkRoute::relay(int port, PacketPtr packet, chain::Hop next) {
    const Neighbour& from = neighbours_[port - 1];
    const auto found = hops_.find(next);
    if (found == hops_.end() || next == from.hop)
        return count_drop(Drop::no_next_hop);
    cut_to_ip(*packet);
    const bool v4 = ip::version(bytes_of(*packet)) == 4;
    const auto &source = from.addresses[v4],
               &destination = neighbours_[found->second].addresses[v4];
    if (!source || !destination)
        return count_drop(Drop::no_next_hop);
    WritablePtr passed(packet.release()->uniqueify());
    if (!passed)
        return count_drop(Drop::no_memory);
    chain::pass_on(writable_bytes_of(*passed), from.hop, *source, *destination);
    mark_ip_header(*passed);
    ++count_;
    output(0).push(passed.release());
}

void SurelinkRoute::on_push(int port, PacketPtr packet) {
    ByteView inner;
    if (const Rejection rejection = find_ip(*packet, inner))
        return count_drop(*rejection);
    const bool outbound = port == 0;
    if (outbound && ip::is_compressed(inner))
        return count_drop(Drop::forged);
    if (const auto chained = chain::may_be(inner) ? chain::read(inner) : std::nullopt) {
        if (outbound && !is_relayed_here(*chained, inner))
            return count_drop(Drop::forged);
        // Only a relay may send from an address that is not its own.
        if (!outbound && !neighbours_.empty() && !chained->has_arrived() &&
            (chained->passed != 0 || table_.lookup(ip::source(inner)) == port))
            return relay(port, std::move(packet), chained->next());
    }
    const ByteView address = outbound ? ip::destination(inner) : ip::source(inner);
    const int peer = table_.lookup(address);
    if (outbound ? peer != PrefixTable::kNoMatch : peer == port) {
        ++count_;
        return output(outbound ? peer : 0).push(packet.release());
    }
    if (link_local(inner))
        return count_drop(Drop::link_local);
    (outbound ? last_no_route_ : last_bad_source_) = Address::of(address);
    count_drop(outbound ? Drop::no_route : Drop::source_not_allowed);
}

void SurelinkRoute::add_handlers() {
    expose_counters();
    expose("prefixes", [this] { return prefixes_; });
    expose("last_no_route", [this] { return last_no_route_ ? last_no_route_->text() : ""; });
    expose("last_bad_source", [this] { return last_bad_source_ ? last_bad_source_->text() : ""; });
}

CLICK_ENDDECLS
ELEMENT_REQUIRES(userlevel)
EXPORT_ELEMENT(SurelinkRoute)
