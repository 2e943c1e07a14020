"""Our models against Ultralytics' own: their parameters, and one whole step in float64."""

import json

import cv2
import numpy as np
import pytest
import torch
from parity import (
    GAINS,
    expect_the_same_parameters,
    expect_the_same_step,
    settle_fresh_model,
)
from safetensors.numpy import save_file
from trained import FAMILIES, write_dataset
from ultralytics.nn.modules import C2
from ultralytics.nn.tasks import DetectionModel

MODELS = [
    (ours.format(scale), theirs.format(scale))
    for ours, theirs, scales in [
        ("yolov5{}u", "v5/yolov5{}", "nsmlx"),
        ("yolov8{}", "v8/yolov8{}", "nsmlx"),
        ("yolov9{}", "v9/yolov9{}", "tsmc"),
        ("yolov10{}", "v10/yolov10{}", "nsmblx"),
        ("yolo11{}", "11/yolo11{}", "nsmlx"),
        ("yolo26{}", "26/yolo26{}", "nsmlx"),
    ]
    for scale in scales
]


@pytest.mark.parametrize("ours, theirs", MODELS)
def test_parameters_have_the_same_names_shapes_and_count(program, ours, theirs):
    expect_the_same_parameters(program("tests/step"), ours, theirs)


@pytest.fixture(scope="module")
def batch(tmp_path_factory):
    """Photographs stretched as no checkpoint saw them. One has no labels, and the others have small boxes too."""
    folder = write_dataset(tmp_path_factory.mktemp("batch") / "photos").parent
    stems = ["bus", "bus-mirrored", "zidane"]
    images = [cv2.resize(cv2.imread(str(folder / "images" / f"{stem}.jpg")), (128, 96))[..., ::-1] for stem in stems]
    rows = [[i, *row] for i in (0, 2) for row in np.loadtxt(folder / "labels" / f"{stems[i]}.txt")]
    rows.append([2, 3, 0.81, 0.33, 0.03, 0.05])
    # Sides of 8 to 16 pixels, which 8.4.25 did not widen for assignment.
    rows[:0] = [[0, 1, 0.13, 0.41, 9 / 128, 14 / 96], [0, 2, 0.92, 0.47, 11 / 128, 40 / 96]]
    rows.append([2, 3, 0.39, 0.81, 15 / 128, 10 / 96])
    tensors = {"images": np.stack(images), "targets": np.float32(rows), "gains": np.float32(list(GAINS.values()))}
    save_file(tensors, folder / "batch.safetensors")
    return folder / "batch.safetensors"


@pytest.mark.parametrize("family", FAMILIES)
def test_outputs_losses_and_gradients_match(program, checkpoint, batch, tmp_path, backend, family):
    suffix, device, environment = backend
    step = program(f"tests/step{suffix}")
    expect_the_same_step(step, checkpoint(family), device, batch, tmp_path / "result", environment)


@pytest.fixture(scope="module", params=["yolov9c", "yolov10m"])
def fresh_weights(request, batch):
    """Only yolov9c has ADown, and yolov10m has odd widths. Training them would take long, so the weights are fresh."""
    torch.manual_seed(0)
    model = DetectionModel(f"{request.param}.yaml", nc=4, verbose=False).train()
    settle_fresh_model(model, batch)
    path = batch.with_name(f"{request.param}.pt")
    torch.save({"model": model, "ema": None}, path)
    return path


def test_the_blocks_of_larger_scales_match(program, batch, tmp_path, backend, fresh_weights):
    suffix, device, environment = backend
    step = program(f"tests/step{suffix}")
    expect_the_same_step(step, fresh_weights, device, batch, tmp_path / "result", environment)


def test_a_checkpoint_in_the_form_of_8_0_computes_what_its_modules_do(program, checkpoint, batch, tmp_path):
    """Releases that old cannot be run offline, so this imitates the published yolov8n.pt."""
    saved = torch.load(checkpoint("yolov8n"), weights_only=False)
    pool, yaml = saved["model"].model[9], saved["model"].yaml
    del pool.n, pool.add, yaml["channels"], yaml["scales"], yaml["scale"], yaml["yaml_file"]
    yaml.update(ch=3, depth_multiple=0.33, width_multiple=0.25)
    torch.save(saved, tmp_path / "old.pt")
    expect_the_same_step(program("tests/step"), tmp_path / "old.pt", "cpu", batch, tmp_path / "result")


def test_c2_of_the_p6_models_computes_what_its_module_does(program, checkpoint, batch, tmp_path):
    """The neck's first C2f becomes a C2, and keeps what it has learnt as far as that fits."""
    saved = torch.load(checkpoint("yolov8n"), weights_only=False)
    layer = saved["model"].model[12]
    layer.__class__, layer.m = C2, torch.nn.Sequential(*layer.m)
    layer.cv2.conv.weight = torch.nn.Parameter(layer.cv2.conv.weight[:, layer.c :].clone())
    saved["model"].yaml["head"][2][2:] = ["C2", [512, False]]
    torch.save(saved, tmp_path / "c2.pt")
    expect_the_same_step(program("tests/step"), tmp_path / "c2.pt", "cpu", batch, tmp_path / "result")


@pytest.mark.parametrize("family", FAMILIES)
def test_the_self_check_accepts_each_precision(program, checkpoint, backend, family):
    suffix, device, environment = backend
    yolamp = program("tests/yolamp-sim" if suffix else "bin/yolamp")
    options = ["--weights", checkpoint(family), "--device", device, "--imgsz", 64, "--batch-size", 2]
    report = json.loads(yolamp("doctor", *options, "--amp", "auto", "--json", env=environment).stdout)
    examined = report["devices"][0] if suffix else report["cpu"]
    assert examined["usable"], examined["reason"]
    candidates = examined["amp"]["candidates"]
    assert [each["precision"] for each in candidates if each["passed"]] == ["fp16", "bf16", "fp32"], candidates
