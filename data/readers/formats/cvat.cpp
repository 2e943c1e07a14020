// CVAT's own XML, version 1.1: images with their shapes, or tracks of shapes through a video's frames.
#include <array>
#include <cmath>
#include <map>
#include <numeric>
#include <set>

#include "common/files.h"
#include "common/stop.h"
#include "common/text.h"
#include "data/readers/formats/formats.h"
#include "data/readers/formats/masks.h"
#include "data/readers/formats/tracks.h"
#include "data/readers/formats/xml_input.h"
#include "data/readers/paths.h"

namespace yolamp::data {
namespace {

// A few bytes can stand for this many frames or interpolated boxes.
constexpr int kMostFrames = 1'000'000;

constexpr WarningType kOpenTrack{"open_track", "tracks that end without leaving the picture",
                                 "this track ends here without an 'outside' shape, so later frames get no box. If it "
                                 "goes on, add its last keyframe."};

std::optional<double> number_at(const XmlNode& node, const char* attribute) {
  return xml_number(node.attribute(attribute).value());
}

bool is_set(const XmlNode& node, const char* attribute) { return node.attribute(attribute).as_bool(); }

// Reads "x,y;x,y". Empty if it is malformed.
std::vector<Point> cvat_points(const XmlNode& shape) {
  std::vector<Point> points;
  for (const std::string_view pair : split(shape.attribute("points").value(), ';')) {
    const std::vector<std::string_view> both = split(pair, ',');
    const std::optional<double> x = xml_number(both.front());
    const std::optional<double> y = xml_number(both.back());
    if (both.size() != 2 || !x || !y) return {};
    points.push_back({static_cast<float>(*x), static_cast<float>(*y)});
  }
  return points;
}

Keypoint cvat_keypoint(const XmlNode& node, Point at) {
  return {at, is_set(node, "outside") ? 0 : is_set(node, "occluded") ? 1 : 2};
}

// A skeleton has no box of its own, so it gets the one around its points.
std::optional<Outline> skeleton_outline(const XmlNode& skeleton) {
  Outline outline;
  std::vector<Point> labelled;
  for (const XmlNode& node : skeleton.children("points")) {
    const std::vector<Point> points = cvat_points(node);
    if (points.size() != 1) return std::nullopt;
    outline.geometry.keypoints.push_back(cvat_keypoint(node, points[0]));
    outline.geometry.keypoint_names.emplace_back(node.attribute("label").value());
    if (!is_set(node, "outside")) labelled.push_back(points[0]);
  }
  if (!labelled.empty()) outline.box = bounds_of(labelled);
  return outline;
}

std::optional<std::array<float, 4>> four_numbers(const XmlNode& shape, const std::array<const char*, 4>& names) {
  std::array<float, 4> numbers{};
  for (size_t i = 0; i < names.size(); ++i) {
    const std::optional<double> number = number_at(shape, names[i]);
    if (!number) return std::nullopt;
    numbers[i] = static_cast<float>(*number);
  }
  return numbers;
}

// Empty if a number is missing or malformed.
std::optional<Outline> cvat_outline(const XmlNode& shape) {
  const std::string_view type = shape.name();
  const std::optional<double> degrees = shape.attribute("rotation").empty() ? 0 : number_at(shape, "rotation");
  if (!degrees) return std::nullopt;
  if (type == "skeleton") return skeleton_outline(shape);
  if (type == "polygon" || type == "points") {
    std::vector<Point> points = cvat_points(shape);
    if (points.empty()) return std::nullopt;
    if (type == "polygon") return polygon_outline(std::move(points));
    Outline outline;
    for (const Point& point : points) outline.geometry.keypoints.push_back(cvat_keypoint(shape, point));
    return outline;
  }
  const auto numbers = four_numbers(shape, type == "box"    ? std::array{"xtl", "ytl", "xbr", "ybr"}
                                           : type == "mask" ? std::array{"left", "top", "width", "height"}
                                                            : std::array{"cx", "cy", "rx", "ry"});
  if (!numbers) return std::nullopt;
  const auto [x, y, across, down] = *numbers;
  if (type == "box")
    return turnable(rotated_outline(bounds_of(std::array{Point{x, y}, Point{across, down}}), *degrees));
  return type == "mask" ? Outline{{x, y, x + across, y + down}} : ellipse_outline({x, y}, across, down, *degrees);
}

// `region` has the mask's box so far.
void read_cvat_mask(const XmlNode& shape, const Catalogue::Picture& picture, Region& region) {
  std::vector<double> runs;
  for (const std::string_view run : split(shape.attribute("rle").value(), ','))
    runs.push_back(xml_number(run).value_or(-1));
  Box& box = region.outline.box;
  // The first releases with masks wrote a width and a height that were one too small.
  if (std::accumulate(runs.begin(), runs.end(), 0.0) == (box.width() + 1.0) * (box.height() + 1.0))
    box = {box.x1, box.y1, box.x2 + 1, box.y2 + 1};
  MaskOrFault mask = mask_of_rows(runs, {box.x1, box.y1, box.width(), box.height(), static_cast<double>(picture.width),
                                         static_cast<double>(picture.height)});
  if (std::string* fault = std::get_if<std::string>(&mask)) {
    region = {.place = region.place, .fault = std::move(*fault)};
  } else {
    region.outline.geometry.mask = std::get<RunLengthMask>(std::move(mask));
  }
}

Region::Kind cvat_kind(std::string_view type) {
  if (type == "box" || type == "skeleton") return Region::Kind::box;
  if (type == "polygon" || type == "ellipse" || type == "mask") return Region::Kind::polygon;
  return type == "points" ? Region::Kind::points : Region::Kind::other;
}

// A video's frames are named without an extension.
std::vector<std::string> cvat_file_names(const std::string& name) {
  return {name + ".PNG", name + ".png", name + ".jpg", name + ".JPG", name + ".jpeg"};
}

class CvatParser {
 public:
  explicit CvatParser(Catalogue& catalogue)
      : catalogue_(catalogue), document_(read_text(catalogue.file, ErrorKind::data)) {}

