#pragma once

#include <cstdint>

#include "tools/cli/ultralytics_settings.h"

// The rules by which one of Ultralytics' settings becomes our options. They only rewrite words: our own readers check
// the values.
namespace yolamp::tools::ultralytics {

// Each is a bit, so that a key can have several.
enum Mode : uint8_t { kTrain = 1, kVal = 2, kPredict = 4, kExport = 8 };

struct Translation {
  struct Option {
    std::vector<std::string> words;
    std::string where;
  };

  Mode mode;
  const Settings& settings;
  std::map<std::string, Option> options;
  std::map<std::string, Setting> hyperparameters;

  // None if the key is absent.
  const Setting& at(std::string_view key) const;
  // No words take back what a weaker setting gave the option.
  void set(std::string_view option, std::vector<std::string> words, const Setting& from);
  void set_flag(std::string_view option, bool on, const Setting& from);
};

// `argument` comes from the key's row in the table. Unless a rule says otherwise, it is the name of our option.
using Rule = void(Translation& to, const Setting& setting, std::string_view argument);

namespace rule {

// These suit many keys.
Rule text, number, numbers, flag, opposite_flag;
Rule hyperparameter;  // `argument` is Ultralytics' default

Rule nms_threshold;  // of an export, which has them only with NMS
Rule calibration;    // of an export, which reads data only for INT8

// Each of these is for the key of its name.
Rule amp, batch, cache, device, end2end, format, freeze, half, int8, max_det, model, multi_scale, nms, quantize,
    retina_masks, save_dir, save_json, source, time;

}  // namespace rule

}  // namespace yolamp::tools::ultralytics
