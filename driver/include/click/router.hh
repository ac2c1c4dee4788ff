// One loaded graph: it owns the elements and takes them through their life.
#pragma once

#include <click/element.hh>

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

class RouterVisitor;

namespace driver {
class StockElement;
struct Graph;
} // namespace driver

class Router {
  public:
    /// Stops the driver, or steps the DriverManager if there is one.
    void please_stop_driver() { ++_stop_requests; }

    int nelements() const { return static_cast<int>(_elements.size()); }
    /// Null if there is no such element.
    Element* element(int i) const {
        return i >= 0 && i < nelements() ? _elements[i].get() : nullptr;
    }
    /// Looks in the compound that holds `context`, then in each one around it.
    Element* find(const String& name, const Element* context = nullptr) const;
    /// There is only the one thread.
    static int home_thread_id(const Element*) { return 0; }
    static void set_home_thread_id(const Element*, int) {}
    /// The holder of the global handlers.
    Element* root_element() const;
    static const Handler* handler(const Element* element, const String& name);
    /// The graph that this one is replacing, until take_state() is over.
    Router* hotswap_router() const { return _predecessor; }

    /// Walks the graph breadth first from a port of `start`, or from all of that side if `port` is
    /// negative, and shows `visitor` each port that a connection leads to, once. From an output the
    /// walk goes downstream. Returns 0, or -1 if `start` is not connected in this router.
    int visit(Element* start, bool is_output, int port, RouterVisitor* visitor) const;
    int visit_downstream(Element* start, int port, RouterVisitor* visitor) const {
        return visit(start, true, port, visitor);
    }
    int visit_upstream(Element* start, int port, RouterVisitor* visitor) const {
        return visit(start, false, port, visitor);
    }

    // Attachments are named pointers that a router's elements share. The router does not own what
    // they point to, and keeps them until its last element has been destroyed.

    /// Null if it has not been set.
    void* attachment(const String& name) const;
    void*& force_attachment(const String& name) { return _attachments[name]; }
    /// Returns the value that it replaces.
    void* set_attachment(const String& name, void* value) {
        return std::exchange(_attachments[name], value);
    }

    // The rest is for the driver only.

    Router(const driver::Graph& graph, const String& text, Router* predecessor);
    Router(const Router&) = delete;
    Router& operator=(const Router&) = delete;
    ~Router();

    /// Connects, configures and initializes the elements. After a failure, destroy the router.
    bool initialize(const driver::Graph& graph, ErrorHandler* errh);
    /// Calls take_state() and forgets the predecessor.
    void take_over(ErrorHandler* errh);
    /// Hands requests to stop to the stop manager, and says whether the graph should run on.
    bool keep_running();
    /// Steps the stop manager to its end.
    void finish();
    /// Takes a number of requests to stop, and says whether to run on.
    using StopManager = std::function<bool(uint64_t)>;
    /// False if there is one already.
    bool set_stop_manager(StopManager manager);
    driver::StockElement& globals() const { return *_root; }
    driver::EventLoop& loop() const { return *_loop; }

  private:
    void attach(Element& element, int index, const String& name, const String& configuration);
    bool configure_elements(ErrorHandler* errh);
    bool initialize_elements(ErrorHandler* errh);
    static void add_element_handlers(Element& element);
    void add_global_handlers();
    static String list_handlers(Element* element, void*);
    std::string context(const char* activity, int index) const;

    std::unique_ptr<driver::EventLoop> _loop; // first, so that it outlives the tasks and timers
    std::unique_ptr<driver::StockElement> _root;
    std::vector<std::unique_ptr<Element>> _elements;
    std::map<std::string, Element*, std::less<>> _by_name;
    std::vector<std::string> _places;           // "file:line", by index
    std::vector<Element::CleanupStage> _stages; // by index
    std::vector<int> _order;                    // indices, by configure phase
    std::map<String, void*> _attachments;
    Router* _predecessor;
    StopManager _stop_manager;
    uint64_t _stop_requests = 0;
    bool _connected = false;
};
