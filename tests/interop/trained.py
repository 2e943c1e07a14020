"""Checkpoints that Ultralytics' own trainer saves after it has learnt four photographs by heart."""

import hashlib
import json
import shutil
from pathlib import Path

import cv2
import filelock
import numpy as np
import torch
import ultralytics
from ultralytics.utils import ASSETS

FAMILIES = ["yolov8n", "yolov9t", "yolov10n", "yolo11n", "yolo26n"]
END_TO_END = ["yolov10n", "yolo26n"]
# Each is something else, or broken, after a careless trip through YAML or a Python literal.
NAMES = ["02146", "no", "café", "it's"]
IMAGE_SIZE = 128

# The two photographs that come with Ultralytics: the size that we shrink each to, and model-labelled rows of class,
# left, top, right and bottom in the original's pixels.
PHOTOS = {
    "bus": (
        (150, 200),
        [(0, 22, 231, 805, 756), (1, 48, 398, 245, 902), (1, 669, 392, 809, 877), (2, 221, 405, 344, 857)],
    ),
    "zidane": ((208, 117), [(1, 748, 41, 1148, 711), (2, 148, 203, 1125, 715), (3, 437, 434, 524, 717)]),
}

# One batch to an epoch, and always the same, so that the running statistics settle.
RECIPE = {
    "imgsz": IMAGE_SIZE,
    "epochs": 80,
    "batch": 4,
    "nbs": 4,
    "optimizer": "AdamW",
    "lr0": 0.004,
    "lrf": 0.02,
    "momentum": 0.8,
    "warmup_epochs": 0,
    **dict.fromkeys(["mosaic", "close_mosaic", "hsv_h", "hsv_s", "hsv_v", "translate", "scale", "fliplr"], 0),
    **dict.fromkeys(["amp", "val", "save", "plots", "verbose", "pretrained"], False),
}

# A model for another task starts from its family's detector, and trains only its head.
TASKS = {"obb": "obb", "seg": "segment", "pose": "pose"}
HEAD_RECIPE = {"epochs": 25, "lr0": 0.01}
# Each task's shapes are made up from the boxes. These are in shares of a box, with no symmetry that could hide a fault.
POLYGON = [(0.3, 0), (1, 0.2), (0.9, 1), (0.5, 0.7), (0, 0.9)]
KEYPOINTS = [(0.5, 0.1, 2), (0.2, 0.5, 2), (0.8, 0.6, 1), (0.4, 0.9, 0)]  # with their visibility
FLIP_IDX = [0, 2, 1, 3]
DEGREES = [20, -15, 30, 60]  # by which the oriented box of each class is turned


def task_of(model):
    return TASKS.get(model.partition("-")[2], "detect")


def shape_in(box, kind, task):
    """The (x, y) of each corner or keypoint, in the pixels of `box`, which is left, top, right and bottom."""
    corner, size = np.array(box[:2]), np.subtract(box[2:], box[:2])
    if task != "obb":
        return corner + size * np.array(POLYGON if task == "segment" else KEYPOINTS)[:, :2]
    turned = cv2.boxPoints(((0, 0), size.tolist(), DEGREES[kind]))
    return corner + size / 2 + turned * min(size / np.ptp(turned, axis=0))


def label_row(kind, box, size, mirrored, task):
    (left, top, right, bottom), (width, height) = box, size
    x, y = (left + right) / 2 / width, (top + bottom) / 2 / height
    row = [kind, 1 - x if mirrored else x, y, (right - left) / width, (bottom - top) / height]
    if task == "detect":
        return row
    points = shape_in(box, kind, task) / size
    if mirrored:
        points[:, 0] = 1 - points[:, 0]
    if task == "pose":
        return [*row, *(value for point, (*_, seen) in zip(points, KEYPOINTS, strict=True) for value in (*point, seen))]
    return [kind, *points.flat]


def write_dataset(folder, task="detect"):
    """Writes each photograph and its mirror image in the YOLO layout, and returns the path of data.yaml."""
    for part in ("images", "labels"):
        (folder / part).mkdir(parents=True)
    for name, (size, boxes) in PHOTOS.items():
        photo = cv2.imread(str(ASSETS / f"{name}.jpg"))
        height, width = photo.shape[:2]
        small = cv2.resize(photo, size, interpolation=cv2.INTER_AREA)
        for stem, mirrored in ((name, False), (f"{name}-mirrored", True)):
            cv2.imwrite(str(folder / "images" / f"{stem}.jpg"), cv2.flip(small, 1) if mirrored else small)
            with open(folder / "labels" / f"{stem}.txt", "w") as labels:
                for kind, *box in boxes:
                    print(*label_row(kind, box, (width, height), mirrored, task), file=labels)
    description = {"train": "images", "val": "images", "names": NAMES}
    if task == "pose":
        description |= {"kpt_shape": [len(KEYPOINTS), 3], "flip_idx": FLIP_IDX}
    (folder / "data.yaml").write_text(json.dumps(description, ensure_ascii=False), encoding="utf-8")
    return folder / "data.yaml"


def train(family, folder, detector):
    def prepare(trainer):
        torch.set_num_threads(1)
        for module in trainer.model.modules():
            if isinstance(module, torch.nn.BatchNorm2d):
                module.momentum = 0.5

    model = ultralytics.YOLO(f"{family}.yaml")
    model.add_callback("on_train_start", prepare)
    # The last save, before the trainer strips it, is what a killed run leaves.
    model.add_callback("on_model_save", lambda trainer: shutil.copy(trainer.last, folder / "interrupted.pt"))
    recipe = RECIPE
    if detector:
        recipe = RECIPE | HEAD_RECIPE | {"pretrained": str(detector), "freeze": len(model.model.model) - 1}
    data = write_dataset(folder / "data", task_of(family))
    model.train(data=str(data), project=str(folder), name="run", device="cpu", **recipe)
    (folder / "run/weights/best.pt").rename(folder / f"{family}.pt")
    shutil.rmtree(folder / "run")
    shutil.rmtree(folder / "data")


def checkpoint(family, cache: Path):
    """The finished run's checkpoint, trained now unless `cache` has it. interrupted.pt lies beside it."""
    detector = checkpoint(family.partition("-")[0], cache) if "-" in family else None
    shapes = [HEAD_RECIPE, POLYGON, KEYPOINTS, DEGREES] if detector else []
    recipe = json.dumps([RECIPE, PHOTOS, NAMES, ultralytics.__version__, *shapes])
    folder = cache / f"{family}-{hashlib.sha256(recipe.encode()).hexdigest()[:12]}"
    cache.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(f"{folder}.lock"):
        if not (folder / f"{family}.pt").exists():
            shutil.rmtree(folder, ignore_errors=True)
            train(family, folder, detector)
    return folder / f"{family}.pt"
