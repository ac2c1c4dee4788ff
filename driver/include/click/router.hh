// One loaded graph: it owns the elements and takes them through their life.
#pragma once

#include <click/element.hh>

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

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
    Router* _predecessor;
    StopManager _stop_manager;
    uint64_t _stop_requests = 0;
};
