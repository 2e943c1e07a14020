"""Whole runs in the key=value form against Ultralytics' own trainer, with the same keys and the same batches."""

import csv
import functools
import os
from pathlib import Path
from unittest import mock

import cv2
import numpy as np
import pytest
import torch
import ultralytics
import yaml
from safetensors.numpy import load_file
from trained import KEYPOINTS, write_dataset
from ultralytics.nn.tasks import DetectionModel, PoseModel

UPDATES = 20
# An epoch is one batch without augmentation, so the order of the images does not matter.
KEYS = {
    "optimizer": "MuSGD",
    "imgsz": 64,
    "epochs": UPDATES,
    "batch": 4,
    "nbs": 4,
    # At the default rates, four images make a run so sensitive to rounding that Ultralytics strays by up to 1e-2 from
    # its own trajectory when PyTorch takes other convolution kernels.
    "lr0": 0.001,
    "warmup_bias_lr": 0.01,
    "cls_pw": 0.7,
    **dict.fromkeys(["mosaic", "close_mosaic", "hsv_h", "hsv_s", "hsv_v", "translate", "scale", "fliplr"], 0),
    **dict.fromkeys(["amp", "val", "plots"], False),
}
# It has wide, tall and depthwise weights, attention, and with five classes, padding.
SMALL_MODEL = """
nc: 5
backbone:
  - [-1, 1, Conv, [8, 3, 2]]
  - [-1, 1, Conv, [16, 3, 2]]
  - [-1, 1, Conv, [16, 3, 2]]
  - [-1, 1, C3k2, [16]]
  - [-1, 1, Conv, [128, 3, 2]]
  - [-1, 1, C2PSA, [128]]
head:
  - [[3, 5], 1, Detect, [nc]]
"""
CASES = {
    "plain": ("reg_max: 4", None),
    "end_to_end": ("reg_max: 1\nend2end: true", [2, "5.cv1", "6.cv2.0"]),
    # Its flow has Linear layers.
    "pose": (f"reg_max: 1\nend2end: true\nkpt_shape: [{len(KEYPOINTS)}, 3]", ["6.flow_model.t.2", "6.cv4_sigma.0"]),
}


def write_squares(folder, task):
    """Photographs that neither side has to resize. The classes differ in frequency, and the last has no box."""
    data = write_dataset(folder / task, task)
    for path in list((data.parent / "images").iterdir()):
        cv2.imwrite(str(path.with_suffix(".png")), cv2.resize(cv2.imread(str(path)), (KEYS["imgsz"],) * 2))
        path.unlink()
    data.write_text(yaml.safe_dump(yaml.safe_load(data.read_text()) | {"names": list("abcde")}))
    return data


@pytest.fixture(scope="module")
def squares(tmp_path_factory):
    return write_squares(tmp_path_factory.mktemp("recipe"), "detect")


def task_of(case):
    return "pose" if case == "pose" else "detect"


@functools.cache
def small_weights(case, folder):
    torch.manual_seed(0)
    kind, head = (PoseModel, "Pose26, [nc, kpt_shape]") if case == "pose" else (DetectionModel, "Detect, [nc]")
    model = kind(yaml.safe_load(CASES[case][0] + SMALL_MODEL.replace("Detect, [nc]", head)), verbose=False)
    model.names = dict(enumerate("abcde"))
    torch.save({"model": model, "ema": None, "train_args": {"task": task_of(case)}}, folder / f"{case}.pt")
    return folder / f"{case}.pt"


def arrays_of(model):
    return {name: tensor.detach().numpy().copy() for name, tensor in model.state_dict().items()}


@functools.cache
def their_run(weights, data, freeze):
    """The weights at the start, the weights and their EMA at the end, and each update's loss terms."""
    run = {"losses": []}

    def after_epoch(trainer):
        run["losses"].append([float(term) for term in trainer.tloss.values()])
        run.update(model=arrays_of(trainer.model), average=arrays_of(trainer.ema.ema))

    model = ultralytics.YOLO(weights)
    model.add_callback("on_train_start", lambda trainer: run.update(start=arrays_of(trainer.model)))
    model.add_callback("on_train_epoch_end", after_epoch)
    # Their Newton-Schulz iteration is in bf16, whose rounding no other program could follow.
    with mock.patch.object(torch.Tensor, "bfloat16", torch.Tensor.float):
        options = {"freeze": yaml.safe_load(freeze), "device": "cpu", "save": False, "verbose": False}
        model.train(data=str(data), project=str(data.parent / "theirs"), **options, **KEYS)
    return run


def expect_the_same_run(yolamp, device, weights, data, freeze, folder: Path, environment=None):
    expected = their_run(weights, data, yaml.safe_dump(freeze))
    keys = KEYS | {"model": weights, "data": data, "freeze": freeze, "device": device, "save_dir": folder}
    flags = ["--no-tf32", "--no-self-check", "--nosave"]
    yolamp("train", *(f"{key}={value}" for key, value in keys.items()), *flags, env=environment)
    saved = load_file(folder / "checkpoint.safetensors")
    with open(folder / "results.csv") as results:
        columns = [f"train/{term}_loss" for term in ("box", "pose", "kobj", "cls", "dfl", "rle")]
        losses = [[float(row[column]) for column in columns if column in row] for row in csv.DictReader(results)]
    assert len(losses) == UPDATES
    errors = {"losses": np.max(abs(np.divide(losses, expected["losses"]) - 1))}

    # The error is measured against the way that the weights have come, which is far less than their size.
    start = expected["start"]
    learned = [name for name in start if not name.endswith("num_batches_tracked")]
    for part in ("model", "average"):
        for kind, is_statistic in (("weights", False), ("statistics", True)):
            names = [name for name in learned if ("running_" in name) == is_statistic]
            error = np.concatenate([(saved[f"{part}/{name}"] - expected[part][name]).ravel() for name in names])
            way = np.concatenate([(start[name] - expected[part][name]).ravel() for name in names])
            errors[f"{part} {kind}"] = np.linalg.norm(error) / np.linalg.norm(way)
    print({name: f"{error:.1e}" for name, error in errors.items()})
    assert not {name: error for name, error in errors.items() if not error <= 1e-3}
    frozen = tuple(f"model.{part}." for part in freeze or [])
    assert all(np.array_equal(saved[f"model/{name}"], start[name]) for name in learned if name.startswith(frozen))


@pytest.mark.parametrize("case", CASES)
def test_musgd_follows_their_trajectory(yolamp, squares, tmp_path, case):
    weights = small_weights(case, squares.parent)
    data = write_squares(squares.parent, "pose") if case == "pose" else squares
    expect_the_same_run(yolamp, "cpu", weights, data, CASES[case][1], tmp_path / "run")


def test_musgd_follows_their_trajectory_on_the_simulated_gpu(program, simulator_is_built, squares, tmp_path):
    if not simulator_is_built:
        pytest.skip("this build has no CUDA, and so no simulated GPU")
    environment = {name: value for name, value in os.environ.items() if name != "CUDA_VISIBLE_DEVICES"}
    weights, freeze = small_weights("end_to_end", squares.parent), CASES["end_to_end"][1]
    expect_the_same_run(program("tests/yolamp-sim"), 0, weights, squares, freeze, tmp_path / "run", environment)