  void parse() {
    if (!document_.fault().empty()) refuse(document_.fault_line(), document_.fault());
    catalogue_.other_names = cvat_file_names;
    const XmlNode root = document_.root();
    meta_ = root.child("meta");
    for (const char* name : {"task", "job", "project"}) {
      if (task_.empty()) task_ = meta_.child(name);
    }
    read_labels();
    for (const XmlNode& image : root.children("image")) read_image(image);
    if (!root.child("track").empty()) read_tracks(root);
    if (catalogue_.task == TaskKind::pose) unlist_keypoint_labels();
  }

 private:
  [[noreturn]] void refuse(int line, std::string_view message) const {
    fail(ErrorKind::data, "{}", catalogue_.problem(line, message).text());
  }

  // The labels of tags, and of a skeleton's points, are no classes.
  void read_labels() {
    for (const XmlNode& label : task_.child("labels").children("label")) {
      const std::string name = xml_text(label.child("name"));
      if (!name.empty() && xml_text(label.child("parent")).empty() && xml_text(label.child("type")) != "tag")
        catalogue_.category_named(name);
    }
    catalogue_.lists_categories = !catalogue_.categories.empty();
    if (catalogue_.task != TaskKind::pose) return;
    for (const XmlNode& label : task_.child("labels").children("label")) {
      const std::string name = xml_text(label.child("name"));
      const auto skeleton = catalogue_.categories_by_name.find(xml_text(label.child("parent")));
      if (skeleton != catalogue_.categories_by_name.end())
        catalogue_.categories[skeleton->second].keypoint_names.push_back(name);
      if (xml_text(label.child("type")) == "points") keypoint_labels_.insert(name);
    }
  }

