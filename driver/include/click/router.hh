// A loaded graph, as its elements see it. driver::LoadedGraph takes it through its life.
#pragma once

#include <click/element.hh>

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

class RouterVisitor;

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
    /// What the element's `config` handler shows from now on.
    void set_econfiguration(int i, const String& text) { _elements[i]->_configuration = text; }
    /// There is only the one thread.
    static int home_thread_id(const Element*) { return 0; }
    static void set_home_thread_id(const Element*, int) {}
    /// The holder of the global handlers.
    Element* root_element() const { return _root; }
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

    Router(const Router&) = delete;
    Router& operator=(const Router&) = delete;

    /// Takes a number of requests to stop, and says whether to run on.
    using StopManager = std::function<bool(uint64_t)>;
    /// False if there is one already.
    bool set_stop_manager(StopManager manager);
    driver::EventLoop& loop() const { return *_loop; }

  protected:
    explicit Router(Router* predecessor) : _predecessor(predecessor) {}
    ~Router() = default;

    /// Makes the element one of this router's. The root has the index -1.
    void attach(Element& element, int index, const String& name, const String& configuration);
    static const std::deque<Handler>& handlers_of(const Element& element) {
        return element._handlers;
    }

    driver::EventLoop* _loop = nullptr;
    Element* _root = nullptr;
    std::vector<std::unique_ptr<Element>> _elements;
    Router* _predecessor;
    StopManager _stop_manager;
    uint64_t _stop_requests = 0;
    bool _connected = false;

  private:
    std::map<std::string, Element*, std::less<>> _by_name;
    std::map<String, void*> _attachments;
};
