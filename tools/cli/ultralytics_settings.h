#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "common/yaml.h"

// Ultralytics' settings as they were written, on its command line or in its YAML files.
namespace yolamp::tools::ultralytics {

struct Setting {
  // Where a setting can come from, from the weakest to the strongest.
  enum class Origin { form_default, file, typed };

  std::string key;
  std::vector<std::string> items;  // none for None, and one for a value that is not a list
  bool is_list = false;
  Origin origin = Origin::typed;
  bool is_tuned = false;  // it is from a file with no task or mode, such as the tuner writes
  std::string where;      // "epochs", or "args.yaml:5: epochs"

  bool is_none() const { return items.empty(); }
  // The items, joined by commas.
  std::string text() const;
  // Whether it is the value that Python spells so, whatever the case of a word or the form of a number.
  bool is(std::string_view spelling) const;
  // Anything but True, False and None is a usage error.
  bool truth() const;
};

using Settings = std::map<std::string, Setting, std::less<>>;

// Joins the words that a shell has split, as in `imgsz = 640` and `imgsz=[640, 480]`.
std::vector<std::string> join_assignments(std::span<const std::string> words);

// Adds `key=value`, or a key alone as True. A later value replaces an earlier one.
void assign(Settings& settings, std::string_view assignment, Setting::Origin origin);

// Whether a file is one of their args.yaml or default.yaml.
bool has_task_or_mode(const Yaml& file);

// Adds the keys of a YAML map that `settings` lack.
void add_from_file(Settings& settings, const Yaml& file);

}  // namespace yolamp::tools::ultralytics
