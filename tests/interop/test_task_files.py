"""The .pt and ONNX files of oriented boxes, masks and keypoints, as Ultralytics and the runtimes see them."""

import json
import pickle

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest
import torch
import untrained
from conftest import ROOT
from test_pt import assert_same_tensors, describe, load
from trained import IMAGE_SIZE, KEYPOINTS, NAMES, RECIPE, task_of, write_dataset
from ultralytics import YOLO
from ultralytics.data.augment import LetterBox
from ultralytics.nn import tasks
from ultralytics.utils.metrics import batch_probiou
from ultralytics.utils.nms import TorchNMS

TRAINED = ["yolo11n-obb", "yolo11n-seg", "yolo11n-pose"]
# The trained models have YOLO11's heads, and keypoints with a visibility.
UNTRAINED = {
    "yolo26n-obb": {"nc": 3},
    "yolo26n-seg": {"nc": 3},
    "yolo26n-pose": {"nc": 1, "kpt_shape": [5, 2]},
}


def run_onnx(yolamp, weights, path, *flags, size=(96, 128)):
    """Exports the weights, and gives the file's outputs for untrained.IMAGES."""
    yolamp("export", "--weights", weights, "--output", path, "--batch-size", 2, "--imgsz", *size, *flags)
    onnx.checker.check_model(path, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    outputs = session.run(None, {"images": untrained.IMAGES.numpy()})
    assert [output.name for output in session.get_outputs()] == ["output0", "output1"][: len(outputs)]
    return outputs


def assert_same_outputs(ours, theirs):
    for actual, expected in zip(ours, theirs, strict=True):
        assert np.abs(expected[0] - expected[1]).max() > 0.05
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-3, strict=True)


def assert_same_detections(ours, theirs):
    """Rows with nearly the same score may change places, and the last of them may differ."""
    assert ours[0].shape == theirs[0].shape
    for actual, expected in zip(ours[0], theirs[0], strict=True):
        np.testing.assert_allclose(actual[:, 4], expected[:, 4], atol=1e-4)
        assert np.abs(actual[:150, None] - expected).max(2).min(1).max() < 0.01
    assert_same_outputs(ours[1:], theirs[1:])


@pytest.mark.parametrize("name", UNTRAINED)
def test_yolo26_goes_through_onnx_and_comes_back_as_pt(yolamp, tmp_path, name):
    theirs, path = tmp_path / "theirs.pt", tmp_path / "model.onnx"
    one_to_many, end_to_end = untrained.save(theirs, name, **UNTRAINED[name])
    assert_same_outputs(run_onnx(yolamp, theirs, path, "--no-end2end", "--dynamic", size=(64, 64)), one_to_many)
    assert_same_detections(run_onnx(yolamp, theirs, path, "--max-det", end_to_end[0].shape[1]), end_to_end)

    yolamp("export", "--weights", theirs, "--output", tmp_path / "back.pt", "--imgsz", 64)
    back = tasks.torch_safe_load(tmp_path / "back.pt", safe_only=True)[0]["model"]
    assert (type(back), back.task) == (type(load(theirs)), task_of(name))
    assert_same_tensors(back, load(theirs))
    with torch.no_grad():
        assert describe(back) == describe(type(back)(back.yaml, verbose=False))


SAVE = """
import pickle, sys
sys.path.append(sys.argv[1])
import untrained
for name in sys.argv[2:]:
    with open(f"{name}.outputs", "wb") as file:
        pickle.dump(untrained.save(f"{name}.pt", name, nc=2)[0], file)
"""


@pytest.mark.parametrize("version, family", [("8.2.50", "yolov8n"), ("8.4.25", "yolo26n")])
def test_an_older_releases_models_give_its_own_outputs(yolamp, release, tmp_path, version, family):
    names = [f"{family}-{task}" for task in untrained.MODEL_CLASSES]
    release(version)(SAVE, ROOT / "tests/interop", *names, cwd=tmp_path)
    for name in names:
        ours = run_onnx(yolamp, tmp_path / f"{name}.pt", tmp_path / "model.onnx", "--no-end2end")
        assert_same_outputs(ours, pickle.loads((tmp_path / f"{name}.outputs").read_bytes()))


