#include <click/config.h>

#include "surelinkroute.hh"

CLICK_DECLS
using namespace surelink;

namespace {

bool link_local(ByteView packet) {
    const ByteView from = ip::source(packet), to = ip::destination(packet);
    if (to.size() == 4)
        return to[0] >= 224;
    return to[0] == 0xff || (load16(from.data()) & 0xffc0) == 0xfe80;
}

} // namespace

int SurelinkRoute::configure(Vector<String>& conf, ErrorHandler* errh) {
    std::vector<std::vector<std::string>> lists; // for outputs 1 and up
    for (const String& argument : conf)
        lists.push_back(words_of(argument));
    const bool bypass = !lists.empty() && !lists.back().empty() && lists.back()[0] == "BYPASS";
    if (bypass)
        lists.back().erase(lists.back().begin());
    const int peers = conf.size() - bypass;
    if (ninputs() != peers + 1 || noutputs() != conf.size() + 1)
        return errh->error(
            "this needs %d inputs and %d outputs: 0 for the LAN, one for each peer%s", peers + 1,
            conf.size() + 1, bypass ? ", and an output for BYPASS" : "");

    for (int port = 1; port < noutputs(); ++port) {
        std::string line;
        for (const std::string& word : lists[port - 1]) {
            const std::optional<Prefix> prefix = Prefix::parse(word);
            if (!prefix || prefix->has_host_bits())
                return errh->error("%s is not a prefix such as 10.2.0.0/24, with zero host bits",
                                   word.c_str());
            if (!table_.insert(*prefix, port))
                return errh->error("%s is given twice", word.c_str());
            line += (line.empty() ? "" : " ") + word;
        }
        if (port <= peers)
            prefixes_ += line + "\n";
    }
    table_.build();
    return 0;
}

void SurelinkRoute::on_push(int port, PacketPtr packet) {
    ByteView inner;
    if (const Rejection rejection = find_ip(*packet, inner))
        return count_drop(*rejection);
    const bool outbound = port == 0;
    if (outbound && ip::is_compressed(inner))
        return count_drop(Drop::forged);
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
