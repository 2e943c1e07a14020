#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace yolamp::fuzz {

// A parser under test. libFuzzer drives it in `make fuzz`, and seeded mutations do in `make test`.
struct Target {
  // Returns if the input is valid, and throws a data error if it is not. Any other outcome is a bug.
  void (*parse)(std::string_view input);
  // Good inputs to start from.
  std::vector<std::string> (*seeds)();
};

Target checkpoint();
Target coco();
Target cvat();
Target dataset_zip();
Target dota();
Target image_header();
Target label_studio();
Target labelme();
Target labels();
Target ndjson();
Target pickle_document();
Target safetensors();
Target voc();

// Whether the target accepts the input. Any exception other than a data error is passed on.
bool accepts(const Target& target, std::string_view input);

// A temporary file for parsers that read from a path. It is removed when the process ends.
const std::filesystem::path& scratch_file();

}  // namespace yolamp::fuzz
