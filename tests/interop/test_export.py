"""Exported files, as the programs that deploy them see them."""

import ast
import functools
import json
import pickle
import re
import types

import cv2
import numpy as np
import onnx
import onnxruntime
import openvino
import pytest
import torch
import torchvision
import ultralytics
from conftest import BUILD
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from safetensors.torch import load_file as load_torch_file
from trained import END_TO_END, FAMILIES, IMAGE_SIZE, NAMES, write_dataset
from ultralytics.data.augment import LetterBox
from ultralytics.nn.tasks import DetectionModel
from ultralytics.utils.ops import xywh2xyxy

ALL_FAMILIES = ["yolov5n", *FAMILIES]
# A family's model with only its people left.
ONE_CLASS = "-one-class"
ALL_MODELS = [*ALL_FAMILIES, *(family + ONE_CLASS for family in ALL_FAMILIES)]
SIZE = (128, 160)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("export") / "photos").parent


def keep_people(path):
    """They are the first of YOLOv5's 80 classes, and the second class of the other checkpoints."""
    tensors = load_file(path)
    for name, tensor in tensors.items():
        if re.search(r"cv3\.\d\.2\.(weight|bias)$", name):
            # The briefly trained checkpoints are not all sure of that class, so its logits are raised.
            tensors[name] = tensor[1:2] + np.float32(3 if name.endswith("bias") else 0)
        elif re.fullmatch(r"model\.24\.m\.\d\.(weight|bias)", name):
            tensors[name] = tensor[np.arange(255) % 85 < 6]
    with safe_open(path, "np") as file:
        metadata = file.metadata() | {"names": '["person"]'}
    metadata["architecture"] = re.sub(r"(?m)^nc: \d+", "nc: 1", metadata["architecture"])
    save_file(tensors, path, metadata)
    return path


@pytest.fixture(scope="module")
def weights(request, checkpoint, yolamp, folder):
    @functools.cache
    def find(family):
        if family.endswith(ONE_CLASS):
            path = folder / f"{family}.safetensors"
            yolamp("export", "--weights", find(family.removesuffix(ONE_CLASS)), "--output", path, "--imgsz", 64)
            return keep_people(path)
        return request.getfixturevalue("shared") / "weights/yolov5n.pt" if family == "yolov5n" else checkpoint(family)

    return find


@pytest.fixture(scope="module")
def export(yolamp, weights, folder):
    """export(family, flags...) is the path of an ONNX file that has passed the checker."""

    @functools.cache
    def run(family, *flags):
        path = folder / ("_".join([family, *map(str, flags)]) + ".onnx")
        result = json.loads(yolamp("export", "--weights", weights(family), "--output", path, *flags, "--json").stdout)
        assert result["output"] == str(path)
        assert 0 < result["max_error"] < (5e-2 if "--half" in flags else 1e-4)
        onnx.checker.check_model(path, full_check=True)
        return path

    return run


def framed(path, size):
    """A photograph where the checkpoints saw it, since they know it nowhere else, cut or padded to `size`."""
    canvas = np.full((2 * IMAGE_SIZE, 2 * IMAGE_SIZE, 3), 114, np.uint8)
    canvas[:IMAGE_SIZE, :IMAGE_SIZE] = LetterBox((IMAGE_SIZE, IMAGE_SIZE))(image=cv2.imread(str(path)))
    return canvas[: size[0], : size[1], ::-1]


@pytest.fixture(scope="module")
def ours(program, weights, folder):
    """ours(family, count, size) is photographs as NCHW floats, and our rows of box, objectness and classes for them."""

    @functools.cache
    def run(family, count, size):
        paths = sorted((folder / "images").iterdir())[-count:]
        pixels = np.stack([framed(path, size) for path in paths])
        save_file({"images": pixels}, folder / "batch.safetensors")
        program("tests/step")("predict", weights(family), "cpu", folder / "batch.safetensors", folder / "rows")
        return np.ascontiguousarray(pixels.transpose(0, 3, 1, 2) / 255, np.float32), load_file(folder / "rows")["rows"]

    return run


def run_onnx(path, images):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    (output,) = session.run(["output0"], {"images": images})
    declared = session.get_outputs()[0].shape
    assert all(isinstance(size, str) or size == actual for size, actual in zip(declared, output.shape, strict=True))
    assert output.dtype == images.dtype
    return output.astype(np.float32)


