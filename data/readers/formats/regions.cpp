#include "data/readers/formats/regions.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <map>

#include "data/mask_outline.h"
#include "data/readers/formats/masks.h"
#include "data/readers/problems.h"

namespace yolamp::data {
namespace {

// An object is either one mask or polygons. A mask that is joined with polygons therefore loses its holes.
void absorb_masks(Geometry& whole, Geometry& part) {
  if (!whole.mask.runs.empty() && !part.mask.runs.empty()) {
    whole.mask = union_of(whole.mask, part.mask);
  } else if (whole.mask.runs.empty()) {
    whole.mask = std::move(part.mask);
  }
  if (whole.polygons.empty()) return;
  for (std::vector<Point>& outline : outlines_of(std::exchange(whole.mask, {}))) {
    if (signed_area(outline) > 0) whole.polygons.push_back(std::move(outline));
  }
}

void absorb_part(Region& object, Region& part, TaskKind task) {
  Outline& whole = object.outline;
  const Box& box = part.outline.box;
  whole.box = {std::min(whole.box.x1, box.x1), std::min(whole.box.y1, box.y1), std::max(whole.box.x2, box.x2),
               std::max(whole.box.y2, box.y2)};
  whole.may_overshoot = whole.may_overshoot || part.outline.may_overshoot;
  whole.turnable = whole.turnable || part.outline.turnable;
  if (part.kind == Region::Kind::box) object.kind = part.kind;
  Geometry& geometry = whole.geometry;
  Geometry& other = part.outline.geometry;
  // Of a rotated box and a polygon, a task takes the one that it needs.
  if ((task == TaskKind::obb || task == TaskKind::segment) && geometry.rotated != other.rotated) {
    if (other.rotated == (task == TaskKind::obb)) geometry = std::move(other);
    return;
  }
  geometry.rotated = false;
  std::ranges::move(other.polygons, std::back_inserter(geometry.polygons));
  absorb_masks(geometry, other);
}

bool is_skeleton(const Region& region) { return region.has_box() && !region.outline.geometry.keypoints.empty(); }

// The box around points that lie nearly in a level or upright line would have too little area to be trained on.
Box widened(const Box& box) {
  const float least = std::max(box.width(), box.height()) / 10;
  const float x = std::max(least - box.width(), 0.F) / 2;
  const float y = std::max(least - box.height(), 0.F) / 2;
  return {box.x1 - x, box.y1 - y, box.x2 + x, box.y2 + y};
}

// A skeleton that is grouped with a drawn box takes that box in place of the one around its points.
void give_boxes_to_skeletons(std::vector<Region>& regions) {
  std::map<std::string, std::vector<Region*>> groups;
  for (Region& region : regions) {
    if (is_skeleton(region)) region.outline.box = widened(region.outline.box);
    if (region.has_box() && !region.group.empty()) groups[region.group].push_back(&region);
  }
  for (auto& [group, members] : groups) {
    if (members.size() != 2 || is_skeleton(*members[0]) == is_skeleton(*members[1])) continue;
    if (is_skeleton(*members[0])) std::swap(members[0], members[1]);
    Geometry& from = members[1]->outline.geometry;
    Geometry& to = members[0]->outline.geometry;
    to.keypoints = std::exchange(from.keypoints, {});
    to.keypoint_names = std::move(from.keypoint_names);
    members[0]->label = members[1]->label;
    members[1]->kind = Region::Kind::points;
  }
  std::erase_if(regions, [](const Region& region) {
    return region.kind == Region::Kind::points && region.outline.geometry.keypoints.empty();
  });
}

Box bounds_of_keypoints(const Region& points) {
  std::vector<Point> places;
  places.reserve(points.outline.geometry.keypoints.size());
  for (const Keypoint& keypoint : points.outline.geometry.keypoints) places.push_back(keypoint.at);
  return bounds_of(places);
}

class GroupMerger {
 public:
  explicit GroupMerger(TaskKind task) : task_(task) {}

