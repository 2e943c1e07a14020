#include "trainer/tasks/hyperparameters.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>

#include "common/text.h"
#include "common/yaml.h"

namespace yolamp::tasks {
namespace {

using H = Hyperparameters;

constexpr double kLarge = 1e30;

struct Key {
  std::string_view name;
  double H::*field;  // null for copy_paste_mode, which is a word
  double low = 0;
  double high = kLarge;
  std::optional<KeySet> only_in;  // empty if both sets have it
  std::optional<TaskKind> task;   // empty if every task has it

  bool belongs_to(const H& hyp) const { return (!only_in || *only_in == hyp.keys) && (!task || *task == hyp.task); }
};

// Ultralytics' files also hold these, for tasks that yolamp does not have.
constexpr auto kOtherTasksKeys = std::to_array<std::string_view>({"dlog", "dgrad", "dlam", "erasing", "auto_augment"});

constexpr double kMostZoom = 100;
constexpr auto kCopyPasteModes = std::to_array<std::string_view>({"flip", "mixup"});  // as in data::CopyPasteMode

constexpr std::array kKeys{
    Key{"lr0", &H::lr0},
    Key{"lrf", &H::lrf},
    Key{"momentum", &H::momentum, 0, 0.9999},
    Key{"weight_decay", &H::weight_decay},
    Key{"nbs", &H::nbs, 1, 1e6},
    Key{"warmup_epochs", &H::warmup_epochs, 0, 1e6},
    Key{"warmup_momentum", &H::warmup_momentum, 0, 0.9999},
    Key{"warmup_bias_lr", &H::warmup_bias_lr},
    Key{"box", &H::box},
    Key{"obj", &H::obj, 0, kLarge, KeySet::yolov5},
    Key{"dfl", &H::dfl, 0, kLarge, KeySet::ultralytics},
    Key{"cls", &H::cls},
    Key{"angle", &H::angle, 0, kLarge, KeySet::ultralytics, TaskKind::obb},
    Key{"pose", &H::pose, 0, kLarge, KeySet::ultralytics, TaskKind::pose},
    Key{"kobj", &H::kobj, 0, kLarge, KeySet::ultralytics, TaskKind::pose},
    Key{"rle", &H::rle, 0, kLarge, KeySet::ultralytics, TaskKind::pose},
    Key{"obj_pw", &H::obj_pw, 0, kLarge, KeySet::yolov5},
    Key{"cls_pw", &H::cls_pw, 0, kLarge, KeySet::yolov5},
    Key{"cls_pw", &H::class_weight_power, 0, 1, KeySet::ultralytics},
    Key{"fl_gamma", &H::fl_gamma, 0, 100, KeySet::yolov5},
    Key{"label_smoothing", &H::label_smoothing, 0, 1, KeySet::yolov5},
    Key{"anchor_t", &H::anchor_t, 1.01, kLarge, KeySet::yolov5},
    Key{"anchors", &H::anchors, 0, 64, KeySet::yolov5},
    Key{"iou_t", &H::iou_t, 0, 1, KeySet::yolov5},
    Key{"mosaic", &H::mosaic, 0, 1},
    Key{"close_mosaic", &H::close_mosaic, 0, 1e6, KeySet::ultralytics},
    Key{"mixup", &H::mixup, 0, 1},
    Key{"copy_paste", &H::copy_paste, 0, 1},
    Key{"copy_paste_mode", nullptr},
    Key{"cutmix", &H::cutmix, 0, 1},
    Key{"bgr", &H::bgr, 0, 1},
    Key{"scale", &H::scale, 0, 1},
    Key{"translate", &H::translate, 0, 1},
    Key{"degrees", &H::degrees, 0, 360},
    Key{"shear", &H::shear, 0, 89},
    Key{"perspective", &H::perspective, 0, 0.01},
    Key{"fliplr", &H::fliplr, 0, 1},
    Key{"flipud", &H::flipud, 0, 1},
    Key{"hsv_h", &H::hsv_h, 0, 1},
    Key{"hsv_s", &H::hsv_s, 0, 1},
    Key{"hsv_v", &H::hsv_v, 0, 1},
};

[[noreturn]] void refuse_unknown(const H& hyp, std::string_view name, const std::string& where) {
  std::vector<std::string> names;
  for (const Key& known : kKeys) {
    if (known.belongs_to(hyp)) names.emplace_back(known.name);
  }
  const std::string hint = did_you_mean(name, names);
  fail(ErrorKind::usage, "{}: unknown hyperparameter '{}'.{}", where, name,
       hint.empty() ? fmt::format(" The keys are: {}.", join(names)) : hint);
}

[[noreturn]] void refuse_other_family(const H& hyp, std::string_view name, const std::string& where) {
  if (hyp.keys == KeySet::ultralytics) {
    fail(ErrorKind::usage,
         "{}: '{}' is a hyperparameter of YOLOv5, whose gains do not suit an anchor-free model. Start from "
         "hyp.anchor-free.",
         where, name);
  }
  fail(ErrorKind::usage,
       "{}: '{}' is a hyperparameter of YOLOv8 and later, whose gains do not suit YOLOv5. Start from hyp.scratch-low.",
       where, name);
}

data::CopyPasteMode parse_copy_paste_mode(std::string_view text, const std::string& where) {
  const auto* mode = std::ranges::find(kCopyPasteModes, text);
  if (mode == kCopyPasteModes.end())
    fail(ErrorKind::usage, "{}: copy_paste_mode must be flip or mixup, and is '{}'.", where, text);
  return static_cast<data::CopyPasteMode>(mode - kCopyPasteModes.begin());
}

// Reads "low,high", which may stand in square or round brackets.
std::array<double, 2> parse_scale_range(std::string_view text, const std::string& where) {
  const bool bracketed =
      (text.starts_with('[') && text.ends_with(']')) || (text.starts_with('(') && text.ends_with(')'));
  std::vector<double> ends;
  for (const std::string_view end : split(bracketed ? text.substr(1, text.size() - 2) : text, ','))
    ends.push_back(parse_number(trim(end)).value_or(NAN));
  if (ends.size() == 2 && ends[0] >= 0 && ends[0] <= ends[1] && ends[1] > 0 && ends[1] <= kMostZoom)
    return {ends[0], ends[1]};
  fail(ErrorKind::usage,
       "{}: scale must be one number from 0 to 1, or the least and then the most zoom, from 0 to {}, such as [0.5, 2]. "
       "It is '{}'.",
       where, kMostZoom, text);
}

void set(H& hyp, std::string_view name, std::string_view text, const std::string& where) {
  if (hyp.keys == KeySet::ultralytics && std::ranges::count(kOtherTasksKeys, name) > 0) return;
  // Ultralytics' older files have this key, which it never used.
  if (hyp.keys == KeySet::ultralytics && name == "label_smoothing" && parse_number(text) == 0) return;
  if (!is_hyperparameter(name)) refuse_unknown(hyp, name, where);
  const auto* key =
      std::ranges::find_if(kKeys, [&](const Key& known) { return known.name == name && known.belongs_to(hyp); });
  // Ultralytics' files hold the gains of all its tasks.
  if (key == kKeys.end() && hyp.keys == KeySet::ultralytics && std::ranges::find(kKeys, name, &Key::name)->task) return;
  if (key == kKeys.end()) refuse_other_family(hyp, name, where);
  if (key->field == nullptr) {
    hyp.copy_paste_mode = parse_copy_paste_mode(text, where);
    return;
  }
  if (key->field == &H::scale) {
    hyp.scale_range = parse_number(text) ? std::nullopt : std::optional(parse_scale_range(text, where));
    if (hyp.scale_range) return;
  }
  const double value = parse_number(text).value_or(NAN);
  if (std::isnan(value)) fail(ErrorKind::usage, "{}: {} must be a number, and is '{}'.", where, name, text);
  if (value < key->low || value > key->high) {
    fail(ErrorKind::usage, "{}: {} must be from {} to {}, and is {}.", where, name, key->low, key->high, text);
  }
  hyp.*key->field = value;
}

// A value of a file, as --set would give it.
std::string text_of(const Yaml& value) {
  if (!value.is_list()) return value.text();
  std::vector<std::string> items;
  for (const Yaml& item : value.items()) items.push_back(item.text());
  return fmt::format("[{}]", join(items));
}

void set_all(H& hyp, const ConfigText& file) {
  const Yaml root = Yaml::parse(file.text, file.name, ErrorKind::usage);
  for (const Yaml& key : root.keys()) set(hyp, key.text(), text_of(root.at(key.text())), key.where());
}

std::string yaml_number(double value) {
  std::string number = fmt::format("{}", value);
  // PyYAML takes an exponent with no decimal point for a string.
  if (number.find('.') == std::string::npos && number.find('e') != std::string::npos)
    number.insert(number.find('e'), ".0");
  return number;
}

std::string yaml_value(const H& hyp, const Key& key) {
  if (key.field == nullptr) return std::string(kCopyPasteModes[static_cast<size_t>(hyp.copy_paste_mode)]);
  if (key.field == &H::scale && hyp.scale_range)
    return fmt::format("[{}, {}]", yaml_number(hyp.scale_range->front()), yaml_number(hyp.scale_range->back()));
  return yaml_number(hyp.*key.field);
}

}  // namespace

Hyperparameters read_hyperparameters(Hyperparameters defaults, const ConfigText& file,
                                     std::span<const std::string> overrides) {
  H hyp = defaults;
  hyp.pastes_as_yolov5 = hyp.keys == KeySet::yolov5;
  if (!file.name.empty()) set_all(hyp, file);
  for (const std::string_view assignment : overrides) {
    const size_t equals = assignment.find('=');
    if (equals == std::string_view::npos)
      fail(ErrorKind::usage, "--set {}: expected KEY=VALUE, such as lr0=0.02.", assignment);
    set(hyp, trim(assignment.substr(0, equals)), trim(assignment.substr(equals + 1)),
        fmt::format("--set {}", assignment));
  }
  return hyp;
}

bool is_hyperparameter(std::string_view name) { return std::ranges::count(kKeys, name, &Key::name) > 0; }

std::string to_yaml(const Hyperparameters& hyp) {
  std::string text;
  for (const Key& key : kKeys) {
    if (key.belongs_to(hyp)) text += fmt::format("{}: {}\n", key.name, yaml_value(hyp, key));
  }
  return text;
}

}  // namespace yolamp::tasks
