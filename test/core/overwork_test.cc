#include "core/shaping/overwork.hh"

#include "test/core/support.hh"

#include <gtest/gtest.h>

namespace surelink::test {
namespace {

// The share of 10,000 slots of a millisecond that is filled.
double filled(Duration sealing, Duration opening) {
    Overwork overwork;
    int count = 0;
    for (int slot = 0; slot < 10'000; ++slot) {
        overwork.note_opening(slot == 5000 ? 300ms : opening); // with one stall
        if (!overwork.must_skip(kStart + slot * 1ms)) {
            overwork.note_sealing(sealing);
            ++count;
        }
    }
    return count / 10'000.0;
}

TEST(Overwork, SkipsNothingThatTheMachineCanDo) {
    EXPECT_EQ(filled(300us, 300us), 1);
    EXPECT_EQ(filled(20us, 900us), 1);
}

TEST(Overwork, LeavesAThirdOfTheTimeToTheLan) {
    EXPECT_NEAR(filled(800us, 200us) * 0.8 + 0.2, 0.68, 0.01);
}

TEST(Overwork, APeerCannotStopTheSealing) {
    EXPECT_NEAR(filled(500us, 700us) * 0.5, 0.25, 0.01);
}

} // namespace
} // namespace surelink::test
