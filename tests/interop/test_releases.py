"""Files that each release of Ultralytics really saves give that release's own predictions."""

import json

import numpy as np
import onnx
import pytest
import torch
from safetensors.torch import load_file
from trained import IMAGE_SIZE, NAMES, RECIPE
from ultralytics import YOLO
from ultralytics.nn.tasks import DetectionModel, yaml_model_load

CONFIDENCE = 0.05

# The release builds each model from its own YAML. To be quick, the model starts with tensors that have learnt the
# photographs already, and the release's trainer saves it after one step.
TRAIN_AND_PREDICT = """
import json, sys, numpy, torch
from ultralytics import YOLO, settings

numpy.trapz = numpy.trapezoid  # the name that older releases know
settings.update(tensorboard=False)  # it would trace the model, slowly
recipe, confidence, *families = json.loads(sys.argv[1])


def predict(weights):
    results = YOLO(weights).predict("images", conf=confidence, device="cpu", verbose=False, rect=True)
    with open(f"{weights}.json", "w") as file:
        json.dump({result.path.rsplit("/", 1)[-1]: result.boxes.data.tolist() for result in results}, file)


for family in families:
    def start_from_tensors(trainer):
        for each in (trainer.model, trainer.ema.ema):
            each.load_state_dict(torch.load(f"{family}.tensors"))

    model = YOLO(f"{family}.yaml")
    model.add_callback("on_train_start", start_from_tensors)
    model.train(name=family, device="cpu", **recipe)
    weights = f"{family}/weights/last.pt"
    predict(weights)
    if family == "yolo26n":
        model = YOLO(weights)
        model.model.end2end = False
        model.save("switched.pt")
        predict("switched.pt")
"""


def expect_the_same_boxes(yolamp, weights, images, expected, *flags):
    """`expected` has rows of corners, confidence and class for each image's name."""
    flags = ("--source", images, "--device", "cpu", "--nosave", "--json", "--conf", CONFIDENCE, "--rect", *flags)
    found = json.loads(yolamp("detect", "--weights", weights, *flags).stdout)
    assert len(found) == len(expected) and any(image["detections"] for image in found)
    for image in found:
        ours = np.reshape([[*row["xyxy"], row["confidence"], row["class"]] for row in image["detections"]], (-1, 6))
        theirs = np.reshape(expected[image["image"].rsplit("/", 1)[-1]], (-1, 6))
        np.testing.assert_allclose(ours[:, :4], theirs[:, :4], atol=0.05)
        np.testing.assert_allclose(ours[:, 4:], theirs[:, 4:], atol=1e-3)


def predictions_of(weights, images, **options):
    results = YOLO(weights).predict(images, conf=CONFIDENCE, device="cpu", verbose=False, **options)
    return {result.path.rsplit("/", 1)[-1]: result.boxes.data.tolist() for result in results}


def one_step(photos):
    return RECIPE | {"epochs": 1, "lr0": 1e-5, "data": str(photos / "data.yaml"), "project": str(photos), "workers": 0}


@pytest.mark.parametrize(
    "version, families",
    [("8.2.50", ["yolov8n", "yolov10n"]), ("8.3.100", ["yolo11n"]), ("8.4.25", ["yolo11n", "yolo26n"])],
)
def test_an_older_releases_weights_give_its_own_predictions(yolamp, release, checkpoint, photos, version, families):
    for family in families:
        torch.save(torch.load(checkpoint(family), weights_only=False)["model"].state_dict(), photos / f"{family}.tensors")
    release(version)(TRAIN_AND_PREDICT, json.dumps([one_step(photos), CONFIDENCE, *families]), cwd=photos)
    results = list(photos.glob("**/*.pt.json"))
    assert len(results) == len(families) + ("yolo26n" in families)
    for result in results:
        expect_the_same_boxes(yolamp, result.with_suffix(""), photos / "images", json.loads(result.read_text()))


def test_a_model_that_was_fine_tuned_on_more_classes_keeps_its_narrower_class_branch(yolamp, checkpoint, photos):
    names = [*NAMES, *(f"other {number}" for number in range(66))]
    (photos / "data.yaml").write_text(json.dumps({"train": "images", "val": "images", "names": names}))
    YOLO(checkpoint("yolo26n")).train(name="tuned", device="cpu", **one_step(photos) | {"pretrained": True})
    weights, images = photos / "tuned/weights/best.pt", photos / "images"
    head = torch.load(weights, weights_only=False)["model"].model[-1]
    assert (head.cv3[0][2].in_channels, head.nc, head._end2end) == (64, 70, False)
    expect_the_same_boxes(yolamp, weights, images, predictions_of(weights, images, nms=False))
    expect_the_same_boxes(yolamp, weights, images, predictions_of(weights, images), "--no-end2end")