  void add_shape(Region region) {
    if (region.has_box() && !region.group.empty()) {
      first_of_group_.try_emplace(region.group, merged_.size());
      const auto [first, is_first] = first_of_label_.try_emplace({region.group, region.label}, merged_.size());
      // Two boxes in one group are two objects that belong together, such as a pair of shoes.
      if (!is_first && (region.kind == Region::Kind::polygon || merged_[first->second].kind == Region::Kind::polygon)) {
        absorb_part(merged_[first->second], region, task_);
        return;
      }
    }
    if (task_ == TaskKind::pose && region.has_box() && !is_skeleton(region)) drawn_.push_back(merged_.size());
    merged_.push_back(std::move(region));
  }

  void add_points(Region points) {
    const std::vector<size_t> owners = owners_of(points);
    if (owners.size() == 1) {
      absorb_points(owners.front(), points);
      return;
    }
    if (owners.size() > 1) {
      points.fault =
          fmt::format("the point '{}' lies in {} objects, but is in a group with none. Group it with its own.",
                      printable(points.label), owners.size());
    } else if (task_ == TaskKind::pose && points.outline.geometry.keypoints.size() > 1) {
      points.kind = Region::Kind::box;
      points.outline.box = widened(bounds_of_keypoints(points));
    }
    merged_.push_back(std::move(points));
  }

  std::vector<Region> finish() {
    // The points of one list have no names of their own, and so are known by their position.
    for (const auto& [object, shapes] : shapes_of_object_) {
      Geometry& geometry = merged_[object].outline.geometry;
      if (task_ == TaskKind::pose && shapes == 1 && geometry.keypoints.size() > 1) geometry.keypoint_names.clear();
    }
    return std::move(merged_);
  }

 private:
  std::vector<size_t> owners_of(const Region& points) const {
    if (const auto owner = first_of_group_.find(points.group); owner != first_of_group_.end()) return {owner->second};
    const Box bounds = bounds_of_keypoints(points);
    std::vector<size_t> owners;
    for (const size_t object : drawn_) {
      const Box& box = merged_[object].outline.box;
      if (box.x1 <= bounds.x1 && box.y1 <= bounds.y1 && bounds.x2 <= box.x2 && bounds.y2 <= box.y2)
        owners.push_back(object);
    }
    return owners;
  }

  void absorb_points(size_t object, const Region& points) {
    Geometry& geometry = merged_[object].outline.geometry;
    shapes_of_object_.try_emplace(object, geometry.keypoints.empty() ? 0 : 1).first->second += 1;
    int& number = points_of_label_[{object, points.label}];
    for (const Keypoint& keypoint : points.outline.geometry.keypoints) {
      geometry.keypoints.push_back(keypoint);
      geometry.keypoint_names.push_back(++number == 1 ? points.label : points.label + " " + std::to_string(number));
    }
  }

  TaskKind task_;
  std::vector<Region> merged_;
  std::vector<size_t> drawn_;  // the objects that may own a point that is in no group
  std::map<std::string, size_t> first_of_group_;
  std::map<std::pair<std::string, std::string>, size_t> first_of_label_;
  std::map<std::pair<size_t, std::string>, int> points_of_label_;
  std::map<size_t, int> shapes_of_object_;  // that gave it keypoints
};

}  // namespace

std::vector<Region> merge_groups(std::vector<Region> regions, TaskKind task) {
  if (task == TaskKind::pose) give_boxes_to_skeletons(regions);
  GroupMerger merger(task);
  std::vector<Region> points;
  for (Region& region : regions) {
    if (region.kind == Region::Kind::points) {
      points.push_back(std::move(region));
    } else {
      merger.add_shape(std::move(region));
    }
  }
  for (Region& region : points) merger.add_points(std::move(region));
  return merger.finish();
}

}  // namespace yolamp::data
