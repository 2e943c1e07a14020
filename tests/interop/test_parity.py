"""Our models against Ultralytics' own: their parameters, and one whole step in float64."""

import copy
import functools
import json
import os
from unittest import mock

import cv2
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from safetensors.numpy import load_file, save_file
from trained import FAMILIES, write_dataset
from ultralytics.cfg import get_cfg
from ultralytics.nn.modules import C2
from ultralytics.nn.tasks import DetectionModel, parse_model, yaml_model_load
from ultralytics.utils import ROOT
from ultralytics.utils.ops import xyxy2xywh

GAINS = {"box": 7.5, "cls": 0.5, "dfl": 1.5}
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
    path = ROOT / "cfg/models" / f"{theirs}.yaml"
    with torch.device("meta"):
        layers, _ = parse_model(yaml_model_load(path), 3, verbose=False)
    shapes = {
        f"model.{name}": list(tensor.shape)
        for name, tensor in layers.state_dict().items()
        if not name.endswith(("num_batches_tracked", "dfl.conv.weight"))
    }
    expected = {"count": sum(parameter.numel() for parameter in layers.parameters()), "shapes": shapes}
    # Both the built-in model, and Ultralytics' own file.
    built = json.loads(program("tests/step")("shapes", ours, path).stdout)
    assert list(built.values()) == [expected, expected]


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


@functools.cache
def reference_step(weights, batch):
    tensors = {name: torch.from_numpy(values).double() for name, values in load_file(batch).items()}
    images, targets = tensors["images"].permute(0, 3, 1, 2) / 255, tensors["targets"]
    saved = torch.load(weights, weights_only=False)
    model = (saved["ema"] or saved["model"]).double().requires_grad_()
    model.args, model.criterion = get_cfg(overrides=GAINS), None
    head = model.model[-1]
    head.end2end = two_branches = hasattr(head, "one2one_cv2")
    head.shape = None  # forgets the grid that it cached in 16 bits
    torch.set_default_dtype(torch.float64)  # the loss makes tensors of its own
    try:
        with torch.no_grad():
            logits = model.eval()(images)[1]
            rows = head._inference(logits["one2one"] if two_branches else logits).transpose(1, 2)
        labels = {"batch_idx": targets[:, 0], "cls": targets[:, 1], "bboxes": targets[:, 2:]}
        loss, terms = model.train()({"img": images, **labels})
        loss.sum().backward()
    finally:
        torch.set_default_dtype(torch.float32)
    result = {"boxes": xyxy2xywh(rows[..., :4]) if two_branches else rows[..., :4], "scores": rows[..., 4:]}
    result["loss"] = torch.stack(list(terms.values()))
    result |= {f"grad.{name}": p.grad for name, p in model.named_parameters() if ".dfl." not in name}
    result |= {f"after.{name}": buffer for name, buffer in model.named_buffers() if ".running_" in name}
    return {name: tensor.numpy() for name, tensor in result.items()}


def expect_the_same_step(step, weights, device, batch, result, environment=None):
    expected = reference_step(weights, batch)
    norm = np.linalg.norm
    scores = expected["scores"]
    assert norm(scores[0] - scores[2]) > 0.1 * norm(scores[0]), "the checkpoint ignores the image"

    step("run", weights, device, batch, result, env=environment)
    actual = load_file(result)
    rows = actual.pop("predictions").reshape(*scores.shape[:2], -1)
    actual |= {"boxes": rows[..., :4], "scores": rows[..., 4:5] * rows[..., 5:]}
    assert actual.keys() == expected.keys()

    # Some gradients are truly zero, so each may also be off by 1e-6 of the whole.
    whole = norm([norm(values) for name, values in expected.items() if name.startswith("grad.")])
    errors = {
        name: norm(actual[name] - values) / (norm(values) + (1e-3 * whole if name.startswith("grad.") else 0))
        for name, values in expected.items()
    }
    errors["loss"] = np.max(abs(actual["loss"] / expected["loss"] - 1))
    errors["scores.largest"] = np.max(abs(actual["scores"] - scores))
    for group in ("boxes", "scores", "loss", "grad", "after"):
        print(f"{group}: {max(error for name, error in errors.items() if name.startswith(group)):.1e}")
    assert not {name: error for name, error in errors.items() if not error <= 1e-3}


@pytest.fixture(params=["cpu", "simulated"])
def backend(request, simulator_is_built):
    """The suffix of the executables, the device and their environment."""
    if request.param == "cpu":
        return "", "cpu", None
    if not simulator_is_built:
        pytest.skip("this build has no CUDA, and so no simulated GPU")
    return "-sim", "0", {name: value for name, value in os.environ.items() if name != "CUDA_VISIBLE_DEVICES"}


@pytest.mark.parametrize("family", FAMILIES)
def test_outputs_losses_and_gradients_match(program, checkpoint, batch, tmp_path, backend, family):
    suffix, device, environment = backend
    step = program(f"tests/step{suffix}")
    expect_the_same_step(step, checkpoint(family), device, batch, tmp_path / "result", environment)


def closest_race(model, images):
    """The least lead of a max pool's winner. Exact ties do not count, since every precision breaks them alike."""
    leads = []

    def max_pool2d(x, kernel, stride, padding, *more, pool=F.max_pool2d, **options):
        planes = F.pad(x, [padding] * 4, value=-torch.inf).flatten(0, 1)[:, None]
        first, second = F.unfold(planes, kernel, stride=stride).topk(2, dim=1).values.unbind(1)
        leads.append((first - second)[first > second])
        return pool(x, kernel, stride, padding, *more, **options)

    with mock.patch.object(F, "max_pool2d", max_pool2d), torch.no_grad():
        copy.deepcopy(model).double()(images.double())
    return torch.cat(leads).min()


@pytest.fixture(scope="module", params=["yolov9c", "yolov10m"])
def fresh_weights(request, batch):
    """Only yolov9c has ADown, and yolov10m has odd widths. Training them would take long, so the weights are fresh."""
    torch.manual_seed(0)
    model = DetectionModel(f"{request.param}.yaml", nc=4, verbose=False).train()
    norms = [module for module in model.modules() if isinstance(module, torch.nn.BatchNorm2d)]
    images = torch.from_numpy(load_file(batch)["images"]).permute(0, 3, 1, 2) / 255
    # If rounding can change a max pool's winner, the gradient has two right values. Such weights are drawn again.
    for _ in range(500):
        # With biases of 0, a layer that follows a batch norm has a mean of 0, whose relative error is all rounding.
        # With gains of 1, a fresh network this deep amplifies rounding errors a thousandfold.
        for norm in norms:
            torch.nn.init.uniform_(norm.bias, -0.5, 0.5)
            torch.nn.init.uniform_(norm.weight, 0.3, 0.7)
        if closest_race(model, images) > 1.5e-6:
            break
    # With the batch's own statistics as the running ones, the image reaches the head.
    for momentum in (1.0, norms[0].momentum):
        for norm in norms:
            norm.momentum = momentum
        with torch.no_grad():
            model(images)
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
