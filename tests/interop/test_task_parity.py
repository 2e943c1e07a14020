"""Our models for oriented boxes, masks and keypoints against Ultralytics' own."""

import json

import cv2
import numpy as np
import pytest
import torch
import yaml
from parity import (
    GAINS,
    expect_the_same_parameters,
    expect_the_same_step,
    settle_fresh_model,
)
from safetensors.numpy import save_file
from ultralytics.nn.tasks import OBBModel, PoseModel, SegmentationModel
from ultralytics.utils import ASSETS

FOLDERS = {"yolov8": "v8", "yolo11": "11", "yolo26": "26"}
TASKS = [
    "obb",
    "seg",
    "pose",
]
# Each model with the keypoints that it is built for.
CASES = [
    *((f"{family}n-{task}", (17, 3)) for family in FOLDERS for task in TASKS),
    ("yolov8n-pose", (5, 2)),
    ("yolo26n-pose", (4, 2)),
]
HEIGHT, WIDTH = 96, 128
CLASSES = 4
# Rows of image, class, centre, size and angle, in pixels and radians. The second image has no objects. Some overlap,
# and some are small enough to be widened for assignment.
OBJECTS = [
    (0, 0, 66.3, 43.1, 97.7, 51.3, 0.31),
    (0, 1, 29.2, 58.4, 41.1, 33.6, 2.03),
    (0, 2, 110.6, 70.3, 14.2, 11.3, -0.52),
    (2, 1, 88.1, 49.7, 61.4, 58.2, 1.21),
    (2, 3, 47.4, 51.8, 70.9, 27.5, -0.17),
    (2, 2, 21.7, 17.2, 33.8, 12.6, 0.93),
]


@pytest.mark.parametrize("scale", "nsmlx")
@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("family", FOLDERS)
def test_parameters_have_the_same_names_shapes_and_count(program, family, task, scale):
    name = f"{family}{scale}-{task}"
    expect_the_same_parameters(program("tests/step"), name, f"{FOLDERS[family]}/{name}")


def write_batch(path, task, keypoint_shape):
    photos = [cv2.resize(cv2.imread(str(ASSETS / f"{name}.jpg")), (WIDTH, HEIGHT)) for name in ("bus", "zidane")]
    targets = np.float32(OBJECTS) / np.float32([1, 1, WIDTH, HEIGHT, WIDTH, HEIGHT, 1])
    tensors = {
        "images": np.stack([photos[0], photos[0][:, ::-1], photos[1]])[..., ::-1].copy(),
        "targets": targets if task == "obb" else targets[:, :6].copy(),
        "gains": np.float32(list(GAINS.values())),
    }
    if task == "seg":
        tensors["masks"] = masks = np.zeros((3, HEIGHT // 4, WIDTH // 4), np.uint8)
        for index, (image, _, x, y, width, height, _) in enumerate(OBJECTS):
            owner = 1 + sum(other[0] == image for other in OBJECTS[:index])
            cv2.ellipse(masks[image], ((x / 4, y / 4), (width / 4, height / 4), 0), owner, cv2.FILLED)
    if task == "pose":
        random = np.random.default_rng(0)
        shape = (len(targets), keypoint_shape[0])
        places = targets[:, None, 2:4] + targets[:, None, 4:6] * random.uniform(-0.5, 0.5, (*shape, 2))
        visibility = random.integers(0, 3, (*shape, 1)) if keypoint_shape[1] == 3 else np.ones((*shape, 1))
        visibility[1] = 0  # an object without any labelled keypoint
        tensors["keypoints"] = np.float32(np.concatenate([places, visibility], axis=2))
    save_file(tensors, path)


@pytest.fixture(scope="module", params=CASES, ids=lambda case: f"{case[0]}-{case[1][0]}x{case[1][1]}")
def case(request, tmp_path_factory):
    """The paths of fresh weights, as a .pt with our own format beside it, and of a batch for them."""
    name, keypoint_shape = request.param
    task = name.split("-")[1]
    folder = tmp_path_factory.mktemp(name)
    write_batch(folder / "batch", task, keypoint_shape)
    torch.manual_seed(0)
    options = {"data_kpt_shape": list(keypoint_shape)} if task == "pose" else {}
    kind = {"obb": OBBModel, "seg": SegmentationModel, "pose": PoseModel}[task]
    model = kind(f"{name}.yaml", nc=CLASSES, verbose=False, **options).train()
    # The branches start as copies, and some layers near 0. Either could hide a fault.
    with torch.no_grad():
        for parameter in model.model[-1].parameters():
            parameter += 0.05 * torch.randn_like(parameter) * parameter.requires_grad
    settle_fresh_model(model, folder / "batch")
    torch.save({"model": model, "ema": None}, folder / "weights.pt")
    pool = next(module for module in model.modules() if type(module).__name__ == "SPPF")
    architecture = model.yaml | {"sppf_activation": not isinstance(pool.cv1.act, torch.nn.Identity)}
    metadata = {
        "yolamp_format": "weights",
        "yolamp_format_version": "1",
        "architecture": yaml.safe_dump(architecture),
        "names": json.dumps([str(index) for index in range(CLASSES)]),
        "image_size": str(WIDTH),
    }
    tensors = {key: tensor.float().numpy() for key, tensor in model.state_dict().items()}
    save_file(tensors, folder / "weights.safetensors", metadata)
    return folder / "weights.pt", folder / "batch"


def test_outputs_losses_and_gradients_match(program, case, tmp_path, backend):
    suffix, device, environment = backend
    weights, batch = case
    expect_the_same_step(program(f"tests/step{suffix}"), weights, device, batch, tmp_path / "result", environment)
