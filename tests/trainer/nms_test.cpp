#include "trainer/tasks/nms.h"

#include <algorithm>
#include <limits>

#include "common/random.h"
#include "kernels/device.h"
#include "models/graph/architecture.h"
#include "tests/support/support.h"
#include "trainer/inference/top_k.h"
#include "trainer/tasks/policy.h"

namespace yolamp::testing {
namespace {

std::vector<float> confidences(const std::vector<Detection>& detections) {
  std::vector<float> values(detections.size());
  std::ranges::transform(detections, values.begin(), &Detection::confidence);
  return values;
}

// Takes one image's decoded rows through top-k and NMS, as the predictor does.
std::vector<Detection> detect_in(std::vector<float> rows, int classes, const tasks::NmsOptions& options) {
  const std::unique_ptr<Backend> backend = kernels::open_cpu_backend(1);
  const int width = kernels::kFirstClass + classes;
  const Tensor predictions =
      Tensor::packed(rows.data(), DType::f32, {1, 1, static_cast<int>(rows.size()) / width, width});
  std::vector<Detection> detections;
  inference::TopK(*backend, options).fetch(predictions, [&](inference::TopK::Lists lists) {
    for (const kernels::BoxCandidate& kept : tasks::non_max_suppression(std::move(lists.at(0)), classes, options))
      detections.push_back({tasks::box_of(kept), kept.class_id, kept.score});
  });
  return detections;
}

// The definition, step by step: list, sort, cut, strike out, cut.
std::vector<Detection> by_definition(const std::vector<float>& rows, int classes, const tasks::NmsOptions& options) {
  std::vector<Detection> all;
  for (size_t at = 0; at < rows.size(); at += 5 + classes) {
    for (int id = 0; id < classes; ++id) {
      const float score = rows[at + 4] * rows[at + 5 + id];
      if (score > options.confidence)
        all.push_back({Box::from_centre(rows[at], rows[at + 1], rows[at + 2], rows[at + 3]), id, score});
    }
  }
  std::ranges::stable_sort(all, std::greater(), &Detection::confidence);
  all.resize(std::min<size_t>(all.size(), 30'000));
  std::vector<Detection> kept;
  while (!all.empty() && std::ssize(kept) < options.max_detections) {
    const Detection best = kept.emplace_back(all.front());
    std::erase_if(all, [&](const Detection& other) {
      return other.class_id == best.class_id && iou(other.box, best.box) > options.iou;
    });
  }
  return kept;
}

TEST(Nms, SuppressesWithinAClassAndOnlyByBoxesThatAreKept) {
  // Neighbours in the chain have IoU 2/3, and its ends 3/7.
  const std::vector<float> rows{14, 5, 10, 10, 0.5,  1, 0,  //
                                10, 5, 10, 10, 1,    1, 0,  //
                                12, 5, 10, 10, 0.75, 1, 0.5};
  const std::vector<Detection> detections = detect_in(rows, 2, {});
  ASSERT_EQ(confidences(detections), (std::vector<float>{1, 0.5, 0.375}));
  EXPECT_EQ(detections[0].box, (Box{5, 0, 15, 10}));
  EXPECT_EQ(detections[2].class_id, 1);
  EXPECT_EQ(confidences(detect_in(rows, 2, {.multi_label = false})), (std::vector<float>{1, 0.5}));
  EXPECT_EQ(confidences(detect_in(rows, 2, {.max_detections = 1})), std::vector<float>{1});
}

TEST(Nms, BothThresholdsAreStrict) {
  const std::vector<float> rows{2, 2, 4, 4, 1, 1, /* IoU 0.5 */ 2, 1, 4, 2, 1, 0.5, /* apart */ 9, 9, 2, 2, 0.5, 0.5};
  EXPECT_EQ(confidences(detect_in(rows, 1, {.confidence = 0.25, .iou = 0.5})), (std::vector<float>{1, 0.5}));
  EXPECT_TRUE(tasks::non_max_suppression({}, 1, {}).empty());
}

TEST(Nms, DropsRowsThatAreNotFinite) {
  for (const float bad : {std::numeric_limits<float>::quiet_NaN(), std::numeric_limits<float>::infinity()}) {
    for (int column = 0; column < 7; ++column) {
      std::vector<float> rows{5, 5, 4, 4, 1, 1, 1, 5, 5, 4, 4, 0.5, 1, 0};
      rows[column] = bad;
      EXPECT_EQ(confidences(detect_in(rows, 2, {})), std::vector<float>{0.5}) << column;
    }
  }
}

TEST(Nms, FiltersClassesAfterChoosingTheBestAndSuppressesAcrossThemOnRequest) {
  // Two boxes in one place; the first is mostly class 0, and the second class 1.
  const std::vector<float> rows{10, 10, 8, 8, 1, 0.75F, 0.625F, 10, 10, 8, 8, 1, 0.125F, 0.5F};
  const auto scores = [&](const std::string& model, bool agnostic, const std::vector<bool>& wanted) {
    tasks::NmsOptions options = tasks::detection_nms(models::build_graph(models::find_architecture(model)));
    options.agnostic = agnostic;
    options.wanted = wanted;
    std::vector<float> found;
    for (const Detection& detection : detect_in(rows, 2, options)) found.push_back(detection.confidence);
    return found;
  };
  EXPECT_EQ(scores("yolov8n", false, {}), (std::vector{0.75F, 0.5F}));
  EXPECT_EQ(scores("yolov8n", true, {}), std::vector{0.75F});
  EXPECT_EQ(scores("yolov5n", true, {false, true}), std::vector{0.5F});
  EXPECT_EQ(scores("yolo26n", false, {}), (std::vector{0.75F, 0.625F, 0.5F}));
  EXPECT_EQ(scores("yolo26n", true, {}), (std::vector{0.75F, 0.5F}));
}

TEST(Nms, LooksAtTheBest30000Only) {
  const auto found_behind = [](int copies) {
    std::vector<float> rows{50, 50, 4, 4, 0.5, 1};
    for (int i = 0; i < copies; ++i) rows.insert(rows.end(), {5, 5, 4, 4, 1, 1});
    return detect_in(rows, 1, {}).size() == 2;
  };
  EXPECT_TRUE(found_behind(29'999));
  EXPECT_FALSE(found_behind(30'000));
}

TEST(Nms, FollowsTheDefinitionOnManyCandidatesWithTies) {
  constexpr int kClasses = 20;
  Random random{1};
  std::vector<float> rows;
  for (int row = 0; row < 10'000; ++row) {
    for (int i = 0; i < 4; ++i) rows.push_back(static_cast<float>(random.uniform(40, 80)));
    for (int i = 0; i <= kClasses; ++i) rows.push_back(static_cast<float>(random.below(17)) / 16);
  }
  const tasks::NmsOptions options{.iou = 0.5F, .max_detections = 1000};
  const std::vector<Detection> expected = by_definition(rows, kClasses, options);
  const std::vector<Detection> actual = detect_in(rows, kClasses, options);
  ASSERT_GT(expected.size(), 100U);
  ASSERT_EQ(confidences(actual), confidences(expected));
  for (size_t i = 0; i < actual.size(); ++i) {
    EXPECT_TRUE(actual[i].box == expected[i].box && actual[i].class_id == expected[i].class_id) << i;
  }
}

}  // namespace
}  // namespace yolamp::testing
