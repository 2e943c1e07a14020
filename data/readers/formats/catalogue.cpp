#include "data/readers/formats/catalogue.h"

namespace yolamp::data {

int Catalogue::category_named(const std::string& name) {
  const auto [found, added] = categories_by_name.try_emplace(name, static_cast<int>(categories.size()));
  if (added) categories.push_back({{.name = name, .listed = true}});
  return found->second;
}

int Catalogue::add_picture(std::string name, double width, double height, std::string subset, int place) {
  pictures.push_back({{.name = std::move(name), .listed = true},
                      static_cast<int>(std::max(width, 0.0)),
                      static_cast<int>(std::max(height, 0.0)),
                      std::move(subset),
                      place});
  return static_cast<int>(pictures.size()) - 1;
}

void Catalogue::add_object(int picture, int category, Outline outline, bool crowd, int place) {
  if (task != TaskKind::detect) tasks.add(outline, task, place);
  objects.push_back({outline.box, picture, category, place, crowd, outline.may_overshoot});
  if (keep_geometry) append_geometry(geometry, objects.size() - 1, std::move(outline.geometry));
  pictures[picture].used = categories[category].used = true;
}

void Catalogue::add_regions(int picture, std::vector<Region> regions) {
  for (Region& region : merge_groups(std::move(regions), task)) {
    if (!region.fault.empty()) {
      reject(picture, region.place, "{}", region.fault);
    } else if (!region.has_box()) {
      warn(kWithoutBox, region.place);
    } else if (region.label.empty()) {
      reject(picture, region.place, "this shape has no label. Give it one, or remove it.");
    } else {
      add_object(picture, category_named(region.label), std::move(region.outline), region.crowd, region.place);
    }
  }
}

Problem Catalogue::problem(int place, std::string_view message) const {
  if (places_list.empty()) return {file.string(), place, std::string(message)};
  return {file.string(), 0, fmt::format("{}[{}]: {}", places_list, place, message)};
}

void Catalogue::warn(const WarningType& type, int place) { diagnostics.warn("", type, problem(place, type.message)); }

}  // namespace yolamp::data
