#include "tests/fuzz/label_targets.h"

namespace yolamp::fuzz {
namespace {

std::vector<std::string> seeds() {
  const std::string plain = "0 0.5 0.5 0.25 0.125\n2 0.1 0.9 0.201 0.2\n";
  std::string utf16 = "\xFF\xFE";
  for (const char letter : plain) utf16 += {letter, '\0'};
  return {plain,
          utf16,
          "\xEF\xBB\xBF" + plain + "\r\n1.0\t5e-1\t.5\t1E-1\t0.1\t0.93",
          "1 0.1 0.1 0.8 0.2 0.5 0.9 0.1 0.7\n",
          "0 0.5 0.5 0.5 0.5 0.4 0.4 1 0.6 0.6 0\n",
          "0,0.5,0.5,0.2,0.2\n",
          "0 0,5 0,5 0,2 0,2\n"};
}

}  // namespace

Target labels() { return {parse_label_file<data::yolo_format>, seeds}; }

}  // namespace yolamp::fuzz
