// Label Studio's JSON and JSON-MIN: a list of tasks, whose regions are in percent of the image.
#include <array>
#include <cctype>
#include <charconv>
#include <map>
#include <set>

#include "common/files.h"
#include "common/stop.h"
#include "common/text.h"
#include "data/images/names.h"
#include "data/readers/formats/formats.h"
#include "data/readers/formats/json_input.h"
#include "data/readers/formats/masks.h"
#include "data/readers/paths.h"

namespace yolamp::data {
namespace {

constexpr WarningType kUnlabelledTask{"unlabelled_task", "tasks that nobody has labelled, left out",
                                      "this task has no annotation, so its image is left out."};
constexpr WarningType kSeveralAnnotations{
    "several_annotations", "tasks with several annotations, of which one is read",
    "this task has several annotations, so the one marked as ground truth is read, or else the newest."};
constexpr WarningType kSeveralLabels{"several_labels", "regions with several labels, of which the first is read",
                                     "a region has several labels, and the first is taken as its class."};

constexpr WarningType kUnnamedRegion{"unnamed_region", "regions with no label, whose class is the name of their tool",
                                     "a region has no label, so its class is the name of the tool that drew it. If "
                                     "its class is a choice, export as JSON and not as JSON-MIN."};

std::string without_url_escapes(std::string_view url) {
  std::string text;
  for (size_t at = 0; at < url.size(); ++at) {
    uint8_t byte = 0;
    const bool escape = url[at] == '%' && at + 2 < url.size() &&
                        std::from_chars(&url[at + 1], &url[at + 1] + 2, byte, 16).ptr == &url[at + 1] + 2;
    text += escape ? static_cast<char>(byte) : url[at];
    if (escape) at += 2;
  }
  return text;
}

// The path in the address of an uploaded file, a local one ("?d=") or one in the cloud.
std::string path_in_url(std::string_view url) {
  for (const std::string_view query : {"?d=", "?filepath="}) {
    if (const size_t at = url.find(query); at != std::string_view::npos)
      return without_url_escapes(url.substr(at + query.size()));
  }
  const size_t scheme = url.find("://");
  if (scheme == std::string_view::npos) return without_url_escapes(url);
  url.remove_prefix(scheme + 3);
  return without_url_escapes(url.substr(0, url.find('?')));
}

// An upload gets eight hexadecimal digits in front of its name.
std::vector<std::string> names_before_upload(const std::string& path) {
  return {without_upload_hash(path.substr(path.rfind('/') + 1))};
}

// An upload also gets underscores for its spaces, and loses most punctuation.
std::string key_of_upload(const std::string& name) {
  std::string key = without_upload_hash(name);
  std::erase_if(key, [](unsigned char letter) { return letter < 0x80 && std::isalnum(letter) == 0 && letter != '.'; });
  return key;
}

// The project's template chooses the key, which is "image" in most. `shown_in` is the name of the tag that shows the
// image, which is often its key too. Empty if it is not clear which image is meant.
std::string image_of_task(const Json& data, const std::string& shown_in = "") {
  if (!data.is_object()) return "";
  std::vector<std::string> images;
  for (const auto& [key, value] : data.items()) {
    std::string path = path_in_url(json_word(value));
    if (!is_image_name(path) && !is_unread_image_name(path)) continue;
    if (key == shown_in) return path;
    images.push_back(std::move(path));
  }
  if (const Json& image = member_of(data, "image"); image.is_string()) return path_in_url(json_word(image));
  return images.size() == 1 ? images.front() : "";
}

// Timestamps in ISO 8601 sort as text.
bool is_older(const Json& annotation, const Json& other) {
  const auto age = [](const Json& one) {
    return std::pair(json_word(member_of(one, "created_at")), json_number(member_of(one, "annotation_id")));
  };
  return age(annotation) < age(other);
}

// One region. Its shape, its labels and its other properties may each be a result of their own.
struct StudioRegion {
  const Json* result = nullptr;  // the first, which has the image's size
  const Json* value = nullptr;
  std::string control;  // the name of the tool that drew it
  std::vector<std::string> labels, choices;
  bool takes_labels = false;  // its tool has labels, even if none was chosen
};

bool is_region(const Json& value) {
  return std::ranges::any_of(std::array{"x", "points", "rle", "sequence", "vertices", "imageDataURL"},
                             [&](const char* key) { return value.contains(key); });
}

class StudioRegions {
 public:
  explicit StudioRegions(TaskKind task) : reads_brushes_(task != TaskKind::detect) {}

