#include <click/config.h>

#include "surelinkkeys.hh"

#include "surelinkesp.hh"

#include <set>
#include <stdexcept>

CLICK_DECLS
using namespace surelink;

int SurelinkKeys::configure(Vector<String>& conf, ErrorHandler* errh) {
    String path;
    if (Args(conf, this, errh).read_mp("PRIVATE_KEY_FILE", FilenameArg(), path).complete() < 0)
        return -1;
    if (path.empty())
        return errh->error("give a PRIVATE_KEY_FILE");
    Key key;
    if (!read_key_file("PRIVATE_KEY_FILE", path, key, errh))
        return -1;
    try {
        gatekeeper_ = std::make_shared<Gatekeeper>(key, system_random);
    } catch (const std::runtime_error& error) {
        return errh->error("%s", error.what());
    }
    return 0;
}

int SurelinkKeys::initialize(ErrorHandler* errh) {
    std::set<const SurelinkESP*> elements;
    std::set<std::pair<PublicKey, uint16_t>> names;
    for (int port = 0; port < noutputs(); ++port) {
        const Downstream<SurelinkESP> found = find_downstream<SurelinkESP>(this, port);
        if (!found.element || found.input != 1)
            return errh->error("connect output %d to input 1 of a SurelinkESP", port);
        const auto name = found.element->path_name();
        if (!elements.insert(found.element).second || (name && !names.insert(*name).second))
            return errh->error("output %d repeats a PEER and PATH; number a peer's paths from 0",
                               port);
        if (!name)
            keyless_.push_back(found.element);
        if (found.element->attach_keys(gatekeeper_, port, errh) < 0)
            return -1;
        paths_.push_back(found.element);
    }
    return 0;
}

void SurelinkKeys::take_state(Element* old, ErrorHandler*) {
    const SurelinkKeys* before = inherit<SurelinkKeys>(old);
    if (!before ||
        before->gatekeeper_->identity().public_key() != gatekeeper_->identity().public_key())
        return;
    gatekeeper_ = before->gatekeeper_;
    for (SurelinkESP* path : paths_)
        path->replace_keys(gatekeeper_);
}

int SurelinkKeys::output_for(uint32_t spi) const {
    if (const Keying* path = gatekeeper_->owner_of(spi))
        return SurelinkESP::of(*path).keys_output();
    for (const SurelinkESP* path : keyless_)
        if (path->has_installed(spi))
            return path->keys_output();
    return -1;
}

void SurelinkKeys::on_push(int, PacketPtr packet) {
    ++count_;
    const ByteView datagram = bytes_of(*packet);
    if (is_message(datagram)) {
        if (const Rejection rejection =
                gatekeeper_->handle_message(datagram, anno::endpoint(*packet, anno::kFrom),
                                            anno::arrival(*packet, Clock::recent())))
            count_drop(*rejection);
    } else if (const Rejection rejection = check_esp_size(datagram)) {
        count_drop(*rejection);
    } else if (const int port = output_for(load32(datagram.data())); port >= 0) {
        checked_output_push(port, packet.release());
    } else {
        count_drop(Drop::unknown_spi);
    }
}

void SurelinkKeys::add_handlers() {
    expose_counters();
    expose("public_key", [this] { return to_base64(gatekeeper_->identity().public_key()); });
    expose("last_stranger", [this] {
        return gatekeeper_->last_stranger() ? to_base64(*gatekeeper_->last_stranger()) : "";
    });
}

CLICK_ENDDECLS
ELEMENT_REQUIRES(userlevel)
EXPORT_ELEMENT(SurelinkKeys)
