#include "data/readers/layouts/yaml_keys.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "common/folders.h"
#include "common/text.h"
#include "data/readers/paths.h"

namespace yolamp::data {
namespace {

// Their values are read elsewhere, or describe the data set to other programs.
constexpr auto kDataKeys =
    std::to_array<std::string_view>({"path", "names", "nc", "kpt_shape", "kpt_names", "kpt_oks_sigmas", "flip_idx",
                                     "channels", "pixel_range", "download", "roboflow", "info", "metadata"});
// Other trainers have these settings.
constexpr auto kForeignSettings =
    std::to_array<std::string_view>({"augment", "auto_augment", "erasing", "crop_fraction", "class_weights"});

// Common misspellings, each with the key that is meant. Ignoring one would silently change how images are read.
constexpr auto kTypos = std::to_array<std::pair<std::string_view, std::string_view>>({{"ch", "channels"},
                                                                                      {"channel", "channels"},
                                                                                      {"num_channels", "channels"},
                                                                                      {"bands", "channels"},
                                                                                      {"pixel-range", "pixel_range"},
                                                                                      {"pixel_ranges", "pixel_range"}});

struct Settings {
  void add(const Yaml& key) {
    if (first == nullptr) first = &key;
    keys.push_back(key.text());
  }

  const Yaml* first = nullptr;
  std::vector<std::string> keys, options;
};

void find_settings(const Yaml& key, const Yaml& value, const DatasetOptions& options, Settings& found) {
  const std::string name = lower_case(key.text());
  if (!value.is_map() && std::ranges::count(kForeignSettings, name) > 0) {
    found.add(key);
  } else if (value.is_list()) {
    for (const Yaml& item : value.items()) {
      if (item.is_map()) find_settings(key, item, options, found);
    }
  } else if (value.is_map()) {
    for (const Yaml& inner : value.keys()) {
      if (const Yaml* nested = value.find(inner.text())) find_settings(inner, *nested, options, found);
    }
  } else if (const std::string option = options.option_for_key(name); !option.empty()) {
    found.add(key);
    found.options.push_back(option + printable(value.text()));
  }
}

std::vector<std::string> names_from_map(const Yaml& map) {
  std::vector<std::string> names(map.keys().size());
  std::vector<bool> named(names.size());
  for (const Yaml& key : map.keys()) {
    const int id = key.integer();
    if (id < 0 || id >= std::ssize(names) || named[id]) {
      key.fail("class {} does not fit: the ids of {} names must be 0 to {}, each once.", id, names.size(),
               names.size() - 1);
    }
    names[id] = map.at(key.text()).text();
    named[id] = true;
  }
  return names;
}

[[noreturn]] void refuse_pixel_range(const Yaml& value) {
  value.fail("pixel_range must be auto, full, [low, high], or a list with [low, high] for each channel.");
}

PixelRange read_limits(const Yaml& pair) {
  if (!pair.is_list() || pair.items().size() != 2) refuse_pixel_range(pair);
  const PixelRange range{pair.items()[0].number(), pair.items()[1].number()};
  if (range.low >= range.high)
    pair.fail("pixel_range goes from {} to {}, but its low limit must be below its high one.", range.low, range.high);
  return range;
}

std::span<const Yaml> list_under(const Yaml& yaml, std::string_view key, std::string_view example, std::string& place) {
  const Yaml* value = yaml.find(key);
  if (value == nullptr) return {};
  if (!value->is_list())
    value->fail("{0} must be a list with an entry for each keypoint, as in {0}: {1}.", key, example);
  place = value->where();
  return value->items();
}

std::vector<std::string> keypoint_names_in(const Yaml& list) {
  if (!list.is_list()) list.fail("kpt_names must list the keypoints' names, or give such a list for each class.");
  std::vector<std::string> names;
  for (const Yaml& name : list.items()) names.push_back(name.text());
  return names;
}

// Ultralytics gives a list for each class, under its index.
KeypointOrder read_keypoint_names(const Yaml& value, std::span<const std::string> class_names) {
  if (!value.is_map()) return {.shared = keypoint_names_in(value)};
  KeypointOrder order;
  for (const Yaml& key : value.keys()) {
    const int64_t id = parse_integer(key.text()).value_or(-1);
    const std::string& name = id >= 0 && id < std::ssize(class_names) ? class_names[id] : key.text();
    order.of_class[name] = keypoint_names_in(value.at(key.text()));
  }
  if (order.of_class.size() == 1) order.shared = order.of_class.begin()->second;
  return order;
}

}  // namespace

Problem problem_at(const Yaml& value, const std::string& message) {
  return problem_of(Error(ErrorKind::data, value.where() + ": " + message));
}

std::span<const Yaml> one_or_many(const Yaml& value) {
  return value.is_list() ? std::span(value.items()) : std::span(&value, 1);
}

std::vector<std::string> read_names(const Yaml& names) {
  std::vector<std::string> read;
  if (names.is_map()) {
    read = names_from_map(names);
  } else if (names.is_list()) {
    for (const Yaml& name : names.items()) read.push_back(name.text());
  }
  if (read.empty()) names.fail("'names' must list the classes, as in names: [cat, dog].");
  return read;
}

KeypointShape read_keypoint_shape(const Yaml& yaml) {
  const Yaml* value = yaml.find("kpt_shape");
  if (value == nullptr || one_or_many(*value).empty()) return {};
  KeypointShape shape;
  if (value->is_list() && value->items().size() == 2)
    shape = {value->items()[0].integer(), value->items()[1].integer()};
  if (!is_valid(shape)) value->fail("kpt_shape must be [keypoints, 2] or [keypoints, 3], as in kpt_shape: [17, 3].");
  return shape;
}

StatedKeypoints read_stated_keypoints(const Yaml& yaml, std::span<const std::string> class_names) {
  StatedKeypoints stated{.shape = read_keypoint_shape(yaml)};
  if (stated.shape.count > 0) stated.shape_place = yaml.at("kpt_shape").where();
  for (const Yaml& entry : list_under(yaml, "flip_idx", "[0, 2, 1]", stated.flip_place)) {
    const std::optional<double> place = entry.is_scalar() ? parse_number(trim(entry.text())) : std::nullopt;
    if (!place || *place != std::floor(*place) || std::abs(*place) > 1e9)
      entry.fail("flip_idx must be a permutation of the keypoints' indices, but this entry is no whole number.");
    stated.flip_index.push_back(static_cast<int>(*place));
  }
  for (const Yaml& entry : list_under(yaml, "kpt_oks_sigmas", "[0.05, 0.1, 0.1]", stated.sigmas_place)) {
    if (entry.number() < 1e-6 || entry.number() > 1e6)
      entry.fail("kpt_oks_sigmas has {}, but each must be a positive share of an object's size.", entry.number());
    stated.sigmas.push_back(static_cast<float>(entry.number()));
  }
  if (const Yaml* names = yaml.find("kpt_names")) {
    stated.names = read_keypoint_names(*names, class_names);
    stated.names_place = names->where();
  }
  return stated;
}

ImageSettings read_image_settings(const Yaml& yaml) {
  ImageSettings settings;
  if (const Yaml* channels = yaml.find("channels")) {
    const int64_t count = channels->is_scalar() ? parse_integer(trim(channels->text())).value_or(0) : 0;
    if (count < 1 || count > InputSpec::kMaxChannels) {
      channels->fail("channels must be a number from 1 to {}{}.", InputSpec::kMaxChannels,
                     channels->is_scalar() ? fmt::format(", but is '{}'", printable(channels->text())) : "");
    }
    settings.channels = static_cast<int>(count);
    settings.channels_place = channels->where();
  }
  const Yaml* range = yaml.find("pixel_range");
  if (range == nullptr) return settings;
  settings.ranges_place = range->where();
  if (range->is_list() && !range->items().empty()) {
    settings.limits = ImageSettings::Limits::given;
    for (const Yaml& pair : range->items().front().is_list() ? one_or_many(*range) : std::span(range, 1))
      settings.ranges.push_back(read_limits(pair));
    return settings;
  }
  const std::string word = range->is_scalar() ? lower_case(std::string(trim(range->text()))) : "";
  if (word != "auto" && word != "full") refuse_pixel_range(*range);
  settings.limits = word == "auto" ? ImageSettings::Limits::automatic : ImageSettings::Limits::full;
  return settings;
}

void warn_of_ignored_keys(const Yaml& yaml, std::span<const Yaml* const> splits, const std::filesystem::path& root,
                          const DatasetOptions& options, Diagnostics& diagnostics) {
  Settings settings;
  for (const Yaml& key : yaml.keys()) {
    const Yaml* value = yaml.find(key.text());
    if (value == nullptr || std::ranges::count(splits, value) > 0 || std::ranges::count(kDataKeys, key.text()) > 0)
      continue;
    const std::span<const Yaml> entries = one_or_many(*value);
    const auto place = std::ranges::find_if(entries, [&](const Yaml& entry) {
      return entry.is_scalar() && !trim(entry.text()).empty() && is_present(root / typed_path(entry.text()));
    });
    const auto* typo = std::ranges::find(kTypos, key.text(), &decltype(kTypos)::value_type::first);
    if (typo != kTypos.end()) {
      diagnostics.warnings.push_back(
          problem_at(key, fmt::format("'{}' has no effect. Did you mean '{}'?", typo->first, typo->second)));
    } else if (place != entries.end()) {
      diagnostics.warnings.push_back(problem_at(
          key, fmt::format("'{}' is none of the splits 'train', 'val' and 'test', so {} is not read through it.",
                           printable(key.text()), printable(place->text(), 300))));
    } else if (options.option_for_key != nullptr) {
      find_settings(key, *value, options, settings);
    }
  }
  if (settings.first != nullptr) {
    diagnostics.warnings.push_back(problem_at(
        *settings.first,
        fmt::format(
            "settings of the training have no effect in a data YAML: {}.{}{}", join(settings.keys),
            settings.options.empty() ? "" : " Give train those that your model has: ", join(settings.options, " "))));
  }
}

}  // namespace yolamp::data
