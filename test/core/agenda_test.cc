#include "core/base/agenda.hh"
#include "core/base/fifo.hh"
#include "test/core/support.hh"

#include <deque>

namespace surelink::test {
namespace {

struct Meeting : Appointment {
    Time time = kNever;
    Time deadline() const override { return time; }
};

TEST(Agenda, FindsTheFirstThoughItHearsOnlyOfEarlierDeadlines) {
    std::mt19937 random(1);
    std::vector<Meeting> meetings(40);
    Agenda<Meeting> agenda;
    for (Meeting& meeting : meetings)
        agenda.add(meeting);
    EXPECT_EQ(agenda.first(), nullptr);
    for (int step = 0; step < 5000; ++step) {
        Meeting& moved = meetings[random() % meetings.size()];
        const Time time = random() % 8 ? kStart + int(random() % 30) * 1ms : kNever;
        if (time < std::exchange(moved.time, time))
            agenda.note(moved);
        Meeting& first = *std::min_element(meetings.begin(), meetings.end(),
                                           [](auto& a, auto& b) { return a.time < b.time; });
        ASSERT_EQ(agenda.first(), first.time == kNever ? nullptr : &first);
    }
}

TEST(Fifo, BehavesAsADeque) {
    std::mt19937 random(1);
    Fifo<int> fifo;
    std::deque<int> model;
    for (int step = 0; step < 5000; ++step) {
        if (const auto choice = random() % 8; model.empty() || choice < 4) {
            fifo.push_back(model.emplace_back(step));
        } else if (choice == 4) {
            fifo.pop_back();
            model.pop_back();
        } else {
            fifo.pop_front();
            model.pop_front();
        }
        ASSERT_TRUE(std::equal(fifo.begin(), fifo.end(), model.begin(), model.end()));
    }
}

} // namespace
} // namespace surelink::test
