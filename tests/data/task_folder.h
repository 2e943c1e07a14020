#pragma once

#include <fmt/ranges.h>

#include "tests/data/data_folder.h"

namespace yolamp::testing {

// A data set of the images a, b and c, of 64 by 32, which is read for one task.
class TaskFolder : public DataFolder {
 protected:
  void SetUp() override {
    for (const char* name : {"images/a.png", "images/b.png", "images/c.png"}) picture(name);
  }

  void check_for(TaskKind task, const std::string& data = ".") { check(data, {.task = {task}, .needs_val = false}); }

  // What a new model is built from.
  Dataset described_for(TaskKind task, const std::string& data = ".") const {
    return load_dataset({.data = folder / data, .train = false, .val = false, .task = {task}});
  }

  const Geometry& shape_of(size_t object) const { return image_named("a").geometry.at(object); }

  // "16 8, 48 8, 48 24 | ...", to a tenth of a pixel.
  std::string polygons_of(size_t object) const {
    std::vector<std::string> polygons;
    for (const std::vector<Point>& polygon : shape_of(object).polygons) {
      std::vector<std::string> points(polygon.size());
      std::ranges::transform(polygon, points.begin(), text_of);
      polygons.push_back(fmt::to_string(fmt::join(points, ", ")));
    }
    return fmt::to_string(fmt::join(polygons, " | "));
  }

  // "16 8 2, none, ...", with each one's visibility last.
  std::string keypoints_of(size_t object) const {
    std::vector<std::string> points;
    for (const auto& [at, visibility] : shape_of(object).keypoints)
      points.push_back(visibility == 0 ? "none" : fmt::format("{} {}", text_of(at), visibility));
    return fmt::to_string(fmt::join(points, ", "));
  }

 private:
  static std::string text_of(Point point) {
    return fmt::format("{} {}", std::round(point.x * 10) / 10 + 0.F, std::round(point.y * 10) / 10 + 0.F);
  }
};

}  // namespace yolamp::testing
