#include "tests/fuzz/label_targets.h"

namespace yolamp::fuzz {
namespace {

std::vector<std::string> label_studio_seeds() {
  return {R"([{"data": {"image": "/data/local-files/?d=a%20b.png"}, "annotations": [{"result": [
{"id": "r", "original_width": 64, "original_height": 32,
 "value": {"x": 1, "y": 2, "width": 9, "height": 8, "rotation": 30, "rectanglelabels": ["cat"]}},
{"parentID": "r", "value": {"x": 3, "y": 3, "keypointlabels": ["eye"]}},
{"value": {"x": 9, "y": 9, "radiusX": 2, "radiusY": 3, "labels": ["dog"]}}]}]}])",
          R"([{"id": 1, "photo": "s3://b/a.png", "annotation_id": 1,
"label": [{"points": [[1, 2], [9, 2], [5, 8]], "polygonlabels": ["cat"]}]},
{"image": "a.png", "tag": [{"original_width": 2, "original_height": 2, "brushlabels": ["cat"],
"rle": [0, 0, 0, 16, 57, 27, 252, 96, 1, 255, 255, 255, 255, 207, 254]}]}])"};
}

}  // namespace

Target label_studio() { return {parse_catalogue<data::label_studio_format>, label_studio_seeds}; }

}  // namespace yolamp::fuzz
