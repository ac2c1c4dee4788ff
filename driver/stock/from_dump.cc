#include <click/timer.hh>

#include "../files.hh"
#include "../reporting.hh"
#include "annotations.hh"
#include "end_call.hh"
#include "pcap.hh"
#include "pump.hh"

namespace driver {
namespace {

/// Sets the network header of an IPv4 or IPv6 packet, and says whether it is one.
bool mark_ip_header(Packet* packet, const pcap::Link& link) {
    constexpr int ipv4 = 0x0800, ipv6 = 0x86dd, vlan = 0x8100;
    const unsigned char* bytes = packet->data();
    uint32_t offset = link.header_length;
    if (offset > 0) {
        const auto ether_type = [&] {
            return offset <= packet->length() ? bytes[offset - 2] << 8 | bytes[offset - 1] : 0;
        };
        if (ether_type() == vlan)
            offset += 4;
        if (ether_type() != ipv4 && ether_type() != ipv6)
            return false;
    }
    if (offset >= packet->length())
        return false;

    const int version = bytes[offset] >> 4;
    const uint32_t length = version == 4 ? (bytes[offset] & 0x0f) * 4 : 40;
    if ((version != 4 && version != 6) || length < 20 || offset + length > packet->length())
        return false;
    packet->set_network_header(bytes + offset, length);
    if (version == 4)
        std::memcpy(packet->anno_u8() + destination_anno, bytes + offset + 16, 4);
    return true;
}

/// Reads the records of one pcap file, in either byte order.
class PcapReader {
  public:
    int open(const String& filename, ErrorHandler* errh) {
        _filename = filename;
        _file = open_file(filename.c_str(), false);
        if (!_file)
            return errh->error("%s: %s", filename.c_str(), std::strerror(errno));
        pcap::FileHeader header{};
        if (!read(&header, sizeof header))
            return errh->error("%s: not a tcpdump file (too short)", filename.c_str());

        _swapped =
            header.magic != pcap::microsecond_magic && header.magic != pcap::nanosecond_magic;
        _nano = native(header.magic) == pcap::nanosecond_magic;
        if (!_nano && native(header.magic) != pcap::microsecond_magic)
            return errh->error("%s: not a tcpdump file (if it is compressed, %s)", filename.c_str(),
                               unsupported("that").c_str());
        for (const pcap::Link& link : pcap::links)
            if (link.type == native(header.link_type))
                _link = &link;
        if (_link)
            return 0;
        const std::string link = "link type " + std::to_string(native(header.link_type));
        return errh->error("%s: %s", filename.c_str(), unsupported(link).c_str());
    }

    const pcap::Link& link() const { return *_link; }

    /// Null from the end of the file on. A record that is cut short is the end.
    Packet* next() {
        Packet* packet = _file ? read_record() : nullptr;
        if (!packet)
            _file.reset();
        return packet;
    }

  private:
    bool read(void* bytes, size_t length) {
        return std::fread(bytes, 1, length, _file.get()) == length;
    }
    uint32_t native(uint32_t value) const { return _swapped ? __builtin_bswap32(value) : value; }

    Packet* read_record() {
        pcap::RecordHeader record{};
        if (!read(&record, sizeof record))
            return nullptr;
        const uint32_t captured = native(record.captured_length);
        const uint32_t original = native(record.original_length);
        if (captured > limits::pcap_record_bytes) {
            click_chatter("%s: bad packet header; giving up", _filename.c_str());
            return nullptr;
        }
        WritablePacket* packet = Packet::make(captured);
        if (!packet)
            return nullptr;
        if (!read(packet->data(), captured)) {
            packet->kill();
            return nullptr;
        }
        packet->take(captured - std::min(captured, original));
        packet->set_anno_u32(extra_length_anno, original - packet->length());
        const int64_t fraction = native(record.fraction);
        packet->set_timestamp_anno(Timestamp::make_sec(native(record.seconds)) +
                                   Timestamp::make_nsec(_nano ? fraction : fraction * 1000));
        return packet;
    }

    String _filename;
    File _file;
    const pcap::Link* _link = nullptr;
    bool _swapped = false;
    bool _nano = false;
};

/// FromDump(FILENAME [, STOP, TIMING, FORCE_IP, ACTIVE, END_CALL]): emits a pcap file's packets.
/// With FORCE_IP, those that are not IP go to output 1, or are dropped.
class FromDump : public Source {
  public:
    const char* class_name() const override { return "FromDump"; }
    const char* port_count() const override { return "0/1-2"; }
    const char* processing() const override { return PROCESSING_A_AH; }

    int configure(Vector<String>& conf, ErrorHandler* errh) override {
        return Args(conf, this, errh)
            .read_mp("FILENAME", FilenameArg(), _filename)
            .read("STOP", _end.stop)
            .read("TIMING", _timing)
            .read("FORCE_IP", _force_ip)
            .read("ACTIVE", _active)
            .read("END_CALL", AnyArg(), _end.call)
            .complete();
    }

    void add_handlers() override {
        show("count", _count);
        show("filename", _filename);
        on_read("encap", [this] { return _reader.link().name; });
        add_setting("active", _active);
        add_button("reset_counts", [this] { _count = 0; });
    }

    int initialize(ErrorHandler* errh) override {
        _timer.initialize(this);
        if (output_is_push(0))
            start_pump();
        return _end.initialize(*this, errh) < 0 ? -1 : _reader.open(_filename, errh);
    }

    /// A successor with the same file reads on from the same place.
    void take_state(Element* old, ErrorHandler*) override {
        auto* other = dynamic_cast<FromDump*>(old);
        if (other && other->_filename == _filename) {
            std::swap(_reader, other->_reader);
            std::swap(_waiting, other->_waiting);
            _clock_offset = other->_clock_offset;
        }
    }

    void cleanup(CleanupStage) override {
        if (_waiting)
            _waiting->kill();
    }

    void run_timer(Timer*) override { resume(); }

    Packet* pull(int) override {
        if (!_active || _ended)
            return run_dry();
        if (!_waiting)
            _waiting = next_wanted();
        if (!_waiting) {
            end();
            return run_dry();
        }
        if (_timing && !due(*_waiting))
            return run_dry();
        ++_count;
        return std::exchange(_waiting, nullptr);
    }

  private:
    Packet* next_wanted() {
        const bool force_ip = _force_ip || _reader.link().header_length == 0;
        while (Packet* packet = _reader.next()) {
            if (!force_ip || mark_ip_header(packet, _reader.link()))
                return packet;
            checked_output_push(1, packet);
        }
        return nullptr;
    }

    /// If the packet is not due yet, sets the timer for when it is.
    bool due(const Packet& packet) {
        const Timestamp now = Timestamp::now_steady();
        if (!_clock_offset)
            _clock_offset = now - packet.timestamp_anno();
        const Timestamp departure = packet.timestamp_anno() + *_clock_offset;
        if (departure > now)
            _timer.schedule_at_steady(departure);
        return departure <= now;
    }

    void end() {
        _ended = true;
        if (_end.stop)
            _active = false;
        _end.run();
    }

    bool move_packet() override {
        Packet* packet = pull(0);
        if (packet)
            output(0).push(packet);
        return packet != nullptr;
    }

    String _filename;
    PcapReader _reader;
    EndCall _end;
    Timer _timer{this};
    Packet* _waiting = nullptr;
    std::optional<Timestamp> _clock_offset; // from the file's time to the steady clock
    uint64_t _count = 0;
    bool _timing = false;
    bool _force_ip = false;
    bool _ended = false;
};

} // namespace

EXPORT_ELEMENT(FromDump)

} // namespace driver