def assert_close(actual, expected, tolerance):
    """In the norm, and at each place against the largest value."""
    assert actual.shape == expected.shape
    assert np.linalg.norm(actual - expected) <= tolerance * np.linalg.norm(expected)
    assert np.abs(actual - expected).max() <= tolerance * np.abs(expected).max()


def assert_agrees(family, output, rows, tolerance=1e-3):
    family = family.removesuffix(ONE_CLASS)
    assert (rows[..., 4:5] * rows[..., 5:]).max() > 0.25  # the model sees something
    if family in END_TO_END:
        assert output.shape == (len(rows), 300, 6)
        for found, predicted in zip(output, rows, strict=True):
            assert_most_confident(found, predicted, tolerance)
        return
    if family != "yolov5n":
        output, rows = output.transpose(0, 2, 1), np.delete(rows, 4, axis=2)
    assert_close(output[..., :4], rows[..., :4], tolerance)
    assert_close(output[..., 4:], rows[..., 4:], tolerance)


def assert_most_confident(found, rows, tolerance):
    """Scores that nearly tie may swap, so each detection is held to the prediction whose box is nearest."""
    best = np.sort(rows[:, 5:], axis=None)[::-1][:300]
    assert not found[len(best) :, 4].any()
    found, boxes = found[: len(best)], xywh2xyxy(rows[:, :4])
    assert_close(found[:, 4], best, tolerance)
    scores = rows[:, 5 + found[:, 5].astype(int)].T
    distances = np.abs(found[:, None, :4] - boxes).max(axis=2) / boxes.max() + np.abs(found[:, 4:5] - scores)
    nearest = distances.argmin(axis=1)
    assert_close(found[:, :4], boxes[nearest], tolerance)
    assert_close(found[:, 4], scores[np.arange(len(found)), nearest], tolerance)


@pytest.mark.parametrize("family", ALL_MODELS)
def test_onnxruntime_agrees_with_the_default_export(export, ours, family):
    path = export(family, "--imgsz", *SIZE)
    model = onnx.load(path)
    assert (model.ir_version, [(opset.domain, opset.version) for opset in model.opset_import]) == (7, [("", 12)])
    assert "BatchNormalization" not in {node.op_type for node in model.graph.node}
    images, rows = ours(family, 1, SIZE)
    assert_agrees(family, run_onnx(path, images), rows)


@pytest.mark.parametrize("family", [*ALL_FAMILIES, "yolo26n" + ONE_CLASS])
def test_a_dynamic_export_takes_any_batch_and_size(export, ours, family):
    for count, size in ((1, SIZE), (3, (160, 128)), (3, (128, 96))):  # the last has fewer than 300 rows
        images, rows = ours(family, count, size)
        assert_agrees(family, run_onnx(export(family, "--imgsz", 64, "--dynamic"), images), rows)


@pytest.mark.parametrize("family, opset", [("yolov5n", 11), ("yolo11n", 13), ("yolo26n", 11), ("yolo26n", 22)])
def test_other_opsets_and_a_fixed_batch_agree(export, ours, family, opset):
    images, rows = ours(family, 3, (128, 96))
    path = export(family, "--imgsz", 128, 96, "--batch-size", 3, "--opset", opset)
    assert onnx.load(path).opset_import[0].version == opset
    assert_agrees(family, run_onnx(path, images), rows)


@pytest.mark.parametrize("family", ALL_FAMILIES)
def test_half_is_half_the_size_and_agrees_to_its_precision(export, ours, family):
    path = export(family, "--imgsz", *SIZE, "--half", *(["--dynamic"] if family == "yolo11n" else []))
    assert path.stat().st_size < 0.55 * export(family, "--imgsz", *SIZE).stat().st_size
    images, rows = ours(family, 1, SIZE)
    assert_agrees(family, run_onnx(path, images.astype(np.float16)), rows, tolerance=2e-2)


