#pragma once

#include <filesystem>
#include <span>
#include <tuple>

#include <algorithm>
#include "data/geometry.h"
#include "data/parallel.h"
#include "kernels/ranks.h"

// Divides the scan of a data set among the ranks of a job, so that each file is read by one of them.
namespace yolamp::data {

// The ranks, this one among them, for which `files` are the very same files. Ranks with another copy of the data scan
// that themselves, so that a difference between the copies is noticed.
std::vector<int> ranks_with_same_files(kernels::Ranks& ranks, std::span<const std::filesystem::path> files);

auto members_of(auto& geometry) {
  auto& [polygons, rotated, keypoints, keypoint_names, mask, area] = geometry;
  return std::tie(polygons, rotated, keypoints, keypoint_names, mask.width, mask.height, mask.runs, area);
}

// A field of a result is a plain value, a Geometry, or a string or vector of these.
template <class Field>
void append_field(std::string& bytes, const Field& field) {
  if constexpr (std::is_trivially_copyable_v<Field>) {
    bytes.append(reinterpret_cast<const char*>(&field), sizeof field);
  } else if constexpr (std::is_same_v<Field, Geometry>) {
    std::apply([&](const auto&... member) { (append_field(bytes, member), ...); }, members_of(field));
  } else {
    append_field(bytes, field.size());
    for (const auto& item : field) append_field(bytes, item);
  }
}

template <class Field>
void take_field(std::string_view& bytes, Field& field) {
  if constexpr (std::is_trivially_copyable_v<Field>) {
    bytes.remove_prefix(bytes.copy(reinterpret_cast<char*>(&field), sizeof field));
  } else if constexpr (std::is_same_v<Field, Geometry>) {
    std::apply([&](auto&... member) { (take_field(bytes, member), ...); }, members_of(field));
  } else {
    size_t size = 0;
    take_field(bytes, size);
    field.resize(size);
    for (auto& item : field) take_field(bytes, item);
  }
}

// Returns `scan(i)` for each of `files`, on every rank. `fields(result)` ties the members that other ranks need.
// `ranks` may be null.
template <class Scan, class Fields>
auto shared_scan(kernels::Ranks* ranks, std::string label, std::span<const std::filesystem::path> files,
                 const Scan& scan, const Fields& fields) {
  const bool alone = ranks == nullptr || ranks->size() == 1;
  const std::vector<int> group = alone ? std::vector{0} : ranks_with_same_files(*ranks, files);
  const size_t step = group.size();
  const size_t first = alone ? 0 : std::ranges::find(group, ranks->rank()) - group.begin();
  std::vector<decltype(scan(first))> results(files.size());
  for_each_with_progress(std::move(label), (files.size() + step - 1 - first) / step,
                         [&](size_t i) { results[first + i * step] = scan(first + i * step); });
  if (alone) return results;

  std::string mine;
  for (size_t i = first; i < files.size(); i += step)
    std::apply([&](const auto&... field) { (append_field(mine, field), ...); }, fields(results[i]));
  const std::vector<std::string> all = ranks->gather(mine);
  for (size_t member = 0; member < step; ++member) {
    std::string_view bytes = all[group[member]];
    for (size_t i = member; i < files.size(); i += step)
      std::apply([&](auto&... field) { (take_field(bytes, field), ...); }, fields(results[i]));
  }
  return results;
}

}  // namespace yolamp::data
