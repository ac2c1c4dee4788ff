#include "../reporting.hh"
#include "../stock_element.hh"
#include "annotations.hh"

#include <arpa/inet.h>
#include <netinet/ip.h>
#include <netinet/udp.h>

namespace driver {
namespace {

struct AddressArg {
    static bool parse(const String& text, in_addr& result, const ArgContext&) {
        return inet_pton(AF_INET, text.c_str(), &result) == 1;
    }
};

/// The Internet checksum, in network order, of `bytes` and of the words already in `sum`.
uint16_t checksum(const void* data, size_t length, uint64_t sum = 0) {
    const auto* bytes = static_cast<const unsigned char*>(data);
    for (size_t i = 0; i < length; ++i)
        sum += i % 2 == 0 ? bytes[i] << 8 : bytes[i];
    while (sum > 0xffff)
        sum = (sum & 0xffff) + (sum >> 16);
    return htons(static_cast<uint16_t>(~sum));
}

/// UDPIPEncap(SRC, SPORT, DST, DPORT [, CHECKSUM]): adds UDP and IPv4 headers.
class UDPIPEncap : public StockElement {
  public:
    const char* class_name() const override { return "UDPIPEncap"; }
    const char* port_count() const override { return PORTS_1_1; }

    int configure(Vector<String>& conf, ErrorHandler* errh) override {
        if (Args(conf, this, errh)
                .read_mp("SRC", AddressArg(), _source)
                .read_mp("SPORT", _source_port)
                .read_mp("DST", AddressArg(), _destination)
                .read_mp("DPORT", _destination_port)
                .read_p("CHECKSUM", _checksum)
                .complete() >= 0)
            return 0;
        return errh->error("%s", unsupported("names for addresses or ports, or DST_ANNO").c_str());
    }

    Packet* simple_action(Packet* payload) override {
        WritablePacket* packet = payload->push(sizeof(ip) + sizeof(udphdr));
        if (!packet)
            return nullptr;

        ip outer{};
        outer.ip_v = 4;
        outer.ip_hl = sizeof outer / 4;
        outer.ip_len = htons(packet->length());
        outer.ip_id = htons(_next_id++);
        outer.ip_ttl = 250;
        outer.ip_p = IPPROTO_UDP;
        outer.ip_src = _source;
        outer.ip_dst = _destination;
        outer.ip_sum = checksum(&outer, sizeof outer);
        std::memcpy(packet->data(), &outer, sizeof outer);

        const uint32_t length = packet->length() - sizeof outer;
        unsigned char* datagram = packet->data() + sizeof outer;
        udphdr udp{};
        udp.uh_sport = htons(_source_port);
        udp.uh_dport = htons(_destination_port);
        udp.uh_ulen = htons(length);
        std::memcpy(datagram, &udp, sizeof udp);
        if (_checksum) {
            const uint64_t pseudo_header =
                uint64_t{ntohl(_source.s_addr)} + ntohl(_destination.s_addr) + IPPROTO_UDP + length;
            udp.uh_sum = checksum(datagram, length, pseudo_header);
            std::memcpy(datagram, &udp, sizeof udp);
        }

        packet->set_network_header(packet->data(), sizeof outer);
        packet->set_anno_u32(destination_anno, _destination.s_addr);
        return packet;
    }

  private:
    in_addr _source{};
    in_addr _destination{};
    uint16_t _source_port = 0;
    uint16_t _destination_port = 0;
    uint16_t _next_id = 0;
    bool _checksum = false; // what Click does, though its manual says otherwise
};

} // namespace

EXPORT_ELEMENT(UDPIPEncap)

} // namespace driver