@pytest.mark.parametrize(
    "family, conf, iou, count, flags",
    [
        ("yolov5n", 0.05, 0.45, 300, ["--dynamic"]),
        ("yolov8n", 0.01, 0.5, 300, ["--batch-size", 3, "--opset", 11]),
        ("yolo11n", 0.01, 0.9, 5, ["--batch-size", 3, "--opset", 22]),
        ("yolov8n", 1, 0.7, 300, ["--dynamic"]),
    ],
)
def test_nms_keeps_what_torchvision_keeps_in_each_image(export, ours, family, conf, iou, count, flags):
    path = export(family, "--imgsz", 128, 96, "--nms", "--conf", conf, "--iou", iou, "--max-det", count, *flags)
    images, batch = ours(family, 3, (128, 96))
    output = run_onnx(path, images)
    assert output.shape == (3, count, 6)
    for found, rows in zip(output, torch.from_numpy(batch), strict=True):
        scores, classes = (rows[:, 4:5] * rows[:, 5:]).max(dim=1)
        table = torch.column_stack([xywh2xyxy(rows[:, :4]), scores, classes])[scores > conf]
        kept = table[torchvision.ops.batched_nms(table[:, :4], table[:, 4], table[:, 5], iou)[:count]].numpy()
        assert (len(kept) > 0) == (conf < 1)
        np.testing.assert_allclose(found[: len(kept), :4], kept[:, :4], atol=1e-2)
        np.testing.assert_allclose(found[: len(kept), 4:], kept[:, 4:], atol=1e-4)
        assert not found[len(kept) :].any()


@pytest.mark.parametrize("family", ALL_MODELS)
def test_the_systems_opencv_agrees(export, ours, program, tmp_path, family):
    """OpenCV 4.6 has no TopK, so an end-to-end model needs the flag that the manual gives."""
    if not (BUILD / "tests/opencv_forward").exists():
        pytest.skip("OpenCV's dnn module was not found when the build was configured")
    flags = ["--no-end2end"] if family.removesuffix(ONE_CLASS) in END_TO_END else []
    path = export(family, "--imgsz", *SIZE, *flags)
    images, _ = ours(family, 1, SIZE)
    images.tofile(tmp_path / "input")
    program("tests/opencv_forward")(path, *SIZE, tmp_path / "input", tmp_path / "output")
    expected = run_onnx(path, images)
    output = np.fromfile(tmp_path / "output", np.float32).reshape(expected.shape)
    values = 2 if family.startswith("yolov5n") else 1  # the axis of a prediction's box and scores
    for actual, wanted in zip(np.split(output, [4], values), np.split(expected, [4], values), strict=True):
        assert_close(actual, wanted, 1e-3)


def run_opencv(path, images):
    net = cv2.dnn.readNetFromONNX(str(path))
    net.setInput(images)
    return net.forward()


def run_openvino(path, images):
    # It would otherwise take bf16 on a CPU that has it.
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
    return openvino.Core().compile_model(path, "CPU", settings)(images)[0].astype(np.float32)


@pytest.mark.parametrize("family", ALL_MODELS)
@pytest.mark.parametrize("run", [run_opencv, run_openvino])
def test_other_runtimes_agree_with_the_default_export(export, ours, family, run):
    images, rows = ours(family, 1, SIZE)
    assert_agrees(family, run(export(family, "--imgsz", *SIZE), images), rows)


@pytest.mark.parametrize("family", ["yolo26n", "yolo26n" + ONE_CLASS])
def test_opencv_takes_as_many_detections_as_there_are_predictions(export, ours, family):
    images, rows = ours(family, 1, SIZE)
    output = run_opencv(export(family, "--imgsz", *SIZE, "--max-det", rows.shape[1]), images)
    assert output.shape == (1, rows.shape[1], 6)
    assert_agrees(family, output[:, :300], rows)


def test_openvino_takes_nms_and_any_batch_and_size(export, ours):
    path = export("yolov8n", "--imgsz", 64, "--nms", "--dynamic")
    images, _ = ours("yolov8n", 3, (128, 96))
    expected = run_onnx(path, images)
    assert expected.any()
    np.testing.assert_allclose(run_openvino(path, images), expected, atol=1e-2)


@pytest.mark.parametrize(
    "family, flags",
    [
        *((family, []) for family in FAMILIES),
        ("yolov8n", ["--nms", "--half"]),
        ("yolo11n", ["--dynamic"]),
        ("yolov5n", ["--nms", "--imgsz", 128]),
    ],
)
def test_ultralytics_finds_what_detect_finds(export, yolamp, weights, folder, tmp_path, family, flags):
    model = ultralytics.YOLO(export(family, *flags))
    options = ["--imgsz", 128, "--device", "cpu", "--nosave", "--json", *(["--rect"] if "--dynamic" in flags else [])]
    detected = yolamp("detect", "--weights", weights(family), "--source", folder / "images", *options, cwd=tmp_path)
    images = json.loads(detected.stdout)
    assert len(images) == 4 and sum(len(image["detections"]) for image in images) >= 4
    for image in images:
        (theirs,) = model(image["image"], imgsz=128, device="cpu", verbose=False)
        detections = sorted(image["detections"], key=lambda found: (found["class"], found["xyxy"][0]))
        boxes = sorted(theirs.boxes.data.tolist(), key=lambda box: (box[5], box[0]))
        assert [theirs.names[box[5]] for box in boxes] == [found["name"] for found in detections]
        for box, found in zip(boxes, detections, strict=True):
            assert box[:4] == pytest.approx(found["xyxy"], abs=0.5)
            assert box[4] == pytest.approx(found["confidence"], abs=0.01)
    assert family == "yolov5n" or list(model.names.values()) == NAMES


