#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace yolamp::fuzz {

// A parser under test. libFuzzer drives it in `make fuzz`, and seeded mutations do in `make test`.
struct Target {
  // Returns if the input is good, and throws a data error if it is not. Anything else is a finding.
  void (*parse)(std::string_view input);
  // Good inputs to start from.
  std::vector<std::string> (*seeds)();
};

Target checkpoint();
Target image_header();
Target labels();
Target pickle_document();
Target safetensors();

// Whether the target takes the input. Lets every exception through but a data error.
bool accepts(const Target& target, std::string_view input);

// For parsers that want a file. It is removed when the process ends.
const std::filesystem::path& scratch_file();

}  // namespace yolamp::fuzz
