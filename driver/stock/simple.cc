// The stock elements that pass packets on with little or no state.
#include <click/notifier.hh>

#include "../stock_element.hh"

namespace driver {
namespace {

/// Idle: drops what is pushed to it, and never has a packet.
class Idle : public StockElement {
  public:
    const char* class_name() const override { return "Idle"; }
    const char* port_count() const override { return "-/-"; }
    const char* flow_code() const override { return "x/y"; }
    const char* flags() const override { return "S0"; }
    void* cast(const char* name) override {
        return std::strcmp(name, Notifier::EMPTY_NOTIFIER) == 0 ? &_never : Element::cast(name);
    }

    void push(int, Packet* packet) override { packet->kill(); }
    Packet* pull(int) override { return nullptr; }

  private:
    Notifier _never{NotifierSignal::idle_signal()};
};

/// Null: changes nothing.
class Null : public StockElement {
  public:
    const char* class_name() const override { return "Null"; }
    const char* port_count() const override { return PORTS_1_1; }
};

/// Counter: counts packets and bytes.
class Counter : public StockElement {
  public:
    const char* class_name() const override { return "Counter"; }
    const char* port_count() const override { return PORTS_1_1; }

    void add_handlers() override {
        show("count", _packets);
        show("byte_count", _bytes);
        for (const char* name : {"reset", "reset_counts"})
            add_button(name, [this] { _packets = _bytes = 0; });
    }

    Packet* simple_action(Packet* packet) override {
        ++_packets;
        _bytes += packet->length();
        return packet;
    }

  private:
    uint64_t _packets = 0;
    uint64_t _bytes = 0;
};

/// Strip(LENGTH): removes bytes from the front.
class Strip : public StockElement {
  public:
    const char* class_name() const override { return "Strip"; }
    const char* port_count() const override { return PORTS_1_1; }

    int configure(Vector<String>& conf, ErrorHandler* errh) override {
        return Args(conf, this, errh).read_mp("LENGTH", _length).complete();
    }

    Packet* simple_action(Packet* packet) override {
        packet->pull(_length);
        return packet;
    }

  private:
    unsigned _length = 0;
};

/// StripToNetworkHeader: removes what lies before the network header, if that is set.
class StripToNetworkHeader : public StockElement {
  public:
    const char* class_name() const override { return "StripToNetworkHeader"; }
    const char* port_count() const override { return PORTS_1_1; }

    Packet* simple_action(Packet* packet) override {
        if (packet->has_network_header() && packet->network_header_offset() > 0)
            packet->pull(packet->network_header_offset());
        return packet;
    }
};

/// Tee([N]): pushes each packet to every output, in order.
class Tee : public StockElement {
  public:
    const char* class_name() const override { return "Tee"; }
    const char* port_count() const override { return "1/1-"; }
    const char* processing() const override { return PUSH; }

    int configure(Vector<String>& conf, ErrorHandler* errh) override {
        int expected = noutputs();
        if (Args(conf, this, errh).read_p("N", expected).complete() < 0)
            return -1;
        return expected == noutputs()
                   ? 0
                   : errh->error("N is %d, but %d outputs are connected", expected, noutputs());
    }

    void push(int, Packet* packet) override {
        for (int i = 0; i + 1 < noutputs(); ++i)
            if (Packet* copy = packet->clone())
                output(i).push(copy);
        output(noutputs() - 1).push(packet);
    }
};

/// Switch([OUTPUT]): pushes to one output, or drops if OUTPUT is negative.
class Switch : public StockElement {
  public:
    const char* class_name() const override { return "Switch"; }
    const char* port_count() const override { return "1/-"; }
    const char* processing() const override { return PUSH; }

    int configure(Vector<String>& conf, ErrorHandler* errh) override {
        if (Args(conf, this, errh).read_p("OUTPUT", _output).complete() < 0)
            return -1;
        return _output < noutputs() ? 0 : errh->error("output must be < %d", noutputs());
    }

    void add_handlers() override {
        show("switch", _output);
        on_write("switch", [this](const String& data, ErrorHandler* errh) {
            if (!IntArg::parse(data, _output))
                return errh->error("Switch output must be integer");
            if (_output >= noutputs())
                _output = -1;
            return 0;
        });
    }

    void push(int, Packet* packet) override { checked_output_push(_output, packet); }

  private:
    int _output = 0;
};

} // namespace

EXPORT_ELEMENT(Idle)
EXPORT_ELEMENT(Null)
EXPORT_ELEMENT(Counter)
EXPORT_ELEMENT(Strip)
EXPORT_ELEMENT(StripToNetworkHeader)
EXPORT_ELEMENT(Tee)
EXPORT_ELEMENT(Switch)

} // namespace driver
