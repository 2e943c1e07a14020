#include "trainer/run/planned_epochs.h"

#include <gtest/gtest.h>

namespace yolamp::run {
namespace {

int planned_after(const std::vector<double>& epoch_seconds, double limit, bool validated = true) {
  RunState state;
  for (const double seconds : epoch_seconds)
    state.history.push_back({.scores = {.images = validated ? 1 : 0}, .seconds = seconds});
  return planned_epochs({.epochs = 1, .seconds = limit}, state);
}

TEST(PlannedEpochs, FollowThePaceOfTheLatestEpochs) {
  EXPECT_EQ(planned_after({}, 100), 2);
  EXPECT_EQ(planned_after({10}, 100), 10);
  EXPECT_EQ(planned_after({50, 2, 2, 2, 2, 2}, 100), 26);
}

TEST(PlannedEpochs, EndWhenTheTimeIsUpOrThePlannedLastEpochIsDone) {
  EXPECT_EQ(planned_after({101}, 100), 1);
  EXPECT_EQ(planned_after({30, 30}, 100), 3);
  EXPECT_EQ(planned_after({30, 30, 10}, 100), 3);
}

TEST(PlannedEpochs, DoNotEndWithoutAValidation) { EXPECT_EQ(planned_after({101}, 100, false), 2); }

}  // namespace
}  // namespace yolamp::run
