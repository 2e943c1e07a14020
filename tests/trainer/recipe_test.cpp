#include "trainer/recipe.h"

#include "tests/support/support.h"

namespace yolamp::testing {
namespace {

TEST(Recipe, TheAutomaticOptimizerGoesByTheNumberOfUpdates) {
  Dataset dataset{.names = {"a", "b", "c"}, .train = Split(6400)};
  Hyperparameters hyp = default_hyperparameters(HeadKind::anchor_free);
  EXPECT_EQ(choose_optimizer(dataset, 16, 100, hyp), OptimizerKind::adamw);
  EXPECT_DOUBLE_EQ(hyp.lr0, 0.001429);
  EXPECT_EQ(choose_optimizer(dataset, 16, 101, hyp), OptimizerKind::sgd);
  EXPECT_DOUBLE_EQ(hyp.lr0, 0.01);
  EXPECT_EQ(choose_optimizer(dataset, 128, 101, hyp), OptimizerKind::adamw);
}

TEST(Recipe, MosaicClosesForTheLastEpochsOfARunThatIsLongEnough) {
  const Hyperparameters hyp = default_hyperparameters(HeadKind::anchor_free);
  EXPECT_FALSE(mosaic_is_closed(hyp, 19, 30));
  EXPECT_TRUE(mosaic_is_closed(hyp, 20, 30));
  EXPECT_FALSE(mosaic_is_closed(hyp, 4, 5));
  EXPECT_FALSE(mosaic_is_closed(default_hyperparameters(), 29, 30));
}

TEST(Recipe, ATwinHeadsWeightShiftsToItsSecondBranch) {
  EXPECT_FLOAT_EQ(one_to_many_share(0, 11), 0.8F);
  EXPECT_FLOAT_EQ(one_to_many_share(5, 11), 0.45F);
  EXPECT_FLOAT_EQ(one_to_many_share(10, 11), 0.1F);
}

}  // namespace
}  // namespace yolamp::testing
