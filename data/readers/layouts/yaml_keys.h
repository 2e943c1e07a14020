#pragma once

#include <filesystem>
#include <span>

#include "common/yaml.h"
#include "data/readers/layouts/layout.h"

// The keys of a data YAML that name no split.
namespace yolamp::data {

Problem problem_at(const Yaml& value, const std::string& message);

// The items of a list, or else the value itself.
std::span<const Yaml> one_or_many(const Yaml& value);

// The classes in a list, or in a map by id.
std::vector<std::string> read_names(const Yaml& names);

KeypointShape read_keypoint_shape(const Yaml& yaml);

// `kpt_shape`, `flip_idx`, `kpt_oks_sigmas` and `kpt_names`.
StatedKeypoints read_stated_keypoints(const Yaml& yaml, std::span<const std::string> class_names);

// `channels` and `pixel_range`.
ImageSettings read_image_settings(const Yaml& yaml);

// Warns of the keys that look as if they had an effect: settings of the training, and places under `root` that are not
// among the `splits`.
void warn_of_ignored_keys(const Yaml& yaml, std::span<const Yaml* const> splits, const std::filesystem::path& root,
                          const DatasetOptions& options, Diagnostics& diagnostics);

}  // namespace yolamp::data