  // A skeleton that the task's labels do not describe has its points in the order of its first object.
  void note_keypoints(const Region& region) {
    if (region.kind == Region::Kind::points) keypoint_labels_.insert(region.label);
    const std::vector<std::string>& names = region.outline.geometry.keypoint_names;
    if (names.empty() || region.label.empty()) return;
    Catalogue::Category& category = catalogue_.categories[catalogue_.category_named(region.label)];
    if (category.keypoint_names.empty()) category.keypoint_names = names;
  }

  // The labels that only name keypoints are no classes.
  void unlist_keypoint_labels() {
    for (Catalogue::Category& category : catalogue_.categories)
      category.listed = category.used || !keypoint_labels_.contains(category.name);
  }

  // `owner` has the label and the group: it is the shape itself, or its track.
  std::optional<Region> read_region(int picture, const XmlNode& shape, const XmlNode& owner) {
    const std::string group = owner.attribute("group_id").value();
    Region region{.kind = cvat_kind(shape.name()),
                  .label = std::string(trim_spaces(owner.attribute("label").value())),
                  .group = group == "0" ? "" : group,
                  .place = document_.line_of(shape)};
    if (region.kind == Region::Kind::other) return region;
    if (std::optional<Outline> outline = cvat_outline(shape)) {
      region.outline = std::move(*outline);
      if (catalogue_.task == TaskKind::pose) note_keypoints(region);
      if (catalogue_.task != TaskKind::detect && is_named(shape, "mask"))
        read_cvat_mask(shape, catalogue_.pictures[picture], region);
      return region;
    }
    catalogue_.reject(picture, region.place,
                      "a coordinate of this <{}> is missing or is not a number. Correct it, or remove the shape.",
                      shape.name());
    return std::nullopt;
  }

  void read_image(const XmlNode& image) {
    stop::throw_if_requested();
    const int line = document_.line_of(image);
    const std::string name = image.attribute("name").value();
    if (name.empty()) {
      catalogue_.reject(-1, line, "this <image> has no name. Add it, or remove the image.");
      return;
    }
    const int picture =
        catalogue_.add_picture(name, number_at(image, "width").value_or(0), number_at(image, "height").value_or(0),
                               image.attribute("subset").value(), line);
    std::vector<Region> regions;
    for (const XmlNode& shape : image.children()) {
      if (shape.type() != pugi::node_element || is_set(shape, "outside")) continue;
      if (std::optional<Region> region = read_region(picture, shape, shape)) regions.push_back(std::move(*region));
    }
    catalogue_.add_regions(picture, std::move(regions));
  }

  void read_tracks(const XmlNode& root) {
    const int line = document_.line_of(root.child("track"));
    const XmlNode tasks = task_.child("tasks");
    if (!catalogue_.pictures.empty() || !tasks.child("task").next_sibling("task").empty()) {
      refuse(line,
             "these tracks are of several tasks, or are mixed with images, so their frames cannot be told apart. "
             "Export as 'CVAT for images'.");
    }
    if (!tasks.empty()) task_ = tasks.child("task");
    if (xml_text(task_.child("mode")) == "annotation") {
      refuse(line,
             "these tracks are of a task made of images, and do not say which image a frame is. Export as 'CVAT for "
             "images'.");
    }
    const XmlNode size = (task_.child("original_size").empty() ? meta_ : task_).child("original_size");
    width_ = xml_number(xml_text(size.child("width"))).value_or(0);
    height_ = xml_number(xml_text(size.child("height"))).value_or(0);
    subset_ = xml_text(task_.child("subset"));
    add_stated_frames(line);
    for (const XmlNode& track : root.children("track")) read_track(track);
    for (auto& [number, frame] : frames_) catalogue_.add_regions(frame.picture, std::move(frame.regions));
  }

  struct Frame {
    int picture = 0;
    std::vector<Region> regions;
  };

  Frame& frame_at(int number, int line) {
    const auto [found, added] = frames_.try_emplace(number);
    if (added) {
      found->second.picture =
          catalogue_.add_picture(fmt::format("frame_{:06}", number), width_, height_, subset_, line);
      catalogue_.pictures.back().optional = true;
    }
    return found->second;
  }