  void add(const Json& result, const Json& value, const std::string& control) {
    if (!is_region(value)) return;
    // JSON-MIN has no ids, so the results of one region are known by their equal shape.
    std::string key = json_word(member_of(result, "id"));
    for (const char* name : {"x", "y", "width", "height", "radiusX", "rotation", "points"})
      key += "," + member_of(value, name).dump();
    if (reads_brushes_) key += member_of(value, "rle").dump();
    const auto [found, added] = index_.try_emplace(key, regions.size());
    if (added) regions.push_back({&result, &value, control});
    StudioRegion& region = regions[found->second];
    for (const auto& [name, words] : value.items()) {
      const bool are_labels = name.ends_with("labels");
      if (!are_labels && name != "choices" && name != "taxonomy") continue;
      region.takes_labels = region.takes_labels || are_labels;
      for (const Json& word : items_of(words)) {
        // A taxonomy gives the path to its leaf.
        const Json& leaf = items_of(word).empty() ? word : word.back();
        (are_labels ? region.labels : region.choices).emplace_back(trim_spaces(json_word(leaf)));
      }
    }
  }

  std::vector<StudioRegion> regions;

 private:
  bool reads_brushes_;
  std::map<std::string, size_t> index_;
};

// Returns the shape in fractions of an image of `width` by `height`. Empty if a number is missing or malformed.
std::optional<Region> region_of_value(const Json& value, double width, double height) {
  const auto number = [&](const char* key) { return json_number(member_of(value, key)); };
  const auto across = static_cast<float>(std::max(width, 1.0));
  const auto down = static_cast<float>(std::max(height, 1.0));
  if (value.contains("points")) {
    std::vector<Point> points = json_points(member_of(value, "points"));
    if (points.empty()) return std::nullopt;
    for (Point& point : points) point = {point.x / 100, point.y / 100};
    return Region{Region::Kind::polygon, polygon_outline(std::move(points))};
  }
  if (!value.contains("x")) return Region{};
  const std::optional<double> x = number("x");
  const std::optional<double> y = number("y");
  if (!x || !y) return std::nullopt;
  const bool round = value.contains("radiusX");
  // A keypoint's width is that of its mark.
  if (!round && !value.contains("height")) {
    const Keypoint keypoint{{static_cast<float>(*x / 100), static_cast<float>(*y / 100)}};
    return Region{Region::Kind::points, {.geometry = {.keypoints = {keypoint}}}};
  }
  const std::optional<double> w = number(round ? "radiusX" : "width");
  const std::optional<double> h = number(round ? "radiusY" : "height");
  const double degrees = number("rotation").value_or(0);
  if (!w || !h || (degrees != 0 && (width <= 0 || height <= 0))) return std::nullopt;
  // The rotation is about (x, y), in pixels: a box's top-left corner, or an ellipse's centre.
  const auto in_pixels = [&](double u, double v) {
    return Point{static_cast<float>(u * across / 100), static_cast<float>(v * down / 100)};
  };
  const Point pivot = in_pixels(*x, *y);
  Region region =
      round ? Region{Region::Kind::polygon, ellipse_outline(pivot, *w * across / 100, *h * down / 100, degrees)}
            : Region{
                  Region::Kind::box,
                  turnable(rotated_outline(bounds_of(std::array{pivot, in_pixels(*x + *w, *y + *h)}), degrees, pivot))};
  region.outline.scale(1 / across, 1 / down);
  return region;
}

// Its box is in fractions of the image, as those of other regions are.
Region brush_region(const Json& rle, double width, double height) {
  std::vector<double> bytes;
  for (const Json& byte : items_of(rle)) bytes.push_back(json_number(byte).value_or(-1));
  MaskOrFault mask = brush_mask(bytes, width, height);
  if (std::string* fault = std::get_if<std::string>(&mask)) return {.fault = std::move(*fault)};
  Region region{Region::Kind::polygon, mask_outline(std::get<RunLengthMask>(std::move(mask)))};
  region.outline.scale(static_cast<float>(1 / width), static_cast<float>(1 / height));
  return region;
}

class LabelStudioParser {
 public:
  explicit LabelStudioParser(Catalogue& catalogue) : catalogue_(catalogue) {}

  void parse() {
    catalogue_.places_list = "tasks";
    catalogue_.normalized = true;
    catalogue_.lists_categories = false;
    catalogue_.other_names = names_before_upload;
    catalogue_.name_key = key_of_upload;
    const Json tasks = parse_json(read_text(catalogue_.file, ErrorKind::data), catalogue_.file.string());
    // JSON-MIN repeats a task for each of its annotations.
    std::map<std::string, const Json*> newest_of_task;
    const auto key_of = [](const Json& task) { return json_word(member_of(task, "id")) + image_of_task(task); };
    for (const Json& task : items_of(tasks)) {
      const Json*& newest = newest_of_task[key_of(task)];
      if (newest == nullptr || !is_older(task, *newest)) newest = &task;
    }
    for (const Json& task : items_of(tasks)) {
      stop::throw_if_requested();
      if (member_of(task, "data").is_object()) {
        read_full_task(task);
      } else if (image_of_task(task).empty() || newest_of_task[key_of(task)] == &task) {
        read_minimal_task(task);
      } else {
        catalogue_.warn(kSeveralAnnotations, place_);
      }
      ++place_;
    }
    if (!catalogue_.pictures.empty()) return;
    if (catalogue_.diagnostics.errors.count > 0)
      fail(ErrorKind::data, "{}", catalogue_.diagnostics.errors.kept.front().text());
    fail(ErrorKind::data,
         "{}: this is a list, but has no task of Label Studio with an image and an annotation. Submit the annotations, "
         "and export them as JSON.",
         catalogue_.file.string());
  }