def test_metadata_parses_as_python_to_what_was_given(yolamp, checkpoint, tmp_path):
    names = ["back\\slash\\n", "two\nlines\r\t\0", "'both' \"quotes\"", "猫 🐈 \u2028{0}"]
    saved = torch.load(checkpoint("yolo26n"), weights_only=False)
    saved["model"].names = dict(enumerate(names))
    torch.save(saved, tmp_path / "named.pt")
    yolamp("export", "--weights", tmp_path / "named.pt", "--imgsz", 64, 96, "--batch-size", 2)
    metadata = onnxruntime.InferenceSession(tmp_path / "named.onnx").get_modelmeta().custom_metadata_map
    assert (metadata["task"], metadata["head"]) == ("detect", "Detect")
    arguments = {"batch": 2, "half": False, "dynamic": False, "simplify": False, "opset": 12, "nms": False}
    expected = {"names": dict(enumerate(names)), "stride": 32, "imgsz": [64, 96], "batch": 2, "channels": 3}
    expected |= {"args": arguments, "end2end": True}
    assert {key: ast.literal_eval(metadata[key]) for key in expected} == expected


def test_metadata_has_the_head_and_the_precision_as_ultralytics_writes_them(export):
    metadata = {entry.key: entry.value for entry in onnx.load(export("yolov10n", "--imgsz", *SIZE, "--half")).metadata_props}
    assert metadata["head"] == "v10Detect"
    assert ast.literal_eval(metadata["args"]).items() >= {"half": True, "quantize": 16}.items()


@pytest.mark.parametrize("family, flags", [*((family, []) for family in FAMILIES), ("yolo11n", ["--half"])])
def test_pytorch_loads_safetensors_strictly(yolamp, checkpoint, tmp_path, family, flags):
    path = tmp_path / "state.safetensors"
    yolamp("export", "--weights", checkpoint(family), "--format", "safetensors", "--output", path, *flags)
    state = load_torch_file(path)
    model = DetectionModel(f"{family}.yaml", nc=len(NAMES), verbose=False)
    assert state.keys() == model.state_dict().keys()  # strict loading forgives missing counters
    model.load_state_dict(state, strict=True)
    # The checkpoint is in fp16 itself, so --half loses nothing.
    for name, tensor in torch.load(checkpoint(family), weights_only=False)["model"].state_dict().items():
        if name.endswith("num_batches_tracked"):
            assert (state[name].dtype, state[name].shape) == (torch.int64, ())
        else:
            assert torch.equal(model.state_dict()[name], tensor.float()), name
    with safe_open(path, "pt") as file:
        assert json.loads(file.metadata()["names"]) == NAMES


def test_safetensors_of_yolov5_has_the_state_dict_of_its_checkpoint(yolamp, weights, tmp_path):
    """YOLOv5's own classes are not installed, so plain modules stand in for them."""

    class Unpickler(pickle.Unpickler):
        def find_class(self, module, name):
            return torch.nn.Module if module.startswith("models.") else super().find_class(module, name)

    stand_ins = types.SimpleNamespace(Unpickler=Unpickler, __name__="stand_ins")
    model = torch.load(weights("yolov5n"), weights_only=False, pickle_module=stand_ins)["model"].float()
    expected = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    yolamp("export", "--weights", weights("yolov5n"), "--output", tmp_path / "state.safetensors", "--imgsz", 64)
    state = load_torch_file(tmp_path / "state.safetensors")
    assert state.keys() == expected.keys() and "model.24.anchors" in state
    model.load_state_dict(state, strict=True)
    assert all(torch.equal(state[name], expected[name]) for name in state if not name.endswith("tracked"))
