#include "tools/cli/ultralytics_settings.h"

#include <algorithm>

#include "common/text.h"

namespace yolamp::tools::ultralytics {
namespace {

bool is_enclosed(std::string_view text, std::string_view ends) {
  return text.size() >= 2 && text.front() == ends.front() && text.back() == ends.back();
}

bool is_open_list(std::string_view assignment) {
  const std::string_view value = assignment.substr(assignment.find('=') + 1);
  return (value.starts_with('[') && value.find(']') == std::string_view::npos) ||
         (value.starts_with('(') && value.find(')') == std::string_view::npos);
}

// Before 8.3.125, their files spelt None as a word.
std::vector<std::string> scalar_items(std::string_view text) {
  if (text.empty() || lower_case(text) == "none") return {};
  return {std::string(text)};
}

// Anything deeper than a list of scalars is a mark that it is there, which no option accepts.
std::string item_text(const Yaml& item) { return item.is_scalar() ? item.text() : "..."; }

void take_value(Setting& setting, const Yaml& value) {
  setting.is_list = value.is_list();
  if (!value.is_list()) {
    setting.items = scalar_items(item_text(value));
    return;
  }
  for (const Yaml& item : value.items()) setting.items.push_back(item_text(item));
}

}  // namespace

std::string Setting::text() const { return join(items, ","); }

bool Setting::is(std::string_view spelling) const {
  if (is_none()) return spelling == "None";
  const std::optional<double> number = parse_number(spelling);
  return number ? parse_number(text()) == number : lower_case(text()) == lower_case(spelling);
}

bool Setting::truth() const {
  if (is("True")) return true;
  if (is("False") || is_none()) return false;
  fail(ErrorKind::usage, "{} must be True or False, and is '{}'.", where, text());
}

std::vector<std::string> join_assignments(std::span<const std::string> words) {
  std::vector<std::string> joined;
  for (const std::string& word : words) {
    const bool is_value = !joined.empty() && joined.back().ends_with('=') && word.find('=') == std::string::npos;
    if (is_value || (!joined.empty() && (word.starts_with('=') || is_open_list(joined.back())))) {
      joined.back() += word;
    } else {
      joined.push_back(word);
    }
  }
  return joined;
}

void assign(Settings& settings, std::string_view assignment, Setting::Origin origin) {
  // A line that was copied from Python keeps its commas.
  if (assignment.ends_with(',')) assignment.remove_suffix(1);
  const size_t equals = assignment.find('=');
  const std::string key(trim(assignment.substr(0, equals)));
  std::string_view value = equals == std::string_view::npos ? "True" : trim(assignment.substr(equals + 1));
  if (is_open_list(assignment)) fail(ErrorKind::usage, "{}: the list is not closed.", assignment);

  Setting& setting = settings[key] = {.key = key, .origin = origin, .where = key};
  const bool is_name = key == "name" || key == "project";
  if (!is_name && (is_enclosed(value, "[]") || is_enclosed(value, "()"))) {
    const std::string list = fmt::format("[{}]", value.substr(1, value.size() - 2));
    take_value(setting, Yaml::parse(list, std::string(assignment), ErrorKind::usage));
    return;
  }
  if (is_enclosed(value, "''") || is_enclosed(value, "\"\"")) value = value.substr(1, value.size() - 2);
  setting.items = scalar_items(value);
}

bool has_task_or_mode(const Yaml& file) { return file.find("task") != nullptr || file.find("mode") != nullptr; }

void add_from_file(Settings& settings, const Yaml& file) {
  const bool records_a_run = file.find("save_dir") != nullptr;
  for (const Yaml& key : file.keys()) {
    // These held for the command that made the run, and to repeat them would replace it.
    if (records_a_run && (key.text() == "save_dir" || key.text() == "exist_ok" || key.text() == "resume")) continue;
    Setting setting{.key = key.text(),
                    .origin = Setting::Origin::file,
                    .is_tuned = !has_task_or_mode(file),
                    .where = fmt::format("{}: {}", key.where(), key.text())};
    if (const Yaml* value = file.find(key.text())) take_value(setting, *value);
    settings.emplace(key.text(), std::move(setting));
  }
}

}  // namespace yolamp::tools::ultralytics
