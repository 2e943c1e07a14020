"""`yolamp detect` finds in a video what Ultralytics finds, and names its files alike."""

import json
import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image
from ultralytics import YOLO


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs ffmpeg")
def test_frames_boxes_and_file_names_equal_those_of_ultralytics(yolamp, checkpoint, photos, tmp_path):
    # A black frame, which a stride of 2 must skip, comes before each photograph. PNG keeps every decoder exact.
    frames = [Image.open(photo).convert("RGB").resize((160, 120)) for photo in sorted((photos / "images").iterdir())]
    pixels = b"".join(bytes(160 * 120 * 3) + frame.tobytes() for frame in frames * 2)
    clip = tmp_path / "clip.mov"
    raw = ["-f", "rawvideo", "-pixel_format", "rgb24", "-video_size", "160x120", "-i", "-"]
    environment = {"PATH": str(shutil.which("ffmpeg")).removesuffix("ffmpeg")}
    subprocess.run(["ffmpeg", "-v", "error", *raw, "-c:v", "png", clip], input=pixels, env=environment, check=True)

    weights = checkpoint("yolov8n")
    flags = ("--vid-stride", 2, "--conf", 0.05, "--rect", "--save-txt", "--save-crop", "--device", "cpu", "--json")
    output = yolamp("detect", "--weights", weights, "--source", clip, "--project", tmp_path, "--name", "ours", *flags)
    found = json.loads(output.stdout)
    options = {"vid_stride": 2, "conf": 0.05, "save_txt": True, "save_crop": True, "device": "cpu", "verbose": False}
    expected = YOLO(weights).predict(clip, project=tmp_path, name="theirs", **options)

    assert [entry["frame"] for entry in found] == list(range(1, 9))
    for entry, theirs in zip(found, expected, strict=True):
        boxes = np.reshape([row["xyxy"] for row in entry["detections"]], (-1, 4))
        np.testing.assert_allclose(boxes, theirs.boxes.xyxy, atol=0.05)

    def names(run):
        # Ultralytics writes no label file for a frame without detections, where ours is empty.
        files = (tmp_path / run).glob("*/**/*.*")
        return {str(file.relative_to(tmp_path / run)) for file in files if file.stat().st_size}

    assert names("ours") == names("theirs")
    assert any(name.endswith("-2.jpg") for name in names("ours"))
