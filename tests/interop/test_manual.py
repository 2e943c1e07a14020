"""Runs every command of docs/ultralytics.md, in the order of the page."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import LIBRARY_PATH, ROOT
from test_download import Server, reply

PAGE = (ROOT / "docs/ultralytics.md").read_text()


def commands_of(program):
    in_blocks_or_cells = rf"^({program} [^#\n]+)|(?<=\| )`({program} [^`]+)`"
    return [shlex.split(line or cell)[1:] for line, cell in re.findall(in_blocks_or_cells, PAGE, re.MULTILINE)]


def shortened(words):
    """The command with one epoch at a small size. A later key or flag replaces an earlier one."""
    if "train" not in words[:2] or "resume" in words:
        return words
    if words[1].startswith("--"):
        return [*words, "--epochs", "1", "--imgsz", "64", "--no-self-check"]
    first_flag = next((i for i, word in enumerate(words) if word.startswith("--")), len(words))
    keys = ["time=1e-9" if word.startswith("time=") else word for word in words[:first_flag]]
    return [*keys, "epochs=1", "imgsz=64", *words[first_flag:]]


@pytest.fixture
def folder(photos):
    """A working folder with the files that the page names, but for the weights."""
    if not shutil.which("ffmpeg"):
        pytest.skip("the page's video needs ffmpeg")
    encode = ["ffmpeg", "-v", "error", "-loop", "1", "-i", "images/bus.jpg", "-frames:v", "4", "clip.mp4"]
    subprocess.run(encode, cwd=photos, env=os.environ | LIBRARY_PATH, check=True)
    (photos / "best_hyperparameters.yaml").write_text("lr0: 0.003\ncls_pw: 0.1\n")
    return photos


def test_every_command_on_the_page_works(yolamp, checkpoint, folder, tmp_path, monkeypatch):
    from ultralytics import cfg, settings

    theirs = Path(shutil.copytree(folder, tmp_path / "theirs"))
    shutil.copy(checkpoint("yolo11n"), theirs / "yolo11n.pt")
    monkeypatch.chdir(theirs)
    monkeypatch.setattr(cfg, "TESTS_RUNNING", False)  # it would move the runs into the package's folder
    monkeypatch.setitem(settings, "runs_dir", str(theirs / "runs"))
    assert len(commands_of("yolo")) == 4
    for words in commands_of("yolo"):
        cfg.entrypoint(" ".join(["yolo", *shortened(words), "plots=False", "simplify=False"]))
    shutil.copy(theirs / "runs/detect/train/args.yaml", folder)

    assert len(commands_of("yolamp")) == len(re.findall(r"(?:^|`)yolamp [a-z]+ ", PAGE, re.MULTILINE))
    with Server() as mirror:
        mirror.routes["/yolo11n.pt"] = reply(checkpoint("yolo11n").read_bytes())
        environment = {"YOLAMP_WEIGHTS_URL": mirror.url, "XDG_CACHE_HOME": str(tmp_path), "PATH": os.environ["PATH"]}
        for words in commands_of("yolamp"):
            yolamp(*shortened(words), cwd=folder, env=environment | {"OMP_WAIT_POLICY": "passive"})
        assert mirror.requests == ["/yolo11n.pt"]

    runs = sorted(folder.glob("runs/*/*/summary.json"))
    assert [run.parent.name for run in runs] == ["train", "train-2", "train-3", "train-4", "exp", "train"]
    assert all(json.loads(run.read_text())["status"] == "finished" for run in runs)
    for made in ("latest.pt", "runs/detect/train/weights/best.onnx", "runs/detect/predict/clip.mp4"):
        assert (folder / made).exists()

    (script,) = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
    checks = "assert len(results) == 4 and metrics.nt_per_class.sum() == 14"
    subprocess.run([sys.executable, "-c", script + checks], cwd=folder, check=True)
