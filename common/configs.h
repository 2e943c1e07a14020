#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace yolamp {

struct ConfigText {
  std::string name;  // the path, or the built-in's name
  std::string text;
};

// `folder` is one of those under configs/, which are embedded in the executable.
std::vector<std::string> builtin_configs(std::string_view folder);

// The file `name` if there is one; else the built-in with its stem, so that a missing models/yolov5s.yaml works.
ConfigText find_config(std::string_view folder, const std::string& name);
ConfigText find_config(const std::vector<ConfigText>& builtins, const std::string& name);

std::string builtin_text(std::string_view folder, std::string_view name);

}  // namespace yolamp
