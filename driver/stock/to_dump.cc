#include "../files.hh"
#include "../reporting.hh"
#include "../text.hh"
#include "annotations.hh"
#include "pcap.hh"
#include "pump.hh"

namespace driver {
namespace {

/// ToDump(FILENAME [, SNAPLEN, ENCAP, NANO, UNBUFFERED]): writes packets to a pcap file, and passes
/// them on if it has an output.
class ToDump : public Pump {
  public:
    const char* class_name() const override { return "ToDump"; }
    const char* port_count() const override { return "1/0-1"; }

    int configure(Vector<String>& conf, ErrorHandler* errh) override {
        String encap = "ETHER";
        if (Args(conf, this, errh)
                .read_mp("FILENAME", FilenameArg(), _filename)
                .read_p("SNAPLEN", _snap_length)
                .read_p("ENCAP", WordArg(), encap)
                .read("NANO", _nano)
                .read("UNBUFFERED", _unbuffered)
                .complete() < 0)
            return -1;
        if (_snap_length == 0)
            _snap_length = UINT32_MAX;
        for (const char* suffix : {".gz", ".bz2", ".Z"})
            if (ends_with(view(_filename), suffix))
                return errh->error("%s", unsupported("compressed files").c_str());
        for (const pcap::Link& link : pcap::links) {
            if (encap == link.name) {
                _link_type = link.type;
                return 0;
            }
        }
        return errh->error("%s", unsupported(std::string("ENCAP ") + encap.c_str()).c_str());
    }

    void add_handlers() override {
        show("count", _count);
        show("filename", _filename);
        add_button("reset_counts", [this] { _count = 0; });
    }

    /// Only a predecessor that writes the same kind of records to the same file.
    Element* hotswap_element() const override {
        auto* old = dynamic_cast<ToDump*>(Element::hotswap_element());
        return old && old->_filename == _filename && old->_link_type == _link_type ? old : nullptr;
    }

    int initialize(ErrorHandler* errh) override {
        if (input_is_pull(0) && noutputs() == 0)
            start_pulling();
        if (hotswap_element())
            return 0;
        _file = open_file(_filename.c_str(), true);
        if (!_file)
            return errh->error("%s: %s", _filename.c_str(), std::strerror(errno));
        const pcap::FileHeader header{_nano ? pcap::nanosecond_magic : pcap::microsecond_magic,
                                      2,
                                      4,
                                      {},
                                      _snap_length,
                                      _link_type};
        write(&header, sizeof header);
        flush_if(_unbuffered);
        return 0;
    }

    void take_state(Element* old, ErrorHandler*) override {
        auto* other = static_cast<ToDump*>(old);
        _file = std::move(other->_file);
        _nano = other->_nano; // the file's header has settled it
    }

    void cleanup(CleanupStage) override { flush_if(true); }

    void push(int, Packet* packet) override { checked_output_push(0, simple_action(packet)); }

    Packet* simple_action(Packet* packet) override {
        const Timestamp time =
            packet->timestamp_anno() ? packet->timestamp_anno() : Timestamp::now();
        const pcap::RecordHeader record{static_cast<uint32_t>(time.sec()),
                                        _nano ? time.nsec() : time.usec(),
                                        std::min(packet->length(), _snap_length),
                                        packet->length() + packet->anno_u32(extra_length_anno)};
        write(&record, sizeof record);
        write(packet->data(), record.captured_length);
        flush_if(_unbuffered);
        _count += _file ? 1 : 0;
        return packet;
    }

  private:
    bool move_packet() override {
        Packet* packet = input(0).pull();
        if (packet)
            push(0, packet);
        return packet != nullptr;
    }

    void write(const void* bytes, size_t length) {
        if (_file && std::fwrite(bytes, 1, length, _file.get()) != length)
            give_up();
    }

    void flush_if(bool wanted) {
        if (wanted && _file && std::fflush(_file.get()) != 0)
            give_up();
    }

    void give_up() {
        const int error = errno;
        click_chatter("ToDump(%s): %s", _filename.c_str(), std::strerror(error));
        _file.reset();
    }

    String _filename;
    File _file;
    uint32_t _snap_length = 2000;
    uint32_t _link_type = 0;
    uint64_t _count = 0;
    bool _nano = true;
    bool _unbuffered = false;
};

} // namespace

EXPORT_ELEMENT(ToDump)

} // namespace driver
