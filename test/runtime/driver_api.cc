// The parts of Click's API in the embedded driver that no stock element shows in full.
#include <click/config.h>

#include <click/args.hh>
#include <click/notifier.hh>
#include <click/routervisitor.hh>

#include "test/runtime/graph.hh"

namespace {

using Lines = std::vector<std::string>;

// Junction([FLOW_CODE]) has any ports, and whichever notifier a test gives it.
struct Junction : Element {
    ~Junction() override {
        if (router() && router()->attachment("farewells"))
            static_cast<Lines*>(router()->attachment("farewells"))->emplace_back(name().c_str());
    }
    const char* class_name() const override { return "Junction"; }
    const char* port_count() const override { return "-/-"; }
    const char* flow_code() const override { return flow.empty() ? COMPLETE_FLOW : flow.c_str(); }
    int configure(Vector<String>& conf, ErrorHandler* errh) override {
        return Args(conf, this, errh).read_p("FLOW_CODE", flow).complete();
    }
    void* port_cast(bool is_output, int port, const char* name) override {
        const bool offered = is_output && port == 0 && String(name) == Notifier::EMPTY_NOTIFIER;
        return offered ? notifier : nullptr;
    }

    String flow;
    Notifier* notifier = nullptr;
};
EXPORT_ELEMENT(Junction)

// Notes each port as "distance from>to", and does not go through the element `wall`.
struct Trail : RouterVisitor {
    bool visit(Element* element, bool, int port, Element* from, int from_port,
               int distance) override {
        lines.emplace_back((String(distance) + " " + from->name() + String(from_port) + ">" +
                            element->name() + String(port))
                               .c_str());
        return element->name() != "wall";
    }
    Lines lines;
};

Lines walk(const std::string& text, bool downstream, int port) {
    const TestGraph graph(text);
    Trail trail;
    EXPECT_EQ(graph.visit(graph.find("start"), downstream, port, &trail), 0);
    return trail.lines;
}

TEST(Visitor, GoesBreadthFirstAndReachesEachPortOnce) {
    const std::string graph = "start, a, b, c, wall, d :: Junction;"
                              "start[0] -> a -> b -> c; start[1] -> c -> a; c[1] -> wall -> d";
    EXPECT_EQ(walk(graph, true, -1),
              (Lines{"1 start0>a0", "1 start1>c0", "2 a0>b0", "2 c1>wall0"}));
    EXPECT_EQ(walk(graph, true, 0), (Lines{"1 start0>a0", "2 a0>b0", "3 b0>c0", "4 c1>wall0"}));
    EXPECT_EQ(walk(graph, true, 2), Lines{});
}

TEST(Visitor, FindsEveryElementThatPushesToAPort) {
    EXPECT_EQ(walk("start, a, b, c :: Junction; b -> start; c -> a -> start", false, 0),
              (Lines{"1 start0>a0", "1 start0>b0", "2 a0>c0"}));
}

TEST(Visitor, FollowsFlowCodes) {
    const auto beyond = [](const std::string& code) {
        const Lines lines = walk("start, a, b :: Junction; j :: Junction(\"" + code +
                                     "\"); Idle -> j -> a; start -> [1]j[1] -> b",
                                 true, 0);
        return Lines(lines.begin() + 1, lines.end());
    };
    EXPECT_EQ(beyond("x/x"), (Lines{"2 j0>a0", "2 j1>b0"}));
    EXPECT_EQ(beyond("x/y"), Lines{});
    EXPECT_EQ(beyond("xy/yx"), Lines{"2 j0>a0"});
    EXPECT_EQ(beyond("#/#"), Lines{"2 j1>b0"});
    EXPECT_EQ(beyond("#/[^#]"), Lines{"2 j0>a0"});
}

TEST(Visitor, RefusesAnElementOfAnotherRouter) {
    const TestGraph one("a :: Junction"), other("a :: Junction");
    Trail trail;
    EXPECT_EQ(one.visit_upstream(other.find("a"), 0, &trail), -1);
}

TEST(Attachment, BelongsToOneRouterAndCanBeReadByItsSuccessor) {
    int first = 0, second = 0;
    TestGraph old("Junction");
    EXPECT_EQ(old.force_attachment("name"), nullptr);
    old.force_attachment("name") = &first;
    EXPECT_EQ(old.set_attachment("name", &second), &first);

    const TestGraph next("Junction", &old);
    EXPECT_EQ(next.attachment("name"), nullptr);
    EXPECT_EQ(next.hotswap_router()->attachment("name"), &second);
}

TEST(Attachment, OutlastsTheElements) {
    Lines farewells;
    TestGraph("a, b :: Junction").set_attachment("farewells", &farewells);
    EXPECT_EQ(farewells, (Lines{"b", "a"}));
}

// A queue, an element with a notifier of its own, and a puller's task.
struct Chain {
    explicit Chain(Notifier& middle) {
        graph.get<Junction>("middle").notifier = &middle;
        while (static_cast<Notifier*>(queue->cast(Notifier::EMPTY_NOTIFIER))->active())
            queue->pull(0);
        signal = Notifier::upstream_empty_signal(graph.find("end"), 0, &task);
    }
    void fill() const { queue->push(0, Packet::make(1)); }

    TestGraph graph{"Idle -> queue :: Queue -> middle :: Junction -> end :: Junction"};
    Element* queue = graph.find("queue");
    Task task{graph.find("end")};
    NotifierSignal signal;
};

TEST(Notifier, SearchOpsSayWhatTheNotifiersBeyondDo) {
    // Whether a packet in the queue makes the signal active, and whether it schedules the task.
    const auto effect = [](Notifier::SearchOp op) {
        Notifier middle(op);
        const Chain chain(middle);
        middle.sleep();
        EXPECT_FALSE(chain.signal.active());
        chain.fill();
        return std::pair(chain.signal.active(), chain.task.scheduled());
    };
    EXPECT_EQ(effect(Notifier::SEARCH_STOP), std::pair(false, false));
    EXPECT_EQ(effect(Notifier::SEARCH_CONTINUE), std::pair(true, true));
    EXPECT_EQ(effect(Notifier::SEARCH_CONTINUE_WAKE), std::pair(false, true));
}

TEST(Notifier, ADependentOneWakesWithTheQueue) {
    Notifier middle(Notifier::SEARCH_CONTINUE_WAKE);
    const Chain chain(middle);
    Notifier::upstream_empty_signal(chain.graph.find("middle"), 0, &middle);
    middle.sleep();
    chain.fill();
    EXPECT_TRUE(chain.signal.active() && chain.task.scheduled());
}

TEST(Notifier, ABusyOneHidesAnEmptyQueue) {
    Notifier middle(NotifierSignal::busy_signal());
    EXPECT_TRUE(Chain(middle).signal.busy());
}

TEST(Notifier, AnActiveOneSchedulesOnlyWhenItWakes) {
    ActiveNotifier middle;
    Chain chain(middle);
    const auto schedules = [&](bool active, bool schedule) {
        chain.task.unschedule();
        middle.set_active(active, schedule);
        EXPECT_EQ(chain.signal.active(), active);
        return chain.task.scheduled();
    };
    EXPECT_FALSE(schedules(true, true)); // it starts active
    EXPECT_FALSE(schedules(false, true));
    EXPECT_TRUE(schedules(true, true));
    middle.sleep();
    EXPECT_FALSE(schedules(true, false));
    middle.sleep();
    middle.remove_listener(&chain.task);
    EXPECT_FALSE(schedules(true, true));
}

} // namespace
