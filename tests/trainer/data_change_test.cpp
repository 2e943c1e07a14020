#include "trainer/run/data_change.h"

#include <gtest/gtest.h>

namespace yolamp::testing {
namespace {

TEST(DataFingerprint, CoversTheGeometryThatATaskReads) {
  using Change = void (*)(data::Geometry&);
  for (const Change change :
       std::initializer_list<Change>{[](data::Geometry& geometry) { geometry.keypoints[0].at.x += 1; },
                                     [](data::Geometry& geometry) { geometry.keypoints[0].visibility = 1; },
                                     [](data::Geometry& geometry) {
                                       geometry.mask.runs = {1, 2};
                                     },
                                     [](data::Geometry& geometry) { geometry.area = 5; }}) {
    for (const TaskKind task : {TaskKind::detect, TaskKind::pose}) {
      data::Dataset dataset{.names = {"cat"}, .task = task};
      dataset.train.push_back(
          {.path = "a.png", .annotations = {{{1, 1, 9, 9}}}, .geometry = {{.keypoints = {{{2, 2}}}}}});
      const uint64_t before = run::fingerprint(dataset);
      change(dataset.train[0].geometry[0]);
      EXPECT_EQ(run::fingerprint(dataset) == before, task == TaskKind::detect);
    }
  }
}

}  // namespace
}  // namespace yolamp::testing
