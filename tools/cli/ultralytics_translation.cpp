#include "tools/cli/ultralytics_translation.h"

#include <algorithm>
#include <cmath>

#include "common/folders.h"
#include "common/log.h"
#include "common/text.h"
#include "trainer/options/shared_options.h"
#include "trainer/run/resume.h"

namespace yolamp::tools::ultralytics {
namespace fs = std::filesystem;
namespace {

// Python writes some whole numbers as 16.0 or 1e2, and a tuple without its brackets.
std::vector<std::string> number_words(const Setting& setting) {
  std::vector<std::string> words;
  if (setting.is_none()) return words;
  const std::string text = setting.text();
  for (const std::string_view item : split(text, ',')) {
    const double value = parse_number(trim(item)).value_or(NAN);
    words.push_back(std::abs(value) < 1e15 && value == std::floor(value) ? fmt::format("{:.0f}", value)
                                                                         : std::string(trim(item)));
  }
  return words;
}

bool has_bits(const Setting& quantize, int bits) {
  return quantize.is(std::to_string(bits)) || quantize.is(fmt::format("{}{}", bits == 8 ? "int" : "fp", bits)) ||
         quantize.is(fmt::format("w{0}a{0}", bits));
}

bool is_yaml(const fs::path& path) { return path.extension() == ".yaml" || path.extension() == ".yml"; }

// Their YOLOv5 configs are the anchor-free ones.
std::string config_name(const fs::path& path) {
  const std::string stem = path.stem().string();
  const bool is_yolov5 = stem.starts_with("yolov5") && stem.size() == std::string_view("yolov5n").size();
  return is_yolov5 && !is_present(path) ? stem + "u.yaml" : path.string();
}

// Returns whether the model names the run, as in `resume model=RUN/weights/last.pt`. Any other model is passed on, so
// that a run which did not start from it is refused.
bool translate_resume(Translation& to) {
  const Setting& resume = to.at("resume");
  if (resume.is_none() || resume.is("False")) return false;
  const Setting& model = to.at("model");
  const bool is_in_a_run = !model.is_none() && fs::absolute(model.text()).parent_path().filename() == "weights";
  const std::string named = is_in_a_run ? model.text() : std::string(run::kResumeNewest);
  to.set("resume", {resume.is("True") ? named : resume.text()}, resume);
  return is_in_a_run && !resume.is("auto");
}

}  // namespace

const Setting& Translation::at(std::string_view key) const {
  static const Setting none;
  const auto found = settings.find(key);
  return found != settings.end() ? found->second : none;
}

void Translation::set(std::string_view option, std::vector<std::string> words, const Setting& from) {
  if (words.empty()) {
    options.erase(std::string(option));
  } else {
    options[std::string(option)] = {std::move(words), from.where};
  }
}

void Translation::set_flag(std::string_view option, bool on, const Setting& from) {
  set(option, std::vector<std::string>(on ? 1 : 0, "true"), from);
}

void rule::text(Translation& to, const Setting& setting, std::string_view argument) {
  if (!setting.is_none()) to.set(argument, {setting.text()}, setting);
}

void rule::number(Translation& to, const Setting& setting, std::string_view argument) {
  if (!setting.is_none()) to.set(argument, {join(number_words(setting), ",")}, setting);
}

void rule::numbers(Translation& to, const Setting& setting, std::string_view argument) {
  to.set(argument, number_words(setting), setting);
}

void rule::flag(Translation& to, const Setting& setting, std::string_view argument) {
  to.set_flag(argument, setting.truth(), setting);
}

void rule::opposite_flag(Translation& to, const Setting& setting, std::string_view argument) {
  to.set_flag(argument, !setting.is_none() && !setting.truth(), setting);
}

// A file's stock values are our defaults too. Leaving them out lets the file serve an anchor-based model as well.
void rule::hyperparameter(Translation& to, const Setting& setting, std::string_view argument) {
  if (setting.origin == Setting::Origin::typed || !setting.is(argument)) to.hyperparameters[setting.key] = setting;
}

void rule::amp(Translation& to, const Setting& setting, std::string_view argument) {
  const bool is_off = setting.is("False") || setting.is("fp32") || setting.is_none();
  to.set(argument, {is_off ? "off" : setting.is("True") ? "auto" : setting.text()}, setting);
}

// Only training chooses a batch size by memory, but its args.yaml may be given to another mode.
void rule::batch(Translation& to, const Setting& setting, std::string_view argument) {
  if (to.mode == kTrain || parse_number(setting.text()).value_or(1) >= 1) number(to, setting, argument);
}

void rule::cache(Translation& to, const Setting& setting, std::string_view argument) {
  if (!setting.is_none() && !setting.is("False"))
    to.set(argument, {setting.is("True") ? "ram" : setting.text()}, setting);
}

void rule::device(Translation& to, const Setting& setting, std::string_view argument) {
  std::vector<std::string> devices = number_words(setting);
  const auto idle = std::ranges::count(devices, "-1");
  if (idle > 0 && idle < std::ssize(devices))
    fail(ErrorKind::usage, "{}={} is not supported: give only indices, or only -1.", setting.where, setting.text());
  std::ranges::replace(devices, "-1", "idle");
  if (!devices.empty()) to.set(argument, {join(devices, ",")}, setting);
}

void rule::nms_threshold(Translation& to, const Setting& setting, std::string_view argument) {
  if (to.at("nms").is("True")) number(to, setting, argument);
}

void rule::calibration(Translation& to, const Setting& setting, std::string_view argument) {
  if (setting.is_none() || (!to.at("int8").is("True") && !has_bits(to.at("quantize"), 8))) return;
  // Of a list of fractions, the first is that of the training images.
  to.set(argument, {setting.items.front()}, setting);
}

void rule::nms(Translation& to, const Setting& setting, std::string_view /*argument*/) {
  // NMS, in the file or outside it, works on the one-to-many head.
  to.set_flag("no_end2end", setting.is_none() || setting.truth(), setting);
  if (to.mode == kExport) to.set_flag("nms", setting.truth(), setting);
}

void rule::end2end(Translation& to, const Setting& setting, std::string_view /*argument*/) {
  if (!setting.is_none()) to.set_flag("no_end2end", !setting.truth(), setting);
}

void rule::format(Translation& to, const Setting& setting, std::string_view argument) {
  if (setting.is("onnx") || setting.is("pt") || setting.is("safetensors")) {
    text(to, setting, argument);
    return;
  }
  // Nearly every file has their default, which nobody chose.
  if (setting.is_none() || (setting.is("torchscript") && setting.origin == Setting::Origin::file)) return;
  fail(
      ErrorKind::usage,
      "{}={} is not supported: yolamp writes onnx, pt and safetensors. Ultralytics can export a .pt from yolamp to all "
      "of its formats.",
      setting.where, setting.text());
}

void rule::freeze(Translation& to, const Setting& setting, std::string_view argument) {
  // In a list, 22.0 is a module of layer 22.
  std::vector<std::string> layers = setting.is_list ? setting.items : number_words(setting);
  // To --freeze, one number is a count of layers.
  if (setting.is_list && layers.size() == 1) layers.push_back(layers.front());
  to.set(argument, std::move(layers), setting);
}

void rule::half(Translation& to, const Setting& setting, std::string_view /*argument*/) {
  to.set_flag("half", setting.truth(), setting);
  if (setting.truth()) to.set_flag("int8", false, setting);
}

void rule::int8(Translation& to, const Setting& setting, std::string_view /*argument*/) {
  to.set_flag("int8", setting.truth(), setting);
  if (setting.truth()) to.set_flag("half", false, setting);
}

void rule::quantize(Translation& to, const Setting& setting, std::string_view /*argument*/) {
  if (setting.is_none()) return;
  const bool is_8 = has_bits(setting, 8);
  const bool is_16 = has_bits(setting, 16);
  if (is_8 ? to.mode != kExport : !is_16 && !has_bits(setting, 32)) {
    fail(ErrorKind::usage, "{}={} is not supported: give 16 or 32, or 8 to export.", setting.where, setting.text());
  }
  if (to.mode == kTrain) return;
  to.set_flag("half", is_16, setting);
  to.set_flag("int8", is_8, setting);
}

// In scoring, their default grows for a crowded data set, as ours does if it is not set.
void rule::max_det(Translation& to, const Setting& setting, std::string_view argument) {
  if (!setting.is("300") || to.mode == kPredict || to.mode == kExport) number(to, setting, argument);
}

// Also for pretrained and resume, since each of the three changes what the others mean.
void rule::model(Translation& to, const Setting& /*setting*/, std::string_view /*argument*/) {
  const Setting& model = to.at("model");
  const Setting& pretrained = to.at("pretrained");
  fs::path path = model.text();
  if (!path.empty() && !path.has_extension()) path += ".pt";
  if (to.mode != kTrain) {
    if (is_yaml(path))
      fail(ErrorKind::usage, "{}={} is an untrained model. Give its weights, such as model=best.pt.", model.where,
           path.string());
    if (!path.empty()) to.set("weights", {path.string()}, model);
    return;
  }
  if (translate_resume(to)) return;
  const bool is_overridden = !is_yaml(path) && pretrained.origin < model.origin;
  const bool names_weights =
      !is_overridden && !pretrained.is_none() && !pretrained.is("True") && !pretrained.is("False");
  if (names_weights) to.set("weights", {pretrained.text()}, pretrained);
  if (path.empty() || (names_weights && (model.origin == Setting::Origin::form_default || path == pretrained.text())))
    return;
  if (is_yaml(path)) {
    to.set("cfg", {config_name(path)}, model);
  } else if (names_weights || (!is_overridden && pretrained.is("False"))) {
    // Only the architecture of the weights is wanted.
    to.set("cfg", {path.stem().string() + ".yaml"}, model);
  } else {
    to.set("weights", {path.string()}, model);
  }
}

void rule::multi_scale(Translation& to, const Setting& setting, std::string_view argument) {
  const bool is_range = parse_number(setting.text()).has_value();
  to.set_flag(argument, is_range ? !setting.is("0") : setting.truth(), setting);
  if (is_range && !setting.is("0")) number(to, setting, "multi_scale_range");
}

// False is their default, so a file that has it gets no warning.
void rule::retina_masks(Translation& /*to*/, const Setting& setting, std::string_view /*argument*/) {
  if (setting.is("False") && setting.origin == Setting::Origin::typed)
    log::warn("{}=False is ignored: masks are always in the image's own pixels, as with True.", setting.where);
}

void rule::save_dir(Translation& to, const Setting& setting, std::string_view /*argument*/) {
  if (setting.is_none()) return;
  to.set_flag("exist_ok", true, setting);
  const fs::path folder = (fs::path(".") / setting.text() / "").lexically_normal().parent_path();
  to.set("project", {folder.has_parent_path() ? folder.parent_path().string() : "."}, setting);
  to.set("name", {folder.filename().string()}, setting);
}

void rule::save_json(Translation& to, const Setting& setting, std::string_view argument) {
  if (setting.truth()) to.set(argument, {std::string(options::kPredictionsInRunFolder)}, setting);
}

void rule::source(Translation& to, const Setting& setting, std::string_view argument) {
  to.set(argument, setting.items, setting);
}

void rule::time(Translation& to, const Setting& setting, std::string_view argument) {
  if (!setting.is("0")) number(to, setting, argument);
}

}  // namespace yolamp::tools::ultralytics
