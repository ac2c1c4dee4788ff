// Loads a graph, runs it until it is told to stop, and swaps in its successors.
#pragma once

#include "loaded_graph.hh"
#include "options.hh"

namespace driver {

class Runner {
  public:
    explicit Runner(const Options& options) : _options(options) {}

    /// False, after reporting why, if the graph is bad. If a graph is already loaded, it stays,
    /// and a good new one takes its place when the current round of the loop is over.
    bool load(const std::string& text, const std::string& filename, ErrorHandler* errh);
    /// Returns when the graph asks to stop, or after SIGINT or SIGTERM.
    void run();
    const Router& router() const { return *_current; }

  private:
    void add_control_sockets(Graph& graph) const;

    const Options& _options;
    std::unique_ptr<LoadedGraph> _current;
    std::unique_ptr<LoadedGraph> _next; // after `_current`, to which it points
};

} // namespace driver
