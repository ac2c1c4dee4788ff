#include "end_call.hh"
#include "pump.hh"

namespace driver {
namespace {

/// InfiniteSource([DATA, LIMIT, BURST, ACTIVE, LENGTH, STOP, END_CALL, TIMESTAMP]): makes copies of
/// one packet, and waits while the queues that it feeds are full.
class InfiniteSource : public Source {
  public:
    const char* class_name() const override { return "InfiniteSource"; }
    const char* port_count() const override { return PORTS_0_1; }

    int configure(Vector<String>& conf, ErrorHandler* errh) override {
        String data = "A packet from InfiniteSource, with as many bytes as Click's own: 69.\n";
        int length = -1;
        if (Args(conf, this, errh)
                .read_p("DATA", data)
                .read_p("LIMIT", _limit)
                .read_p("BURST", _burst)
                .read_p("ACTIVE", _active)
                .read("LENGTH", length)
                .read("STOP", _end.stop)
                .read("END_CALL", AnyArg(), _end.call)
                .read("TIMESTAMP", _stamp)
                .complete() < 0)
            return -1;
        if (_burst < 1)
            return errh->error("BURST must be at least 1");

        WritablePacket* packet = Packet::make(length < 0 ? data.length() : length);
        if (!packet)
            return errh->error("LENGTH: at most %zu",
                               limits::packet_bytes - Packet::default_headroom);
        for (uint32_t i = 0; i < packet->length(); ++i)
            packet->data()[i] = data.empty() ? 0 : data[i % data.length()];
        _original = packet;
        return 0;
    }

    void add_handlers() override {
        show("count", _count);
        add_setting("active", _active);
        add_setting("limit", _limit);
        add_setting("burst", _burst);
        add_button("reset", [this] {
            _count = 0;
            resume();
        });
    }

    int initialize(ErrorHandler* errh) override {
        if (output_is_push(0))
            start_pushing();
        return _end.initialize(*this, errh);
    }

    void cleanup(CleanupStage) override {
        if (_original)
            _original->kill();
    }

    Packet* pull(int) override {
        if (_active && !exhausted())
            return next_packet();
        run_dry(); // first, because the end call may give the source more to do
        if (_active)
            _end.run();
        return nullptr;
    }

  private:
    bool exhausted() const { return _limit >= 0 && _count >= _limit; }

    Packet* next_packet() {
        ++_count;
        Packet* packet = _original->clone();
        if (packet && _stamp)
            packet->set_timestamp_anno(Timestamp::now());
        return packet;
    }

    bool blocked() const override { return !_signal.active(); }

    bool move_packet() override {
        if (exhausted())
            return false;
        if (Packet* packet = next_packet())
            output(0).push(packet);
        return true;
    }

    bool keep_trying() override {
        if (exhausted())
            _end.run();
        return false;
    }

    Packet* _original = nullptr;
    EndCall _end;
    int64_t _limit = -1;
    int64_t _count = 0;
    bool _stamp = true;
};

} // namespace

EXPORT_ELEMENT(InfiniteSource)

} // namespace driver
