"""Compares one of our models with Ultralytics' own: its parameters, and one whole step in float64."""

import copy
import functools
import json
from unittest import mock

import numpy as np
import torch
import torch.nn.functional as F
from safetensors.numpy import load_file
from ultralytics.cfg import get_cfg
from ultralytics.nn.tasks import parse_model, yaml_model_load
from ultralytics.utils import ROOT
from ultralytics.utils.ops import xyxy2xywh

GAINS = {"box": 7.5, "cls": 0.5, "dfl": 1.5, "angle": 1.25, "pose": 12.0, "kobj": 0.75, "rle": 1.5}
# In our order. With one bin, Ultralytics calls the second term l1.
TERMS = ["box", "dfl", "l1", "cls", "angle", "seg", "sem", "pose", "kobj", "rle"]


def expect_the_same_parameters(step, ours, theirs):
    path = ROOT / "cfg/models" / f"{theirs}.yaml"
    with torch.device("meta"):
        layers, _ = parse_model(yaml_model_load(path), 3, verbose=False)
    tensors = dict(layers.named_parameters()) | {name: t for name, t in layers.named_buffers() if ".running_" in name}
    shapes = {f"model.{name}": list(tensor.shape) for name, tensor in tensors.items() if ".dfl." not in name}
    expected = {"count": sum(parameter.numel() for parameter in layers.parameters()), "shapes": shapes}
    # Both the built-in model, and Ultralytics' own file.
    assert list(json.loads(step("shapes", ours, path).stdout).values()) == [expected, expected]


def labels_of(tensors):
    targets = tensors["targets"]
    labels = {"batch_idx": targets[:, 0], "cls": targets[:, 1], "bboxes": targets[:, 2:]}
    if "keypoints" in tensors:
        labels["keypoints"] = tensors["keypoints"]
    if "masks" in tensors:
        labels["masks"] = owners = tensors["masks"]
        classes = [F.pad(targets[targets[:, 0] == image, 1], (1, 0)) for image in range(len(owners))]
        labels["sem_masks"] = torch.stack([own[mask.long()] for own, mask in zip(classes, owners, strict=True)])
    return labels


@functools.cache
def reference_step(checkpoint, batch):
    tensors = {name: torch.from_numpy(values).double() for name, values in load_file(batch).items()}
    images = tensors["images"].permute(0, 3, 1, 2) / 255
    saved = torch.load(checkpoint, weights_only=False)
    model = (saved["ema"] or saved["model"]).double().requires_grad_()
    model.args, model.criterion = get_cfg(overrides=GAINS), None
    head = model.model[-1]
    head.end2end = two_branches = hasattr(head, "one2one_cv2")
    head.shape = None  # forgets the grid that it cached in 16 bits
    torch.set_default_dtype(torch.float64)  # the loss makes tensors of its own
    try:
        with torch.no_grad():
            logits = model.eval()(images)[1]
            logits = logits["one2one"] if two_branches else logits
            rows = head._inference(logits).transpose(1, 2)
        # The losses of masks and keypoints would go down to float32 in places.
        with mock.patch.object(torch.Tensor, "float", torch.Tensor.double):
            loss, terms = model.train()({"img": images, **labels_of(tensors)})
        loss.sum().backward()
    finally:
        torch.set_default_dtype(torch.float32)
    boxes, scores, extras = rows[..., :4], rows[..., 4 : 4 + head.nc], rows[..., 4 + head.nc :]
    result = {"boxes": xyxy2xywh(boxes) if two_branches and "angle" not in logits else boxes, "scores": scores}
    if extras.numel() > 0:
        result["extras"] = extras
    if "proto" in logits:
        result["prototypes"] = logits["proto"].permute(0, 2, 3, 1)
        if not hasattr(head.proto, "semseg"):
            del terms["sem_loss"]
    result["loss"] = torch.stack([terms[name] for name in sorted(terms, key=lambda name: TERMS.index(name[:-5]))])
    result |= {f"grad.{name}": p.grad for name, p in model.named_parameters() if ".dfl." not in name}
    result |= {f"after.{name}": buffer for name, buffer in model.named_buffers() if ".running_" in name}
    return {name: tensor.numpy() for name, tensor in result.items()}


def expect_the_same_step(step, checkpoint, device, batch, result, environment=None):
    expected = reference_step(checkpoint, batch)
    norm = np.linalg.norm
    scores = expected["scores"]
    assert norm(scores[0] - scores[2]) > 0.1 * norm(scores[0]), "the checkpoint ignores the image"

    weights = checkpoint.with_suffix(".safetensors")
    step("run", weights if weights.exists() else checkpoint, device, batch, result, env=environment)
    actual = load_file(result)
    rows = actual.pop("rows")
    actual |= {"boxes": rows[..., :4], "scores": rows[..., 4:5] * rows[..., 5:]}
    assert actual.keys() == expected.keys()

    # Some gradients are truly zero, so each may also be off by 1e-6 of the whole.
    whole = norm([norm(values) for name, values in expected.items() if name.startswith("grad.")])
    errors = {
        name: norm(actual[name] - values) / (norm(values) + (1e-3 * whole if name.startswith("grad.") else 0))
        for name, values in expected.items()
    }
    errors["loss"] = np.max(abs(actual["loss"] - expected["loss"]) / np.maximum(abs(expected["loss"]), 1e-30))
    errors["scores.largest"] = np.max(abs(actual["scores"] - scores))
    for group in dict.fromkeys(name.split(".")[0] for name in errors):
        print(f"{group}: {max(error for name, error in errors.items() if name.startswith(group)):.1e}")
    assert not {name: error for name, error in errors.items() if not error <= 1e-3}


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


def settle_fresh_model(model, batch):
    """Gives an untrained model batch norms with which a step on `batch` is well conditioned."""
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
