"""Files that Ultralytics saved, given to --weights."""

import json
import pathlib

import pytest
import torch
from trained import FAMILIES
from ultralytics.nn import tasks


@pytest.fixture
def validate(yolamp, photos):
    def run(weights, status=0):
        return yolamp("val", "--weights", weights, "--data", photos, "--device", "cpu", "--json", status=status)

    return run


def load(path):
    return torch.load(path, weights_only=False)


@pytest.mark.parametrize("family", FAMILIES)
def test_an_interrupted_run_scores_as_the_finished_one(validate, checkpoint, family):
    interrupted = checkpoint(family).with_name("interrupted.pt")
    saved = load(interrupted)
    assert saved["model"] is None and saved["optimizer"]["state"]
    finished = validate(checkpoint(family))
    assert "at 128 pixels" in finished.stderr
    scores = json.loads(finished.stdout)
    assert scores["map50"] > 0.3
    assert json.loads(validate(interrupted).stdout)["classes"] == scores["classes"]


class WindowsPath:
    """Pickles as pathlib's class of that name, which cannot be made on this system."""

    def __reduce__(self):
        return pathlib.WindowsPath, ("C:\\", "Users", "Zoë", "data.yaml")


def test_training_takes_every_tensor_of_a_checkpoint_from_windows(train, checkpoint, photos, tmp_path):
    saved = load(checkpoint("yolo11n").with_name("interrupted.pt"))
    saved["train_args"]["save_dir"] = saved["ema"].yaml["yaml_file"] = saved["ema"].pt_path = WindowsPath()
    torch.save(saved, tmp_path / "windows.pt")
    options = ["--epochs", 1, "--imgsz", 64, "--batch-size", 4, "--device", "cpu", "--project", tmp_path]
    log = train("--weights", tmp_path / "windows.pt", "--data", photos, *options, cwd=tmp_path).stderr
    count = sum(not name.endswith(("tracked", "dfl.conv.weight")) for name in saved["ema"].state_dict())
    assert f"{count} of {count} tensors carried over whole" in log  # the head too, so the names matched


@pytest.mark.parametrize(
    "kind, config, named",
    [
        (tasks.SemanticSegmentationModel, "yolo26n-sem", "semantic segmentation (its head is SemanticSegment)"),
        (tasks.DepthModel, "yolo26n-depth", "depth estimation (its head is Depth)"),
        (tasks.ClassificationModel, "yolo11n-cls", "classification (its head is Classify)"),
        (tasks.DetectionModel, "yolov9e", "nn.Identity"),
        (tasks.DetectionModel, "yolo12n", "A2C2f"),
        (tasks.RTDETRDetectionModel, "yolov8n-rtdetr", "RTDETRDecoder"),
        (tasks.WorldModel, "yolov8n-worldv2", "C2fAttn"),
    ],
)
def test_another_task_or_an_unknown_module_is_refused_by_name(validate, tmp_path, kind, config, named):
    torch.save({"model": kind(f"{config}.yaml", verbose=False).half()}, tmp_path / "other.pt")
    message = validate(tmp_path / "other.pt", status=3).stderr
    assert "other.pt" in message and named in message


@pytest.mark.parametrize("family", ["yolov8n", "yolov9t", "yolo26n"])
def test_a_fused_model_is_refused(validate, checkpoint, tmp_path, family):
    torch.save({"model": load(checkpoint(family))["model"].float().fuse(verbose=False)}, tmp_path / "fused.pt")
    assert "this model is fused" in validate(tmp_path / "fused.pt", status=3).stderr


def test_a_head_that_lost_its_one_to_many_branch_is_refused(yolamp, checkpoint, photos, tmp_path):
    saved = load(checkpoint("yolo26n"))
    saved["model"].end2end = True
    saved["model"].model[-1].fuse()
    torch.save(saved, tmp_path / "fused.pt")
    message = yolamp("val", "--weights", tmp_path / "fused.pt", "--data", photos, "--no-end2end", status=3).stderr
    assert "model.23 has no one-to-many branch" in message and "best.pt" in message
