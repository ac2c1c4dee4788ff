// A graph on the embedded driver, loaded within a test.
#pragma once

#include "driver/loaded_graph.hh"
#include "driver/read_graph.hh"

#include <gtest/gtest.h>

class TestGraph : public driver::LoadedGraph {
  public:
    explicit TestGraph(const std::string& text, Router* predecessor = nullptr)
        : TestGraph(driver::read_graph(text, "test", {}), predecessor) {}

    template <class T>
    T& get(const char* name) const {
        return dynamic_cast<T&>(*find(name));
    }

  private:
    TestGraph(const driver::Graph& graph, Router* predecessor)
        : LoadedGraph(graph, "", predecessor) {
        EXPECT_TRUE(initialize(graph, ErrorHandler::default_handler()));
    }
};
