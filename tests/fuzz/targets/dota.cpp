#include "tests/fuzz/label_targets.h"

namespace yolamp::fuzz {
namespace {

std::vector<std::string> dota_seeds() {
  return {"imagesource:GoogleEarth\ngsd:0.146\n32 8 40 16 32 24 24 16 cat 0\n1.5, 1, 9, 1, 9, 5, 1, 5, dog, 1\n"};
}

}  // namespace

Target dota() { return {parse_label_file<data::dota_format>, dota_seeds}; }

}  // namespace yolamp::fuzz