 private:
  void read_full_task(const Json& task) {
    const Json* chosen = nullptr;
    int count = 0;
    // Releases before 1.0 say "completions".
    for (const Json& annotation :
         items_of(member_of(task, task.contains("annotations") ? "annotations" : "completions"))) {
      if (member_of(annotation, "was_cancelled") == true || member_of(annotation, "skipped") == true) continue;
      ++count;
      const auto is_truth = [](const Json& one) { return member_of(one, "ground_truth") == true; };
      if (chosen == nullptr || (!is_truth(*chosen) && (is_truth(annotation) || !is_older(annotation, *chosen))))
        chosen = &annotation;
    }
    if (count != 1) catalogue_.warn(count == 0 ? kUnlabelledTask : kSeveralAnnotations, place_);
    if (chosen == nullptr) return;
    StudioRegions found(catalogue_.task);
    for (const Json& result : items_of(member_of(*chosen, "result")))
      found.add(result, member_of(result, "value"), json_word(member_of(result, "from_name")));
    add_task(member_of(task, "data"), found.regions);
  }

  void read_minimal_task(const Json& task) {
    StudioRegions found(catalogue_.task);
    for (const auto& [control, values] : task.items()) {
      for (const Json& value : items_of(values)) found.add(value, value, control);
    }
    if (found.regions.empty() && json_word(member_of(task, "annotation_id")).empty()) {
      catalogue_.warn(kUnlabelledTask, place_);
    } else {
      add_task(task, found.regions);
    }
  }

  std::optional<Region> region_of(const Json& value, double width, double height) const {
    const Json& rle = member_of(value, "rle");
    if (rle.is_null() || catalogue_.task == TaskKind::detect) return region_of_value(value, width, height);
    return brush_region(rle, width, height);
  }

  void add_task(const Json& data, const std::vector<StudioRegion>& found) {
    std::set<std::string> tags;
    for (const StudioRegion& one : found) tags.insert(json_word(member_of(*one.result, "to_name")));
    std::string name = image_of_task(data, tags.empty() ? "" : *tags.begin());
    if (name.empty() || tags.size() > 1) {
      catalogue_.reject(-1, place_, "this task has no image, or several. Only a task of one image can be read.");
      return;
    }
    const auto side = [](const StudioRegion& region, const char* key) {
      return json_number(member_of(*region.result, key)).value_or(0);
    };
    const double width = found.empty() ? 0 : side(found.front(), "original_width");
    const double height = found.empty() ? 0 : side(found.front(), "original_height");
    const int picture = catalogue_.add_picture(std::move(name), width, height, "", place_);
    std::vector<Region> regions;
    for (const StudioRegion& one : found) {
      std::optional<Region> region = region_of(*one.value, width, height);
      if (!region) {
        catalogue_.reject(picture, place_,
                          "a coordinate or the original size of a region is missing or is not a number. Correct it, or "
                          "remove the region.");
        continue;
      }
      const std::vector<std::string>& labels = one.labels.empty() ? one.choices : one.labels;
      region->label = !labels.empty() ? labels.front() : one.takes_labels ? "" : one.control;
      if (labels.empty() && !one.takes_labels && region->has_box()) catalogue_.warn(kUnnamedRegion, place_);
      region->group = json_word(member_of(*one.result, region->kind == Region::Kind::points ? "parentID" : "id"));
      region->place = place_;
      if (labels.size() > 1) catalogue_.warn(kSeveralLabels, place_);
      regions.push_back(std::move(*region));
    }
    catalogue_.add_regions(picture, std::move(regions));
  }

  Catalogue& catalogue_;
  int place_ = 0;
};

void parse_label_studio(Catalogue& catalogue) { LabelStudioParser(catalogue).parse(); }

// A file of COCO results is a list too.
bool is_label_studio(std::string_view start) {
  const std::string_view text = trim(start);
  const auto first_has = [first = text.substr(0, text.find('}'))](std::string_view key) {
    return first.find(key) != std::string_view::npos;
  };
  return text.starts_with('[') && trim(text.substr(1)).starts_with('{') &&
         !(first_has(R"("category_id")") && first_has(R"("image_id")"));
}

}  // namespace

const LabelFormat label_studio_format{.name = "Label Studio JSON",
                                      .extension = ".json",
                                      .recognises = is_label_studio,
                                      .parse_catalogue = parse_label_studio};

}  // namespace yolamp::data