def test_rotated_nms_keeps_the_boxes_that_ultralytics_keeps(yolamp, tmp_path):
    weights, confidence, iou = tmp_path / "model.pt", 0.5, 0.4
    ((every_row,), _) = untrained.save(weights, "yolo26n-obb", nc=3, reg_max=4)
    flags = ["--no-end2end", "--nms", "--conf", confidence, "--iou", iou]
    (found,) = run_onnx(yolamp, weights, tmp_path / "model.onnx", *flags)
    for ours, rows in zip(found, torch.from_numpy(every_row).mT, strict=True):
        scores, classes = rows[:, 4:-1].max(1, keepdim=True)
        rows = torch.cat([rows[:, :4], scores, classes, rows[:, -1:]], 1)[scores[:, 0] > confidence]
        apart = torch.cat([rows[:, :2] + 1000 * rows[:, 5:6], rows[:, 2:4], rows[:, 6:]], 1)
        kept = rows[TorchNMS.fast_nms(apart, rows[:, 4], iou, iou_func=batch_probiou)]
        assert 10 < len(kept) < len(rows) - 10
        np.testing.assert_allclose(ours[: len(kept)], kept, atol=1e-3)
        assert not ours[len(kept) :].any()


def assert_finds(result, ours):
    """`result` is Ultralytics' for an image, and `ours` are detect's detections."""
    boxes = result.obb if result.obb is not None else result.boxes
    assert [result.names[int(kind)] for kind in boxes.cls] == [row["name"] for row in ours] and ours
    np.testing.assert_allclose(boxes.conf, [row["confidence"] for row in ours], atol=1e-3)
    if result.obb is not None:
        assert batch_probiou(boxes.xywhr, torch.tensor([row["xywhr"] for row in ours])).diag().min() > 0.99
        return
    np.testing.assert_allclose(boxes.xyxy, [row["xyxy"] for row in ours], atol=0.05)
    if result.masks is None:
        assert result.keypoints.shape[1:] == (len(KEYPOINTS), 3)
        np.testing.assert_allclose(result.keypoints.data, [row["keypoints"] for row in ours], atol=0.05)
        return
    for theirs, row in zip(result.masks.data.bool().numpy(), ours, strict=True):
        drawn = cv2.fillPoly(np.zeros(theirs.shape, np.uint8), [np.int32(row["polygon"]).reshape(-1, 2)], 1) > 0
        assert (drawn & theirs).sum() > 0.8 * (drawn | theirs).sum()


@pytest.mark.parametrize("name", TRAINED)
def test_ultralytics_runs_our_files_to_our_results(yolamp, checkpoint, tmp_path, name):
    data, image = write_dataset(tmp_path / "photos", task_of(name)), tmp_path / "square.png"
    cv2.imwrite(str(image), LetterBox((IMAGE_SIZE, IMAGE_SIZE))(image=cv2.imread(str(data.parent / "images/bus.jpg"))))
    flags = ["--weights", checkpoint(name), "--device", "cpu", "--json"]
    (ours,) = json.loads(yolamp("detect", *flags, "--source", image, "--nosave").stdout)
    for file, *options in (["model.pt"], ["model.onnx"], ["nms.onnx", "--nms"]):
        yolamp("export", *flags, "--output", tmp_path / file, *options)
        model = YOLO(tmp_path / file)
        assert model.task == task_of(name)
        assert_finds(model.predict(image, device="cpu", verbose=False, retina_masks=True)[0], ours["detections"])

    still = {"epochs": 1, "optimizer": "SGD", "lr0": 1e-9, "pretrained": True, "workers": 0, "device": "cpu"}
    metrics = YOLO(tmp_path / "model.pt").train(data=data, project=tmp_path, name="on", **RECIPE | still)
    assert min(value for key, value in metrics.results_dict.items() if "mAP50(" in key) > 0.5
    before, after = load(tmp_path / "model.pt"), load(tmp_path / "on/weights/last.pt")
    assert list(after.names.values()) == NAMES
    torch.testing.assert_close(dict(after.named_parameters()), dict(before.named_parameters()), rtol=1e-3, atol=1e-4)


def test_an_int8_segment_model_keeps_its_masks(yolamp, checkpoint, tmp_path):
    data, path = write_dataset(tmp_path / "photos", "segment"), tmp_path / "int8.onnx"
    flags = ["--weights", checkpoint("yolo11n-seg"), "--data", data, "--json"]
    result = json.loads(yolamp("export", *flags, "--int8", "--output", path).stdout)["mask"]
    validated = json.loads(yolamp("val", *flags, "--device", "cpu").stdout)["mask"]
    assert result["map50_95"] == pytest.approx(validated["map50_95"])
    assert result["map50_95_int8"] > result["map50_95"] - 0.1 > 0.2
    names = {tensor.name for tensor in onnx.load(path).graph.initializer}
    assert "model.23.proto.cv2.conv.bias_quantized" in names and "model.23.proto.cv3.conv.bias" in names
