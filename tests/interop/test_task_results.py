"""Ultralytics judges the oriented boxes, masks and keypoints that yolamp finds, and pycocotools and shapely its scores."""

import json

import cv2
import numpy as np
import pytest
import shapely
import trained
from pycocotools import mask as coco_masks
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from ultralytics import YOLO

MAX_DET = 40
SIGMAS = [0.05, 0.08, 0.1, 0.07]


def detect_with_both(yolamp, checkpoint, photos, model):
    """For each photograph, its entry in our JSON, the rows of our label file, and Ultralytics' result."""
    images = photos / "scaled"
    images.mkdir()
    # The first is not scaled, and the width of the second is rounded when it is.
    for name, size in (("bus", (96, 128)), ("bus-mirrored", (241, 320)), ("zidane", (64, 36))):
        cv2.imwrite(str(images / f"{name}.png"), cv2.resize(cv2.imread(str(photos / f"images/{name}.jpg")), size))
    flags = ("--source", images, "--device", "cpu", "--json", "--conf", 0.02, "--save-txt", "--save-conf")
    output = yolamp("detect", "--weights", checkpoint(model), *flags, "--project", photos, "--name", "found").stdout
    peer = YOLO(checkpoint(model))
    pairs = []
    for path, image in zip(sorted(images.iterdir(), key=str), json.loads(output), strict=True):
        assert image["image"] == str(path)
        is_scaled = max(image["width"], image["height"]) != trained.IMAGE_SIZE
        (theirs,) = peer.predict(path, conf=0.02, rect=False, device="cpu", verbose=False, retina_masks=is_scaled)
        boxes = theirs.boxes if theirs.obb is None else theirs.obb
        assert [row["class"] for row in image["detections"]] == boxes.cls.tolist()
        np.testing.assert_allclose([row["confidence"] for row in image["detections"]], boxes.conf, atol=1e-3)
        pairs.append((image["detections"], photos / "found/labels" / f"{path.stem}.txt", theirs))
    assert sum(len(ours) for ours, *_ in pairs) >= 5
    return pairs


def assert_same_rows(labels, theirs):
    peer_file = theirs.save_txt(labels.with_suffix(".peer"), save_conf=True)
    np.testing.assert_allclose(np.loadtxt(labels), np.loadtxt(peer_file), atol=1e-3)


def test_oriented_boxes_equal_those_of_ultralytics(yolamp, checkpoint, photos):
    for ours, labels, theirs in detect_with_both(yolamp, checkpoint, photos, "yolo11n-obb"):
        np.testing.assert_allclose([row["xywhr"] for row in ours], theirs.obb.xywhr, atol=0.02)
        assert_same_rows(labels, theirs)


def test_keypoints_equal_those_of_ultralytics(yolamp, checkpoint, photos):
    for ours, labels, theirs in detect_with_both(yolamp, checkpoint, photos, "yolo11n-pose"):
        np.testing.assert_allclose([row["keypoints"] for row in ours], theirs.keypoints.data, atol=0.02)
        assert_same_rows(labels, theirs)


