#include "trainer/tasks/merge_windows.h"

#include <algorithm>
#include <functional>
#include <limits>
#include <optional>
#include <utility>

#include "trainer/tasks/merged_shapes.h"

namespace yolamp::tasks {
namespace {

// A box is cut by a tile's edge if it comes this near: some pixels of the network's input, and a share of its side.
constexpr float kEdgePixels = 2;
constexpr float kEdgeShare = 0.03F;
constexpr float kSameObjectIou = 0.5F;
// A sighting with less than this share of an object's confidence is a duplicate, and has no say in its box.
constexpr float kWeakShare = 0.3F;
constexpr float kCoveredShare = 0.8F;
constexpr float kAgreeIou = 0.8F;

// `Shapes` is one of the structs of merged_shapes.h.
template <class Shapes>
class WindowMerger {
 public:
  WindowMerger(std::span<const WindowDetections> windows, bool agnostic)
      : windows_(windows), agnostic_(agnostic), neighbours_(windows.size()), assigned_(windows.size()) {
    find_neighbours();
    for (int window = 0; window <= whole(); ++window) {
      for (const Detection& detection : windows[window].detections) consider(detection, window);
    }
    std::ranges::stable_sort(sightings_, std::greater(), [](const Sighting& one) { return one.detection.confidence; });
    for (Sighting& sighting : sightings_) assign(sighting);
  }

  // An object's first sighting is its most confident, and the objects are in that order too.
  std::vector<Detection> detections() const {
    std::vector<Detection> large;
    for (const Object& object : objects_) {
      if (has_window(object, whole())) large.push_back(detection_of(object));
    }
    std::vector<Detection> detections;
    for (const Object& object : objects_) {
      if (object.empty()) continue;
      const Detection detection = detection_of(object);
      const auto is_part_of = [&](const Detection& other) {
        return are_alike(other, detection) && covers(Shapes::of(other), Shapes::of(detection)) &&
               other.confidence >= kWeakShare * detection.confidence;
      };
      if (std::ranges::all_of(object, &Sighting::is_cut) && std::ranges::any_of(large, is_part_of)) continue;
      detections.push_back(detection);
    }
    return detections;
  }

 private:
  using Shape = Shapes::Shape;

  // One window's detection of an object.
  struct Sighting {
    Detection detection;  // its box is the one around `shape`
    Shape shape;          // clipped to the window
    int window = 0;
    Shape reach;  // the shape, with each side that is cut moved just past the tile's edge, so that abutting pieces
                  // overlap
    Box reach_bounds;
    bool is_cut = false;
    int object = -1;
  };
  using Object = std::vector<Sighting*>;  // at most one from each window; empty once it is joined to another

  static bool covers(const Shape& outer, const Shape& inner) {
    return Shapes::shared(outer, inner) >= kCoveredShare * inner.area();
  }
  static float overlap(const Shape& a, const Shape& b) {
    const auto shared = Shapes::shared(a, b);
    return shared > 0 ? shared / (a.area() + b.area() - shared) : 0;
  }

  int whole() const { return static_cast<int>(windows_.size()) - 1; }
  const Box& region(int window) const { return windows_[window].placement.region; }
  float margin(int window) const { return kEdgePixels / windows_[window].placement.scale_x; }
  Box grown(int window) const {
    const Box& box = region(window);
    const float by = margin(window);
    return {box.x1 - by, box.y1 - by, box.x2 + by, box.y2 + by};
  }
  bool are_alike(const Detection& a, const Detection& b) const { return agnostic_ || a.class_id == b.class_id; }
  static bool has_window(const Object& object, int window) {
    return std::ranges::count(object, window, &Sighting::window) > 0;
  }

  // The tiles come row by row, so the search ends at the first one that lies wholly below.
  void find_neighbours() {
    const auto link = [&](int a, int b) {
      neighbours_[a].push_back(b);
      neighbours_[b].push_back(a);
    };
    for (int a = 0; a < whole(); ++a) {
      const Box near = grown(a);
      for (int b = a + 1; b < whole() && grown(b).y1 < near.y2; ++b) {
        if (intersection(near, grown(b)) > 0) link(a, b);
      }
      link(a, whole());
    }
  }

  // A box is cut by the window's edges if it reaches beyond this. The edges of the image itself cut nothing.
  Box limit_for(int window, const Box& box) const {
    constexpr float kFar = std::numeric_limits<float>::infinity();
    const Box& edge = region(window);
    const Box& image = region(whole());
    const float near_x = margin(window) + kEdgeShare * box.width();
    const float near_y = margin(window) + kEdgeShare * box.height();
    return {edge.x1 > image.x1 ? edge.x1 + near_x : -kFar, edge.y1 > image.y1 ? edge.y1 + near_y : -kFar,
            edge.x2 < image.x2 ? edge.x2 - near_x : kFar, edge.y2 < image.y2 ? edge.y2 - near_y : kFar};
  }

  bool cuts(int window, const Box& box) const {
    const Box limit = limit_for(window, box);
    return box.x1 < limit.x1 || box.y1 < limit.y1 || box.x2 > limit.x2 || box.y2 > limit.y2;
  }

