#include "tests/fuzz/label_targets.h"

namespace yolamp::fuzz {
namespace {

std::vector<std::string> labelme_seeds() {
  return {R"({"imageWidth": 640, "imageHeight": 480, "shapes": [
{"label": "cat", "points": [[1, 2], [90, 80]], "shape_type": "rectangle", "group_id": 1},
{"label": "eye", "points": [[30, 30]], "shape_type": "point", "group_id": 1},
{"label": "dog", "points": [[10, 2], [14, 6], [12, 8], [8, 4]], "shape_type": "rotation"},
{"label": "dog", "points": [[10, 5], [13, 7]], "shape_type": "mask",
 "mask": "iVBORw0KGgoAAAANSUhEUgAAAAQAAAADAQAAAACcj5NrAAAADklEQVR4nGP4wLSA4QMAB44Cg5mx15kAAAAASUVORK5CYII="},
{"label": "owl", "points": [[20, 20], [25, 24]], "shape_type": "circle"}]})"};
}

}  // namespace

Target labelme() { return {parse_label_file<data::labelme_format>, labelme_seeds}; }

}  // namespace yolamp::fuzz
