// Makes a graph's elements, and takes them through their life.
#pragma once

#include <click/router.hh>

#include "event_loop.hh"
#include "graph.hh"
#include "stock_element.hh"

namespace driver {

class LoadedGraph : public Router {
  public:
    LoadedGraph(const Graph& graph, const String& text, Router* predecessor);
    /// Cleans up every element, and then destroys each, both in reverse order of configuration.
    ~LoadedGraph();

    /// Connects, configures and initializes the elements. After a failure, destroy the graph.
    bool initialize(const Graph& graph, ErrorHandler* errh);
    /// Calls take_state() and forgets the predecessor.
    void take_over(ErrorHandler* errh);
    /// Hands requests to stop to the stop manager, and says whether the graph should run on.
    bool keep_running();
    /// Steps the stop manager to its end.
    void finish();
    StockElement& globals() { return _globals; }

  private:
    class RootElement : public StockElement {
        const char* class_name() const override { return "Router"; }
    };

    bool configure_elements(ErrorHandler* errh);
    bool initialize_elements(ErrorHandler* errh);
    static void add_element_handlers(Element& element);
    void add_global_handlers();
    static String list_handlers(Element* element, void*);
    std::string context(const char* activity, int index) const;

    EventLoop _event_loop;
    RootElement _globals;
    std::vector<std::string> _places;           // "file:line", by index
    std::vector<Element::CleanupStage> _stages; // by index
    std::vector<int> _order;                    // indices, by configure phase
};

} // namespace driver
