// The embedded driver's language, and its control socket.
#include "driver/loaded_graph.hh"
#include "driver/read_graph.hh"
#include "driver/registry.hh"
#include "driver/reporting.hh"
#include "driver/stock/control_protocol.hh"
#include "test/fuzz/fuzz.hh"

namespace surelink::fuzz {
namespace {

std::string text_of(const Bytes& bytes) {
    return {bytes.begin(), bytes.end()};
}

// The others would open whatever files the fuzzer names.
bool keeps_to_itself(const driver::Graph::Node& node) {
    const auto is = [&](const char* name) {
        return node.factory == driver::find_element_class(name);
    };
    return !(is("ControlSocket") || is("FromDump") || is("ToDump") || is("Script") ||
             is("DriverManager"));
}

const Target language("language", [](Input input) {
    const std::string text = text_of(input.rest());
    if (text.find("library") != text.npos && text.find_first_of("/\\$") != text.npos)
        return;
    driver::Graph graph;
    try {
        graph = driver::read_graph(text, "config", {{"N", "3"}});
    } catch (const std::runtime_error& error) {
        return REQUIRE(*error.what());
    }
    driver::CollectedErrors errors;
    if (std::all_of(graph.nodes.begin(), graph.nodes.end(), keeps_to_itself))
        REQUIRE(driver::LoadedGraph(graph, "", nullptr).initialize(graph, &errors) ||
                !errors.lines().empty());
});

const Target control("control", [](Input input) {
    static const driver::Graph graph = driver::read_graph(
        "i :: InfiniteSource -> c :: Counter -> s :: Switch -> q :: Queue -> u :: Unqueue -> Idle",
        "config", {});
    driver::LoadedGraph router(graph, "", nullptr);
    REQUIRE(router.initialize(graph, ErrorHandler::default_handler()));
    driver::ControlProtocol client;
    const uint8_t choices = input.number();
    for (size_t idle = 0; !client.finished(); ++idle) {
        REQUIRE(idle < 100'000);
        if (client.wants_input()) {
            input ? client.receive(text_of(input.take(1 + (choices >> 1) * 8)))
                  : client.end_input();
            idle = 0;
        }
        client.serve(router, choices & 1);
        client.mark_sent(client.output().size());
    }
});

} // namespace
} // namespace surelink::fuzz
