#include "end_call.hh"
#include "pump.hh"
#include "queue.hh"

#include <set>

namespace driver {
namespace {

/// The Queues in which every push from `source` ends; none if some push can end elsewhere.
std::vector<const Queue*> queues_after(const Element* source) {
    std::vector<const Queue*> queues;
    std::set<const Element*> seen;
    for (std::vector<const Element*> open{source}; !open.empty();) {
        const Element* element = open.back();
        open.pop_back();
        if (!seen.insert(element).second)
            continue;
        if (const auto* queue = dynamic_cast<const Queue*>(element)) {
            queues.push_back(queue);
            continue;
        }
        if (element->noutputs() == 0 && std::strcmp(element->class_name(), "Idle") != 0)
            return {};
        for (int i = 0; i < element->noutputs(); ++i) {
            if (!element->output_is_push(i))
                return {};
            open.push_back(element->output(i).element());
        }
    }
    return queues;
}

/// InfiniteSource([DATA, LIMIT, BURST, ACTIVE, LENGTH, STOP, END_CALL, TIMESTAMP]): makes copies of
/// one packet, and waits while the Queues that it feeds are full.
class InfiniteSource : public Pump {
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
            _ended = false;
        });
    }

    int initialize(ErrorHandler* errh) override {
        if (output_is_push(0)) {
            _queues = queues_after(this);
            start_pump();
        }
        return _end.initialize(*this, errh);
    }

    void cleanup(CleanupStage) override {
        if (_original)
            _original->kill();
    }

    Packet* pull(int) override {
        if (_active && exhausted())
            end();
        return _active && !exhausted() ? next_packet() : nullptr;
    }

  private:
    bool exhausted() const { return _limit >= 0 && _count >= _limit; }

    /// False if the end has been announced already.
    bool end() {
        if (std::exchange(_ended, true))
            return false;
        _end.run();
        return true;
    }

    Packet* next_packet() {
        ++_count;
        _ended = false;
        Packet* packet = _original->clone();
        if (packet && _stamp)
            packet->set_timestamp_anno(Timestamp::now());
        return packet;
    }

    bool blocked() const override {
        return !_queues.empty() && !exhausted() &&
               std::all_of(_queues.begin(), _queues.end(),
                           [](auto* queue) { return queue->full(); });
    }

    bool move_packet() override {
        if (exhausted())
            return end();
        if (Packet* packet = next_packet())
            output(0).push(packet);
        return true;
    }

    Packet* _original = nullptr;
    std::vector<const Queue*> _queues;
    EndCall _end;
    int64_t _limit = -1;
    int64_t _count = 0;
    bool _stamp = true;
    bool _ended = false;
};

} // namespace

EXPORT_ELEMENT(InfiniteSource)

} // namespace driver
