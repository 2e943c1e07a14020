"""`yolamp detect` finds what Ultralytics' own prediction finds."""

import json

import numpy as np
import pytest
from PIL import Image
from trained import IMAGE_SIZE
from ultralytics import YOLO

EXIF_ORIENTATION = 0x0112


def scaled_by_axis(image):
    """Our boxes as 8.4.190 maps them back to the image: by each side's rounded size, where we use one factor."""
    sides = np.array([image["width"], image["height"]] * 2)
    exact = sides * IMAGE_SIZE / sides.max()
    boxes = np.reshape([row["xyxy"] for row in image["detections"]], (-1, 4))
    return np.minimum(boxes * exact / exact.round(), sides)


@pytest.mark.parametrize(
    "family, end2end",
    [("yolov8n", True), ("yolo11n", False), ("yolov10n", True), ("yolov10n", False), ("yolo26n", True), ("yolo26n", False)],
)
def test_boxes_equal_those_of_ultralytics(yolamp, checkpoint, photos, family, end2end):
    images = photos / "images"
    # An odd size that must be scaled, stored on its side.
    exif = Image.Exif()
    exif[EXIF_ORIENTATION] = 6
    turned = Image.open(images / "zidane.jpg").resize((311, 175)).transpose(Image.Transpose.ROTATE_90)
    turned.save(images / "turned.jpg", exif=exif, quality=95)

    model = YOLO(checkpoint(family))
    branch, nms = ([], False) if end2end else (["--no-end2end"], None)
    for rect in (False, True):
        flags = ("--source", images, "--device", "cpu", "--nosave", "--json", "--conf", 0.05, *["--rect"] * rect)
        found = json.loads(yolamp("detect", "--weights", checkpoint(family), *flags, *branch).stdout)
        assert len(found) == 5 and (rect or all(image["detections"] for image in found))
        for image in found:
            (theirs,) = model.predict(image["image"], conf=0.05, rect=rect, nms=nms, device="cpu", verbose=False)
            assert (image["height"], image["width"]) == theirs.orig_shape
            ours = image["detections"]
            assert [row["name"] for row in ours] == [theirs.names[int(number)] for number in theirs.boxes.cls]
            np.testing.assert_allclose([row["confidence"] for row in ours], theirs.boxes.conf, atol=1e-3)
            np.testing.assert_allclose(scaled_by_axis(image), theirs.boxes.xyxy, atol=0.05)