def test_masks_equal_those_of_ultralytics(yolamp, checkpoint, photos):
    for ours, _, theirs in detect_with_both(yolamp, checkpoint, photos, "yolo11n-seg"):
        height, width = theirs.orig_shape
        is_unscaled = max(height, width) == trained.IMAGE_SIZE
        for row, mask in zip(ours, theirs.masks.data.numpy(), strict=True):
            # Unless it is asked for the image's own pixels, it leaves the masks on the padded square.
            left = (mask.shape[1] - width) // 2
            outlines, _ = cv2.findContours(mask[:, left : left + width].copy(), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
            filled = cv2.drawContours(np.zeros((height, width), np.uint8), outlines, -1, 1, cv2.FILLED)
            found = coco_masks.decode(coco_masks.frPyObjects([np.ravel(row["polygon"]).tolist()], height, width))
            assert np.sum(found[..., 0] != filled) <= (1 if is_unscaled else 0.03 * filled.sum())


class Scoring:
    """A briefly trained model finds next to nothing in COCO. So that there is something to match, the real annotations
    are joined by others that lie near its predictions."""

    def __init__(self, yolamp, weights, images, truth, folder):
        self.yolamp, self.weights, self.images, self.folder = yolamp, weights, images, folder
        self.truth = truth
        self.sizes = {image["id"]: (image["height"], image["width"]) for image in truth["images"]}
        self.random = np.random.default_rng(0)

    def validate(self):
        for number, annotation in enumerate(self.truth["annotations"], 1):
            annotation["id"] = number
        (self.folder / "truth.json").write_text(json.dumps(self.truth))
        keys = {"val": {"images": str(self.images), "annotations": str(self.folder / "truth.json")}}
        if "keypoints" in self.truth["categories"][0]:
            keys |= {"kpt_shape": [len(SIGMAS), 3], "kpt_oks_sigmas": SIGMAS}
        (self.folder / "data.yaml").write_text(json.dumps(keys))
        flags = ("--data", self.folder / "data.yaml", "--device", "cpu", "--json", "--conf", 1e-5, "--max-det", MAX_DET)
        output = self.yolamp("val", "--weights", self.weights, *flags, "--save-json", self.folder / "results.json")
        return json.loads(output.stdout), json.loads((self.folder / "results.json").read_text())

    def annotate_near_predictions(self, geometry_near):
        for result in self.validate()[1]:
            if min(result["bbox"][2:]) < 8 or self.random.random() > 0.2 or not (geometry := geometry_near(result)):
                continue
            copied = {key: result[key] for key in ("image_id", "category_id", "bbox")}
            area = self.random.uniform(0.2, 0.9) * np.prod(result["bbox"][2:])
            self.truth["annotations"].append(copied | {"area": area, "iscrowd": int(self.random.random() < 0.1)} | geometry)

    def assert_equal_scores(self, key, kind, evaluator=COCOeval):
        ours, results = self.validate()
        truth = COCO(str(self.folder / "truth.json"))
        evaluation = evaluator(truth, truth.loadRes(results), kind)
        evaluation.params.areaRng = evaluation.params.areaRng[:1]
        evaluation.params.maxDets = [20 if kind == "keypoints" else MAX_DET]
        evaluation.params.kpt_oks_sigmas = np.array(SIGMAS)
        evaluation.evaluate()
        evaluation.accumulate()
        precision = evaluation.eval["precision"][:, :, :, 0, 0]
        for row, expected in [(ours, precision), *((row, precision[..., row["class"]]) for row in ours["classes"])]:
            scores = row[key] if key else row
            assert scores["map50_95"] == pytest.approx(expected[expected > -1].mean(), abs=1e-6)
            assert scores["map50"] == pytest.approx(expected[0][expected[0] > -1].mean(), abs=1e-6)
        assert 0.01 < precision.mean() < precision[0].mean()


@pytest.fixture
def scoring(yolamp, checkpoint, shared, tmp_path):
    def of(model, annotations):
        truth = json.loads((shared / "data" / annotations).read_text())
        truth["categories"] = [{"id": i, "name": name} for i, name in enumerate(trained.NAMES)]
        for i, annotation in enumerate(truth["annotations"]):
            annotation["category_id"] = i % len(trained.NAMES)
        return Scoring(yolamp, checkpoint(model), shared / "data/coco-val50/val2017", truth, tmp_path)

    return of


def test_mask_map_equals_pycocotools(scoring):
    case = scoring("yolo11n-seg", "coco-val50/annotations/instances_val2017.json")

    def mask_near(result):
        mask = np.ascontiguousarray(coco_masks.decode(result["segmentation"]))
        outlines = [cv2.approxPolyDP(one, 3, True) for one in cv2.findContours(mask, cv2.RETR_LIST, 1)[0]]
        polygons = [(one + case.random.normal(0, 5, one.shape)).round(1).ravel().tolist() for one in outlines if len(one) > 2]
        if not polygons or case.random.random() < 0.8:
            return polygons and {"segmentation": polygons}
        runs = coco_masks.merge(coco_masks.frPyObjects(polygons, *mask.shape))
        return coco_masks.area(runs) and {"segmentation": runs | {"counts": runs["counts"].decode()}}

    case.annotate_near_predictions(mask_near)
    case.assert_equal_scores("mask", "segm")


def test_keypoint_map_equals_pycocotools(scoring):
    case = scoring("yolo11n-pose", "coco-val50-keypoints.json")

    def as_coco(points):
        points = np.where(points[:, 2:] > 0, points, 0)
        return {"keypoints": points.ravel().tolist(), "num_keypoints": int(np.sum(points[:, 2] > 0))}

    def keypoints_near(result):
        points = np.reshape(result["keypoints"], (-1, 3))
        points[:, :2] += case.random.normal(0, 0.03, (len(points), 2)) * result["bbox"][2:]
        points[:, :2] = points[:, :2].clip(1, np.subtract(case.sizes[result["image_id"]][::-1], 1))
        points[:, 2] = case.random.integers(0, 3, len(points)) * (case.random.random() < 0.8)
        return as_coco(points)

    for category in case.truth["categories"]:
        category["keypoints"] = list("abcd")
    for annotation in case.truth["annotations"]:
        annotation |= as_coco(np.reshape(annotation["keypoints"], (-1, 3))[5:9])
    case.annotate_near_predictions(keypoints_near)
    case.assert_equal_scores("pose", "keypoints")


class ShapelyEvaluation(COCOeval):
    def computeIoU(self, image, category):
        found = sorted(self._dts[image, category], key=lambda result: -result["score"])
        ours = np.array([shapely.Polygon(np.reshape(result["poly"], (4, 2))) for result in found], object)[:, None]
        labels = self._gts[image, category]
        true = np.array([shapely.Polygon(np.reshape(label["segmentation"], (4, 2))) for label in labels], object)
        shared = shapely.area(shapely.intersection(ours, true))
        is_crowd = np.array([label["iscrowd"] for label in labels], bool)
        return shared / np.where(is_crowd, shapely.area(ours), shapely.area(ours) + shapely.area(true) - shared)


def test_oriented_map_equals_that_of_shapelys_overlaps(scoring):
    case = scoring("yolo11n-obb", "coco-val50/annotations/instances_val2017.json")

    def rectangle(x, y, width, height, angle):
        return {"segmentation": [cv2.boxPoints(((x, y), (width, height), np.degrees(angle))).ravel().tolist()]}

    def rectangle_near(result):
        width, height = result["rbox"][2:4]
        return rectangle(*(result["rbox"] + case.random.normal(0, 0.08, 5) * [width, height, width, height, 2]))

    for annotation in case.truth["annotations"]:
        x, y, width, height = annotation["bbox"]
        annotation |= rectangle(x + width / 2, y + height / 2, width, height, case.random.normal(0, 0.2))
    case.annotate_near_predictions(rectangle_near)
    case.assert_equal_scores(None, "bbox", ShapelyEvaluation)