def test_a_model_with_no_scale_and_both_kinds_of_sppf_loads(yolamp, tmp_path):
    layers = [[-1, 1, "Conv", [32, 3, 2]], [-1, 1, "C3k2", [32]], [-1, 2, "SPPF", [32, 5]], [-1, 1, "SPPF", [32, 5, 3]]]
    (tmp_path / "mine.yaml").write_text(json.dumps({"nc": 2, "backbone": layers, "head": [[[3], 1, "Detect", ["nc"]]]}))
    model = DetectionModel(yaml_model_load(tmp_path / "mine.yaml"), verbose=False)
    torch.save({"model": model}, tmp_path / "mine.pt")
    log = yolamp("export", "--weights", tmp_path / "mine.pt", "--format", "safetensors", "--imgsz", 32).stderr
    assert "SPPF" not in log
    model.load_state_dict(load_file(tmp_path / "mine.safetensors"))


@pytest.mark.parametrize("family", ["yolov8n", "yolo26n"])
def test_a_new_runs_state_dict_computes_the_same_in_ultralytics(yolamp, train, checkpoint, photos, family):
    """A bare state dict leaves SPPF to each side's own reading of the YAML."""
    saved = torch.load(checkpoint(family), weights_only=False)
    torch.save(saved["model"].state_dict(), photos / "bare.pt")
    flags = ["--epochs", 1, "--imgsz", IMAGE_SIZE, "--device", "cpu", "--project", photos, "--noplots"]
    train("--cfg", family, "--weights", photos / "bare.pt", "--data", photos, *flags)
    weights = photos / "exp/weights/last.safetensors"
    assert "SPPF" not in yolamp("export", "--weights", weights, "--output", photos / "torch.safetensors").stderr
    saved["model"] = DetectionModel(f"{family}.yaml", nc=len(NAMES), verbose=False)
    saved["model"].load_state_dict(load_file(photos / "torch.safetensors"))
    torch.save(saved, photos / "rebuilt.pt")
    images = photos / "images"
    expect_the_same_boxes(yolamp, weights, images, predictions_of(photos / "rebuilt.pt", images, nms=False))


@pytest.mark.parametrize("family", ["yolov10n", "yolo26n"])
def test_an_export_without_end2end_has_the_layout_and_boxes_of_the_one_to_many_branch(yolamp, checkpoint, photos, family):
    images, exported = photos / "images", photos / "model.onnx"
    yolamp("export", "--weights", checkpoint(family), "--no-end2end", "--output", exported)
    (output,) = onnx.load(exported).graph.output
    assert [axis.dim_value for axis in output.type.tensor_type.shape.dim] == [1, 4 + len(NAMES), 16**2 + 8**2 + 4**2]
    expected = predictions_of(checkpoint(family), images, rect=False)
    assert all(expected.values())
    for name, rows in predictions_of(exported, images).items():
        np.testing.assert_allclose(rows, expected[name], rtol=1e-4, atol=1e-3)


def test_a_short_runs_learning_rates_are_those_of_ultralytics(train, photos):
    rates = {"lr0": 0.01, "lrf": 0.1, "warmup_epochs": 2.5, "warmup_bias_lr": 0.1}
    run = {"epochs": 4, "batch": 2, "imgsz": 64, "optimizer": "SGD"}
    YOLO("yolov8n.yaml").train(name="theirs", device="cpu", **one_step(photos) | run | rates)
    flags = [word for key, value in run.items() for word in (f"--{key.replace('batch', 'batch-size')}", value)]
    flags += [word for key, value in rates.items() for word in ("--set", f"{key}={value}")]
    train("--cfg", "yolov8n", "--data", photos, "--project", photos, "--device", "cpu", "--noval", "--fit-short-run", *flags)
    ours, theirs = (np.loadtxt(photos / name / "results.csv", delimiter=",", skiprows=1) for name in ("exp", "theirs"))
    np.testing.assert_allclose(np.sort(ours[:, -3:]), np.sort(theirs[:, -3:]), rtol=1e-4)
