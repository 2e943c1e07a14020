#include "tests/fuzz/label_targets.h"

namespace yolamp::fuzz {
namespace {

std::vector<std::string> coco_seeds() {
  return {R"({"splits": ["val"], "categories": [{"id": 1, "name": "cat", "keypoints": ["eye"]}],
"images": [{"id": "a", "file_name": "a.png", "width": 64, "height": 32, "split": "val"}], "annotations": [
{"image_id": "a", "category_id": 1, "bbox": [1, 2, 9, 8], "segmentation": [[1, 2, 9, 2, 5, 8]], "keypoints": [3, 3, 2]},
{"image_id": "a", "category_id": 1, "bbox": [1, 2, 9, 8], "area": NaN, "attributes": {"rotation": 30}},
{"image_id": "a", "category_id": 1, "bbox": [0, 0, 3, 4], "segmentation": {"size": [4, 3], "counts": [1, 2, 3, 5, 1]}},
{"image_id": "a", "category_id": 1, "bbox": [0, 0, 3, 4], "segmentation": {"size": [4, 3], "counts": "1233N"},
 "keypoints": [1, 1, 2, 0, 0, 0], "area": 7}]})"};
}

}  // namespace

Target coco() { return {parse_catalogue<data::coco_format>, coco_seeds}; }

}  // namespace yolamp::fuzz
