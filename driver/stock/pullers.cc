// The stock elements that empty a pull connection.
#include "pump.hh"

namespace driver {
namespace {

/// Unqueue([BURST, ACTIVE, LIMIT]): pulls packets and pushes them on.
class Unqueue : public Pump {
  public:
    const char* class_name() const override { return "Unqueue"; }
    const char* port_count() const override { return PORTS_1_1; }
    const char* processing() const override { return PULL_TO_PUSH; }

    int configure(Vector<String>& conf, ErrorHandler* errh) override {
        return Args(conf, this, errh)
            .read_p("BURST", _burst)
            .read("ACTIVE", _active)
            .read("LIMIT", _limit)
            .complete();
    }

    void add_handlers() override {
        show("count", _count);
        add_setting("active", _active);
        add_setting("burst", _burst);
        add_setting("limit", _limit);
        add_button("reset", [this] {
            _count = 0;
            resume();
        });
    }

    int initialize(ErrorHandler*) override {
        start_pulling();
        return 0;
    }

  private:
    bool blocked() const override { return _burst == 0 || (_limit >= 0 && _count >= _limit); }

    bool move_packet() override {
        Packet* packet = blocked() ? nullptr : input(0).pull();
        if (!packet)
            return false;
        ++_count;
        output(0).push(packet);
        return true;
    }

    int64_t _limit = -1;
    int64_t _count = 0;
};

/// Discard([ACTIVE, BURST]): drops every packet, and pulls them if its input is pull.
class Discard : public Pump {
  public:
    const char* class_name() const override { return "Discard"; }
    const char* port_count() const override { return PORTS_1_0; }

    int configure(Vector<String>& conf, ErrorHandler* errh) override {
        if (Args(conf, this, errh).read("ACTIVE", _active).read("BURST", _burst).complete() < 0)
            return -1;
        if (_burst == 0)
            _burst = -1;
        return _active || input_is_pull(0) ? 0
                                           : errh->error("ACTIVE is meaningless in push context");
    }

    void add_handlers() override {
        show("count", _count);
        add_button("reset_counts", [this] { _count = 0; });
        if (input_is_pull(0))
            add_setting("active", _active);
    }

    int initialize(ErrorHandler*) override {
        if (input_is_pull(0))
            start_pulling();
        return 0;
    }

    void push(int, Packet* packet) override {
        ++_count;
        packet->kill();
    }

  private:
    bool move_packet() override {
        Packet* packet = input(0).pull();
        if (packet)
            push(0, packet);
        return packet != nullptr;
    }

    uint64_t _count = 0;
};

} // namespace

EXPORT_ELEMENT(Unqueue)
EXPORT_ELEMENT(Discard)

} // namespace driver
