// The base class of every element.
#pragma once

#include <click/error.hh>
#include <click/handler.hh>
#include <click/packet.hh>
#include <click/string.hh>
#include <click/vector.hh>

#include <deque>
#include <vector>

class Router;
class Task;
class Timer;

namespace driver {

class EventLoop;
class Wiring;

/// Turns a packet that circles the graph for ever into an error, before the stack overflows.
class CallDepth {
  public:
    CallDepth(const Element* callee, Packet* packet) {
        if (++depth > max_depth)
            fail(callee, packet);
    }
    CallDepth(const CallDepth&) = delete;
    CallDepth& operator=(const CallDepth&) = delete;
    ~CallDepth() { --depth; }

  private:
    [[noreturn]] static void fail(const Element* callee, Packet* packet);
    static constexpr int max_depth = 1000;
    static inline int depth = 0;
};

} // namespace driver

class Element {
  public:
    /// One end of a connection. Only an active one, a push output or a pull input, knows its peer.
    class Port {
      public:
        bool active() const { return _element != nullptr; }
        Element* element() const { return _element; }
        int port() const { return _port; }

        void push(Packet* packet) const {
            const driver::CallDepth depth(_element, packet);
            _element->push(_port, packet);
        }
        Packet* pull() const {
            const driver::CallDepth depth(_element, nullptr);
            return _element->pull(_port);
        }

      private:
        friend class driver::Wiring;
        Element* _element = nullptr;
        int _port = -1;
    };

    static constexpr char PORTS_0_0[] = "0";
    static constexpr char PORTS_0_1[] = "0/1";
    static constexpr char PORTS_1_0[] = "1/0";
    static constexpr char PORTS_1_1[] = "1";
    static constexpr char PORTS_1_1X2[] = "1/1-2";
    static constexpr char AGNOSTIC[] = "a";
    static constexpr char PUSH[] = "h";
    static constexpr char PULL[] = "l";
    static constexpr char PUSH_TO_PULL[] = "h/l";
    static constexpr char PULL_TO_PUSH[] = "l/h";
    static constexpr char PROCESSING_A_AH[] = "a/ah";
    static constexpr char COMPLETE_FLOW[] = "x/x";

    enum { SELECT_READ = 1, SELECT_WRITE = 2 };
    enum ConfigurePhase {
        CONFIGURE_PHASE_FIRST = 0,
        CONFIGURE_PHASE_INFO = 20,
        CONFIGURE_PHASE_PRIVILEGED = 90,
        CONFIGURE_PHASE_DEFAULT = 100,
        CONFIGURE_PHASE_LAST = 2000,
    };
    enum CleanupStage {
        CLEANUP_NO_ROUTER,
        CLEANUP_BEFORE_CONFIGURE = CLEANUP_NO_ROUTER,
        CLEANUP_CONFIGURE_FAILED,
        CLEANUP_CONFIGURED,
        CLEANUP_INITIALIZE_FAILED,
        CLEANUP_INITIALIZED,
        CLEANUP_ROUTER_INITIALIZED,
    };

    Element() = default;
    Element(const Element&) = delete;
    Element& operator=(const Element&) = delete;
    virtual ~Element() = default;

    // What the class is.
    virtual const char* class_name() const = 0;
    virtual const char* port_count() const { return PORTS_0_0; }
    virtual const char* processing() const { return AGNOSTIC; }
    virtual const char* flow_code() const { return COMPLETE_FLOW; }
    /// Only S0 has a meaning here: a port that leads nowhere is no source or sink of packets.
    virtual const char* flags() const { return ""; }
    virtual void* cast(const char* name);
    /// A cast() whose answer may differ from port to port.
    virtual void* port_cast(bool /*is_output*/, int /*port*/, const char* name) {
        return cast(name);
    }

    // Its life, in the order of the calls.
    virtual int configure_phase() const { return CONFIGURE_PHASE_DEFAULT; }
    virtual int configure(Vector<String>& conf, ErrorHandler* errh);
    virtual void add_handlers() {}
    virtual int initialize(ErrorHandler*) { return 0; }
    /// The element of the same name, of any class, in the graph that is being replaced.
    virtual Element* hotswap_element() const;
    virtual void take_state(Element*, ErrorHandler*) {}
    virtual void cleanup(CleanupStage) {}

    // Its work.
    virtual void push(int port, Packet* packet);
    virtual Packet* pull(int port);
    virtual Packet* simple_action(Packet* packet) { return packet; }
    virtual bool run_task(Task*) { return false; }
    virtual void run_timer(Timer*) {}
    virtual void selected(int /*fd*/, int /*mask*/) {}

    String name() const { return _name; }
    virtual String declaration() const { return _name + " :: " + class_name(); }
    String configuration() const { return _configuration; }
    Router* router() const { return _router; }
    int eindex() const { return _index; }

    int ninputs() const { return static_cast<int>(_inputs.size()); }
    int noutputs() const { return static_cast<int>(_outputs.size()); }
    int nports(bool is_output) const { return is_output ? noutputs() : ninputs(); }
    const Port& input(int i) const { return _inputs[i]; }
    const Port& output(int i) const { return _outputs[i]; }
    bool input_is_pull(int i) const { return i >= 0 && i < ninputs() && input(i).active(); }
    bool input_is_push(int i) const { return i >= 0 && i < ninputs() && !input(i).active(); }
    bool output_is_push(int i) const { return i >= 0 && i < noutputs() && output(i).active(); }
    bool output_is_pull(int i) const { return i >= 0 && i < noutputs() && !output(i).active(); }
    bool port_active(bool is_output, int i) const {
        return is_output ? output_is_push(i) : input_is_pull(i);
    }
    /// Kills the packet if there is no such output.
    void checked_output_push(int i, Packet* packet) const {
        if (i >= 0 && i < noutputs())
            output(i).push(packet);
        else
            packet->kill();
    }

    int add_select(int fd, int mask);
    int remove_select(int fd, int mask);

    // The three overloads of each are Click's, so that the same calls are ambiguous in both.
    void add_read_handler(const String& name, ReadHandlerCallback callback,
                          const void* user_data = nullptr, uint32_t flags = 0);
    void add_read_handler(const String& name, ReadHandlerCallback callback, int user_data,
                          uint32_t flags = 0);
    void add_read_handler(const char* name, ReadHandlerCallback callback, int user_data = 0,
                          uint32_t flags = 0);
    void add_write_handler(const String& name, WriteHandlerCallback callback,
                           const void* user_data = nullptr, uint32_t flags = 0);
    void add_write_handler(const String& name, WriteHandlerCallback callback, int user_data,
                           uint32_t flags = 0);
    void add_write_handler(const char* name, WriteHandlerCallback callback, int user_data = 0,
                           uint32_t flags = 0);

    // For the driver only.

    /// The ports on the other side that flow_code() joins to this one.
    std::vector<int> ports_across(bool is_output, int port) const;
    /// What Args adds to its complaint about a keyword that nothing has read.
    virtual std::string unknown_keyword_hint() const { return {}; }

  private:
    friend class Router;
    friend class driver::Wiring;

    Handler& handler_slot(const String& name);

    std::vector<Port> _inputs;
    std::vector<Port> _outputs;
    /// For the inputs and then the outputs: each port's far ends, by element index and port.
    std::vector<std::vector<std::pair<int, int>>> _peers[2];
    Router* _router = nullptr;
    int _index = -1;
    String _name;
    String _configuration;
    std::deque<Handler> _handlers; // a deque keeps references valid as it grows
};
