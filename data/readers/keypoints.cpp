#include "data/readers/keypoints.h"

#include <algorithm>
#include <array>
#include <mutex>

#include "common/listing.h"
#include "data/readers/class_names.h"
#include "data/readers/label_places.h"
#include "data/readers/layouts/split_names.h"

namespace yolamp::data {
namespace {

using KeypointNames = std::vector<std::string>;

// Counts the keypoints of the objects whose class has no skeleton.
struct KeypointCensus {
  void add(const Geometry& geometry) {
    for (const std::string& name : geometry.keypoint_names) ++names[name];
    if (geometry.keypoint_names.empty() && !geometry.keypoints.empty()) ++unnamed[geometry.keypoints.size()];
  }

  std::map<std::string, int64_t> names;
  std::map<size_t, int64_t> unnamed;  // how many objects have each number of points
  KeypointNames declared;             // a tool's labels, in their order
};

void count_in_catalogue(const Catalogue& catalogue, KeypointOrder& skeletons, KeypointCensus& census) {
  for (const Catalogue::Category& category : catalogue.categories) {
    if (!category.keypoint_names.empty()) skeletons.of_class.try_emplace(category.name, category.keypoint_names);
    census.declared.push_back(category.name);
  }
  for (size_t i = 0; i < catalogue.geometry.size(); ++i) {
    if (catalogue.categories[catalogue.objects[i].category].keypoint_names.empty()) census.add(catalogue.geometry[i]);
  }
}

std::set<std::filesystem::path> other_catalogues(const Layout& layout, const std::filesystem::path& file) {
  std::set<std::filesystem::path> files;
  for (const std::string_view split : kSplits) {
    if (const std::optional<CatalogueSource> source = find_source(layout, split).catalogue) files.insert(source->file);
  }
  files.erase(file);
  return files;
}

void count_in_label_files(const Layout& layout, KeypointCensus& census) {
  const std::vector<std::filesystem::path> images = all_images(layout);
  if (format_of_labels(images) != &labelme_format) return;
  const LabelRules rules{.single_class = true, .keep_geometry = true, .task = TaskKind::pose};
  std::mutex mutex;
  for_each_label(images, labelme_format, [&](const std::string& text) {
    const LabelFile labels = labelme_format.parse_labels(text, {{}, 0, 0, rules});
    const std::scoped_lock lock(mutex);
    for (const Geometry& geometry : labels.geometry) census.add(geometry);
  });
}

// A key by which "p2" comes before "p10".
std::tuple<std::string, size_t, std::string> natural_order(const std::string& name) {
  const size_t digits = name.find_last_not_of("0123456789") + 1;
  return {name.substr(0, digits), name.size(), name};
}

KeypointNames coco_person_names() {
  KeypointNames names{"nose"};
  for (const char* part : {"eye", "ear", "shoulder", "elbow", "wrist", "hip", "knee", "ankle"})
    names.insert(names.end(), {fmt::format("left_{}", part), fmt::format("right_{}", part)});
  return names;
}

// If there are more names than `most`, the rarest are left out, so that the objects which have them get an error.
KeypointNames names_in_order(const KeypointCensus& census, size_t most) {
  KeypointNames names;
  for (const auto& [name, count] : census.names) names.push_back(name);
  std::ranges::stable_sort(names, std::greater(), [&](const std::string& name) { return census.names.at(name); });
  names.resize(std::min(names.size(), most));
  // Weights that were trained on COCO, and its sigmas, need its order.
  if (KeypointNames person = coco_person_names(); std::ranges::is_permutation(names, person)) return person;
  std::ranges::sort(names, {}, [&](const std::string& name) {
    return std::pair(std::ranges::find(census.declared, name), natural_order(name));
  });
  return names;
}

// kpt_names decides, except that it cannot reorder a skeleton whose points have other names.
KeypointOrder combined_order(KeypointOrder stated, const KeypointOrder& found) {
  for (const auto& [class_name, names] : found.of_class) {
    const std::span<const std::string> listed = stated.names_for(class_name);
    if (!std::ranges::all_of(names, [&](const std::string& name) { return std::ranges::count(listed, name) == 1; }))
      stated.of_class[class_name] = names;
  }
  if (stated.shared.empty()) stated.shared = found.shared;
  return stated;
}

const KeypointNames& longest_of(const KeypointOrder& order) {
  const KeypointNames* longest = &order.shared;
  for (const auto& [class_name, names] : order.of_class) {
    if (names.size() > longest->size()) longest = &names;
  }
  return *longest;
}

// Empty if the classes differ in what they call a keypoint.
KeypointNames common_names(const KeypointOrder& order) {
  const KeypointNames& longest = longest_of(order);
  const auto agrees = [&](const KeypointNames& names) {
    return std::equal(names.begin(), names.end(), longest.begin());
  };
  const bool common = agrees(order.shared) &&
                      std::ranges::all_of(order.of_class, [&](const auto& entry) { return agrees(entry.second); });
  return common ? longest : KeypointNames();
}

// Swaps "left" with "right", and "l" with "r" where that is a word of its own. The name is in lower case.
std::string mirrored_name(std::string_view name) {
  const auto is_letter = [&](size_t at) { return at < name.size() && name[at] >= 'a' && name[at] <= 'z'; };
  std::string mirrored;
  for (size_t at = 0; at < name.size(); ++at) {
    const bool is_left = name.substr(at).starts_with("left");
    if (is_left || name.substr(at).starts_with("right")) {
      mirrored += is_left ? "right" : "left";
      at += is_left ? 3 : 4;
    } else if ((name[at] == 'l' || name[at] == 'r') && !is_letter(at - 1) && !is_letter(at + 1)) {
      mirrored += name[at] == 'l' ? 'r' : 'l';
    } else {
      mirrored += name[at];
    }
  }
  return mirrored;
}

// Empty unless some names have a side, and each of those has its counterpart.
std::vector<int> flip_index_of(const KeypointNames& names) {
  std::map<std::string, int> places;
  for (const std::string& name : names) places.emplace(lower_case(name), places.size());
  if (places.size() != names.size()) return {};
  std::vector<int> index;
  for (const std::string& name : names) {
    const auto counterpart = places.find(mirrored_name(lower_case(name)));
    if (counterpart == places.end()) return {};
    index.push_back(counterpart->second);
  }
  return std::ranges::is_sorted(index) ? std::vector<int>() : index;
}

void check_lists(const StatedKeypoints& stated, int count) {
  const auto check_size = [&](size_t size, const std::string& place, std::string_view key, std::string_view need) {
    if (size == 0 || std::cmp_equal(size, count)) return;
    fail(ErrorKind::data, "{}: {} has {} entries, but there are {} keypoints. {}", place, key, size, count, need);
  };
  const std::string permutation = fmt::format(
      "It must be a permutation of 0 to {}, which gives each keypoint's counterpart in a mirror image.", count - 1);
  check_size(stated.flip_index.size(), stated.flip_place, "flip_idx", permutation);
  check_size(stated.sigmas.size(), stated.sigmas_place, "kpt_oks_sigmas", "Give one for each.");
  check_size(longest_of(stated.names).size(), stated.names_place, "kpt_names", "Give one for each.");
  std::vector<bool> seen(stated.flip_index.size());
  for (const int place : stated.flip_index) {
    const bool in_range = place >= 0 && place < count;
    if (!in_range || seen[place]) {
      fail(ErrorKind::data, "{}: flip_idx has {}{}. {}", stated.flip_place, place,
           in_range ? " twice" : ", which is out of range", permutation);
    }
    seen[place] = true;
  }
}

}  // namespace

KeypointSchema find_keypoints(const Layout& layout, std::string_view first, Catalogues& catalogues, KeypointShape model,
                              Classes& classes) {
  StatedKeypoints stated = layout.stated_keypoints(classes.names);
  KeypointOrder found;
  KeypointCensus census;
  if (const std::optional<CatalogueSource> source = find_source(layout, first).catalogue) {
    const Catalogue& catalogue = catalogues.at(source->file).catalogue;
    stated.complete_with(catalogue.stated_keypoints);
    count_in_catalogue(catalogue, found, census);
    // Names that are not declared may each be absent from a split.
    if (found.of_class.empty() || !census.names.empty() || !catalogue.lists_categories) {
      for (const std::filesystem::path& other : other_catalogues(layout, source->file))
        count_in_catalogue(catalogues.at(other).catalogue, found, census);
    }
  } else {
    count_in_label_files(layout, census);
  }
  if (longest_of(stated.names).empty())
    found.shared = names_in_order(census, stated.shape.count > 0 ? stated.shape.count : kMostKeypoints);
  classes.keypoint_order = combined_order(stated.names, found);

  const KeypointNames& longest = longest_of(classes.keypoint_order);
  size_t count = longest.size();
  if (stated.shape.count > 0 && !longest_of(found).empty() && std::cmp_not_equal(count, stated.shape.count)) {
    fail(
        ErrorKind::data,
        "{}: kpt_shape has {} keypoints, but the labels name {}: {}. Correct kpt_shape, or list them all as kpt_names.",
        stated.shape_place, stated.shape.count, count, printable(first_few(longest), 300));
  }
  if (count == 0 && !census.unnamed.empty())
    count = std::ranges::max_element(census.unnamed, {}, [](const auto& entry) { return entry.second; })->first;
  KeypointShape shape = stated.shape;
  if (shape.count == 0)
    shape = count == 0 || std::cmp_equal(count, model.count) ? model : KeypointShape{static_cast<int>(count), 3};
  const std::string place = stated.shape_place.empty() ? classes.file : stated.shape_place;
  if (shape.count > kMostKeypoints) {
    fail(ErrorKind::data, "{}: there are {} keypoints, but at most {} are supported.", place, with_commas(shape.count),
         with_commas(kMostKeypoints));
  }
  require_model_keypoints(shape, model, place);
  classes.keypoints = shape;
  if (shape.count == 0) return {};
  check_lists(stated, shape.count);
  KeypointSchema schema{shape, stated.flip_index, stated.sigmas, common_names(classes.keypoint_order)};
  // Whoever writes kpt_shape and leaves out flip_idx gets no flips, as in Ultralytics.
  if (schema.flip_index.empty() && stated.shape.count == 0) schema.flip_index = flip_index_of(schema.names);
  return schema;
}

}  // namespace yolamp::data
