#include "trainer/options/hyperparameters.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "common/text.h"
#include "common/yaml.h"

namespace yolamp {
namespace {

using H = Hyperparameters;

struct Key {
  std::string_view name;
  double H::*field;
  double low = 0;
  double high = 1e30;
};

constexpr std::array kKeys{
    Key{"lr0", &H::lr0},
    Key{"lrf", &H::lrf},
    Key{"momentum", &H::momentum, 0, 0.9999},
    Key{"weight_decay", &H::weight_decay},
    Key{"warmup_epochs", &H::warmup_epochs, 0, 1e6},
    Key{"warmup_momentum", &H::warmup_momentum, 0, 0.9999},
    Key{"warmup_bias_lr", &H::warmup_bias_lr},
    Key{"box", &H::box},
    Key{"obj", &H::obj},
    Key{"cls", &H::cls},
    Key{"obj_pw", &H::obj_pw},
    Key{"cls_pw", &H::cls_pw},
    Key{"fl_gamma", &H::fl_gamma, 0, 100},
    Key{"label_smoothing", &H::label_smoothing, 0, 1},
    Key{"anchor_t", &H::anchor_t, 1.01},
    Key{"anchors", &H::anchors, 0, 64},
    Key{"iou_t", &H::iou_t, 0, 1},
    Key{"mosaic", &H::mosaic, 0, 1},
    Key{"mixup", &H::mixup, 0, 1},
    Key{"copy_paste", &H::copy_paste, 0, 1},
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

void set(H& hyp, std::string_view name, std::string_view text, const std::string& where) {
  const auto* key = std::ranges::find(kKeys, name, &Key::name);
  if (key == kKeys.end()) {
    if (name == "dfl" || name == "close_mosaic") {
      fail(ErrorKind::usage,
           "{}: '{}' is a hyperparameter of YOLOv8 and later, whose gains do not suit YOLOv5. Start from "
           "hyp.scratch-low.",
           where, name);
    }
    std::vector<std::string> names;
    names.reserve(kKeys.size());
    for (const Key& known : kKeys) names.emplace_back(known.name);
    const std::string hint = did_you_mean(name, names);
    fail(ErrorKind::usage, "{}: unknown hyperparameter '{}'.{}", where, name,
         hint.empty() ? fmt::format(" The keys are: {}.", join(names)) : hint);
  }
  const double value = parse_number(text).value_or(NAN);
  if (std::isnan(value)) fail(ErrorKind::usage, "{}: {} must be a number, and is '{}'.", where, name, text);
  if (value < key->low || value > key->high) {
    fail(ErrorKind::usage, "{}: {} must be from {} to {}, and is {}.", where, name, key->low, key->high, text);
  }
  hyp.*key->field = value;
}

void set_all(H& hyp, const ConfigText& file) {
  const Yaml root = Yaml::parse(file.text, file.name, ErrorKind::usage);
  for (const Yaml& key : root.keys()) set(hyp, key.text(), root.at(key.text()).text(), key.where());
}

}  // namespace

Hyperparameters default_hyperparameters() {
  H hyp;
  set_all(hyp, {"hyp.scratch-low", builtin_text("hyps", "hyp.scratch-low")});
  return hyp;
}

Hyperparameters read_hyperparameters(const ConfigText& file, std::span<const std::string> overrides) {
  H hyp = default_hyperparameters();
  set_all(hyp, file);
  for (const std::string_view assignment : overrides) {
    const size_t equals = assignment.find('=');
    if (equals == std::string_view::npos)
      fail(ErrorKind::usage, "--set {}: expected KEY=VALUE, such as lr0=0.02.", assignment);
    set(hyp, trim(assignment.substr(0, equals)), trim(assignment.substr(equals + 1)),
        fmt::format("--set {}", assignment));
  }
  return hyp;
}

std::string to_yaml(const Hyperparameters& hyp) {
  std::string text;
  for (const Key& key : kKeys) {
    std::string number = fmt::format("{}", hyp.*key.field);
    // PyYAML takes an exponent with no decimal point for a string.
    if (number.find('.') == std::string::npos && number.find('e') != std::string::npos)
      number.insert(number.find('e'), ".0");
    text += fmt::format("{}: {}\n", key.name, number);
  }
  return text;
}

}  // namespace yolamp
