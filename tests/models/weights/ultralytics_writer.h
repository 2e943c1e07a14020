#pragma once

#include "tests/models/weights/torch_writer.h"

// Writes a small checkpoint as Ultralytics would.
namespace yolamp::testing::torch_files {

inline std::string real(double value) {
  const std::string bytes = raw<double>({value});
  return "G" + std::string(bytes.rbegin(), bytes.rend());
}

// Every element is the storage's second.
inline std::string ones(const Sizes& shape) { return tensor(shape, Sizes(shape.size()), 1); }

inline std::string part(const std::string& name, const Strings& children = {}, Strings attributes = {}) {
  attributes.push_back(entry("_modules", dict(children)));
  return module(attributes, "ultralytics.nn.modules\n" + name);
}

inline std::string sequence(const Strings& items) {
  Strings children;
  for (const std::string& item : items) children.push_back(entry(std::to_string(children.size()), item));
  return part("Sequential", children);
}

inline std::string conv2d(const Sizes& shape, bool bias, int stride = 1) {
  return part("Conv2d", {},
              {entry("_parameters", dict({entry("weight", ones(shape)), entry("bias", bias ? ones({shape[0]}) : "N")})),
               entry("stride", sizes({stride, stride}))});
}

struct ConvStyle {
  std::string activation = "SiLU";
  double epsilon = 1e-3;
  int stride = 1;
  bool fused = false;
};

inline std::string conv(const Sizes& shape, const ConvStyle& style = {}) {
  const std::string each = ones({shape[0]});
  const std::string norm = part(
      "BatchNorm2d", {},
      {entry("_parameters", dict({entry("weight", each), entry("bias", each)})),
       entry("_buffers", dict({entry("running_mean", each), entry("running_var", each), entry("total_ops", each)})),
       entry("eps", real(style.epsilon))});
  Strings children{entry("conv", conv2d(shape, style.fused, style.stride)), entry("act", part(style.activation))};
  if (!style.fused) children.push_back(entry("bn", norm));
  return part("Conv", children);
}

// A Conv, an SPPF and a head of one level, with 16 channels, 2 classes and 1 bin.
struct Made {
  std::string stem = conv({16, 3, 1, 1});
  std::string pool_activation = "Identity";
  std::string pool_name = "SPPF";
  std::string head_name = "Detect";
  bool separable = false;
  bool end_to_end = false;
  Strings pool_attributes, head_attributes;
  Strings train_args{entry("imgsz", integer(320))};

  std::string head() const {
    const std::string full = conv({16, 16, 3, 3});
    const std::string stage = separable ? sequence({conv({16, 1, 3, 3}), conv({16, 16, 1, 1})}) : full;
    const std::string boxes = sequence({sequence({full, full, conv2d({4, 16, 1, 1}, true)})});
    const std::string scores = sequence({sequence({stage, stage, conv2d({2, 16, 1, 1}, true)})});
    Strings children{entry("cv2", boxes), entry("cv3", scores)};
    if (end_to_end) children.insert(children.end(), {entry("one2one_cv2", boxes), entry("one2one_cv3", scores)});
    return part(head_name, children, head_attributes);
  }

  // As a run leaves it that was killed on Windows.
  std::string checkpoint() const {
    const auto row = [](const std::string& from, const std::string& name, const std::string& argument) {
      return list({from, integer(1), text(name), list({argument})});
    };
    const std::string yaml = dict(
        {entry("nc", integer(2)), entry("reg_max", integer(1)), entry("scale", text("s")), entry("activation", "N"),
         entry("scales", dict({entry("n", list({integer(1), real(0.25), integer(1024)})),
                               entry("s", list({integer(1), real(0.5), integer(1024)}))})),
         entry("backbone", list({row(integer(-1), "Conv", integer(32)), row(integer(-1), pool_name, integer(32))})),
         entry("head", list({row(list({integer(1)}), head_name, text("nc"))})),
         entry("yaml_file", call("pathlib\nWindowsPath", {text("C:\\"), text("tiny.yaml")}))});
    const std::string pool =
        part(pool_name, {entry("cv1", conv({8, 16, 1, 1}, {pool_activation})), entry("cv2", conv({16, 32, 1, 1}))},
             pool_attributes);
    const std::string model = part("DetectionModel", {entry("model", sequence({stem, pool, head()}))},
                                   {entry("yaml", yaml), entry("names", list({text("no"), text("02146")}))});
    return dict({entry("model", "N"), entry("ema", model),
                 entry("optimizer", dict({entry("state", dict({integer(0) + ones({1'000'000'000})}))})),
                 entry("train_args", dict(train_args))});
  }
};

}  // namespace yolamp::testing::torch_files