  // The frames that no track passes through are backgrounds.
  void add_stated_frames(int line) {
    const auto stated = [&](const char* name) { return xml_number(xml_text(task_.child(name))); };
    const std::string filter = xml_text(task_.child("frame_filter"));
    step_ = static_cast<int>(std::max(xml_number(filter.substr(filter.find('=') + 1)).value_or(1), 1.0));
    const double first = std::max(stated("start_frame").value_or(0), 0.0);
    const double last = stated("stop_frame").value_or(first + (stated("size").value_or(0) - 1) * step_);
    if (last < first) return;
    const double count = std::floor((last - first) / step_) + 1;
    if (count > kMostFrames || last > 1e9)
      refuse(line, fmt::format("this video has over {} frames. Split the task.", with_commas(kMostFrames)));
    for (int i = 0; i < count; ++i) frame_at(static_cast<int>(first) + i * step_, line);
    last_frame_ = frames_.rbegin()->first;
  }

  void read_track(const XmlNode& track) {
    stop::throw_if_requested();
    std::optional<Region> keyframe;  // the previous shape, if it is one
    int keyframe_number = 0;
    for (const XmlNode& shape : track.children()) {
      if (shape.type() != pugi::node_element) continue;
      const int line = document_.line_of(shape);
      const auto number = static_cast<int>(number_at(shape, "frame").value_or(-1));
      if (number < 0) {
        catalogue_.reject(-1, line, "this shape has no frame. Add it, or remove the shape.");
        continue;
      }
      Frame& frame = frame_at(number, line);
      std::optional<Region> region = read_region(frame.picture, shape, track);
      const bool is_keyframe = region && region->has_box() && is_set(shape, "keyframe");
      if (keyframe && is_keyframe) interpolate(*keyframe, keyframe_number, region->outline, number);
      keyframe.reset();
      if (!region || has_left(shape)) continue;
      if (is_keyframe) keyframe = region;
      keyframe_number = number;
      catalogue_.pictures[frame.picture].optional = false;
      frame.regions.push_back(std::move(*region));
    }
    if (keyframe && keyframe_number < last_frame_) catalogue_.warn(kOpenTrack, keyframe->place);
  }

  // A skeleton leaves the picture when all its points have.
  static bool has_left(const XmlNode& shape) {
    const auto is_inside = [](const XmlNode& node) { return is_named(node, "points") && !is_set(node, "outside"); };
    return is_set(shape, "outside") || (is_named(shape, "skeleton") && shape.find_child(is_inside).empty());
  }

  // CVAT writes every frame of a track, but other programs write only its keyframes.
  void interpolate(const Region& from, int first, const Outline& to, int last) {
    for (int number = first + step_; number < last; number += step_) {
      interpolated_ += 1 + (catalogue_.task == TaskKind::detect ? 0 : points_in(from.outline.geometry) / 16);
      if (interpolated_ > kMostFrames) {
        refuse(from.place, fmt::format("over {} boxes lie between the keyframes. Export as 'CVAT for images'.",
                                       with_commas(kMostFrames)));
      }
      const float share = static_cast<float>(number - first) / static_cast<float>(last - first);
      frame_at(number, from.place).regions.push_back(region_between(from, to, share, catalogue_.task));
    }
  }

  Catalogue& catalogue_;
  XmlDocument document_;
  XmlNode meta_, task_;
  std::set<std::string> keypoint_labels_;

  // Of a video.
  std::map<int, Frame> frames_;
  double width_ = 0, height_ = 0;
  std::string subset_;
  int step_ = 1, last_frame_ = 0;
  size_t interpolated_ = 0;  // a shape of many points counts as several
};

void parse_cvat(Catalogue& catalogue) { CvatParser(catalogue).parse(); }

bool is_cvat(std::string_view start) { return start.find("<annotations") != std::string_view::npos; }

}  // namespace

const LabelFormat cvat_format{
    .name = "CVAT XML", .extension = ".xml", .recognises = is_cvat, .parse_catalogue = parse_cvat};

}  // namespace yolamp::data