  // A piece, or the coarse view of the whole image, counts only where no tile had a full view of the same place.
  void consider(Detection detection, int window) {
    const Shape shape = Shapes::of(detection).clipped_to(region(window));
    if (shape.area() <= 0) return;
    const Box box = detection.box = Shapes::bounds(shape);
    const bool is_cut = cuts(window, box);
    const auto has_full_view = [&](int other) { return other != whole() && !cuts(other, box); };
    if ((is_cut || window == whole()) && std::ranges::any_of(neighbours_[window], has_full_view)) return;
    const Shape reach = Shapes::stretched(shape, limit_for(window, box), grown(window));
    sightings_.push_back({std::move(detection), shape, window, reach, Shapes::bounds(reach), is_cut});
  }

  // If either is a piece, they can be compared only in the part of the image that both windows show.
  float likeness(const Sighting& a, const Sighting& b) const {
    if (!are_alike(a.detection, b.detection) || intersection(a.reach_bounds, b.reach_bounds) == 0) return 0;
    if (!a.is_cut && !b.is_cut) return overlap(a.reach, b.reach);
    const Box shared = grown(a.window).clipped_to(grown(b.window));
    return overlap(a.reach.clipped_to(shared), b.reach.clipped_to(shared));
  }

  // The more confident sightings that may be of the same object, the likeliest first.
  std::vector<std::pair<float, const Sighting*>> matches_of(const Sighting& sighting) const {
    std::vector<std::pair<float, const Sighting*>> matches;
    for (const int window : neighbours_[sighting.window]) {
      for (const Sighting* other : assigned_[window]) {
        if (const float score = likeness(sighting, *other); score > kSameObjectIou) matches.emplace_back(score, other);
      }
    }
    std::ranges::stable_sort(matches, std::greater(), [](const auto& match) { return match.first; });
    return matches;
  }

  // A piece from the middle of a long object joins the objects that its two ends have begun.
  void assign(Sighting& sighting) {
    const auto matches = matches_of(sighting);
    sighting.object = static_cast<int>(objects_.size());
    objects_.push_back({&sighting});
    for (const auto& [score, match] : matches) {
      const Object& other = objects_[match->object];
      const auto shares_window = [&](const Sighting* one) { return has_window(other, one->window); };
      if (std::ranges::any_of(objects_[sighting.object], shares_window)) continue;
      if (sighting.detection.confidence < kWeakShare * other.front()->detection.confidence) {
        if (objects_[sighting.object].size() > 1) continue;
        objects_.pop_back();
        return;
      }
      join(std::min(match->object, sighting.object), std::max(match->object, sighting.object));
    }
    assigned_[sighting.window].push_back(&sighting);
  }

  void join(int earlier, int later) {
    for (Sighting* sighting : std::exchange(objects_[later], {})) {
      sighting->object = earlier;
      objects_[earlier].push_back(sighting);
    }
  }

  // The box is the best full view, grown to hold any piece that reaches beyond it. The whole image's view is coarse, so
  // it gives way to the pieces if they add up to much the same.
  Detection detection_of(const Object& object) const {
    const Sighting* best = std::ranges::max(
        object, {}, [](const Sighting* one) { return std::pair(!one->is_cut, one->detection.confidence); });
    Shape grown_view = best->shape;
    std::optional<Shape> pieces;
    Object largest_first = object;
    std::ranges::stable_sort(largest_first, std::greater(), [](const Sighting* one) { return one->shape.area(); });
    std::vector<Box> seen;
    for (const Sighting* piece : largest_first) {
      if (!piece->is_cut) continue;
      pieces = pieces ? Shapes::extended(*pieces, piece->shape, seen) : piece->shape;
      if (!covers(best->shape, piece->shape)) grown_view = Shapes::extended(grown_view, piece->shape, seen);
      seen.push_back(grown(piece->window));
    }
    const bool by_pieces =
        pieces && (best->is_cut || (best->window == whole() && overlap(*pieces, grown_view) > kAgreeIou));
    Detection detection = best->detection;
    detection.class_id = object.front()->detection.class_id;
    detection.confidence = object.front()->detection.confidence;
    const Shape& shape = by_pieces ? *pieces : grown_view;
    if (shape != best->shape) Shapes::assign(shape, region(whole()), detection);
    return detection;
  }

  std::span<const WindowDetections> windows_;
  bool agnostic_;
  std::vector<std::vector<int>> neighbours_;            // the windows that touch each window
  std::vector<Sighting> sightings_;                     // most confident first
  std::vector<std::vector<const Sighting*>> assigned_;  // by window, the sightings that belong to an object
  std::vector<Object> objects_;
};

template <class Shapes>
std::vector<Detection> merged_as(std::span<const WindowDetections> windows, const NmsOptions& options) {
  std::vector<Detection> detections = WindowMerger<Shapes>(windows, options.agnostic).detections();
  std::erase_if(detections, [&](const Detection& detection) { return detection.confidence <= options.confidence; });
  if (std::ssize(detections) > options.max_detections) detections.resize(options.max_detections);
  return detections;
}

}  // namespace

NmsOptions window_options(NmsOptions merged) {
  merged.confidence *= kWeakShare;
  return merged;
}

std::vector<Detection> merge_windows(std::span<const WindowDetections> windows, const NmsOptions& options) {
  return merged_as<UprightShapes>(windows, options);
}

std::vector<Detection> merge_oriented_windows(std::span<const WindowDetections> windows, const NmsOptions& options) {
  return merged_as<OrientedShapes>(windows, options);
}

}  // namespace yolamp::tasks
