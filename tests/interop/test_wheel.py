"""pip and uv install the wheel into new environments, and its commands work there.

`make wheel-test` tests the wheel that `make wheel` writes. That takes a second build, so `make interop` packs the
executables of the build folder instead, without their libraries.
"""

import base64
import csv
import hashlib
import os
import shutil
import signal
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import pytest
from conftest import BUILD, ROOT
from packaging.metadata import Metadata
from packaging.utils import parse_wheel_filename

TOOLS = Path(sys.executable).parent
TINY_RUN = ["--imgsz", "64", "--device", "cpu", "--no-self-check", "--noautoanchor", "--noplots"]


def pack(folder, programs, cuda):
    root = folder / "root"
    (root / "bin").mkdir(parents=True)
    for program in programs:
        shutil.copy(BUILD / "bin" / program, root / "bin")
    (root / "licenses").mkdir()
    shutil.copy(ROOT / "tools/package/licenses.txt", root / "licenses/README.txt")
    script = 'source tools/package/wheel.sh; pack_wheel "$@"'
    command = ["bash", "-euo", "pipefail", "-c", script, "bash", root, "1.2.3", str(cuda), folder]
    path = f"{TOOLS}:{os.environ['PATH']}"
    return Path(subprocess.check_output(command, cwd=ROOT, env={"PATH": path}, text=True).strip())


def metadata_of(wheel):
    with zipfile.ZipFile(wheel) as archive:
        (name,) = (name for name in archive.namelist() if name.endswith(".dist-info/METADATA"))
        return Metadata.from_email(archive.read(name), validate=True)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    if os.environ.get("YOLAMP_WHEEL"):
        return Path(os.environ["YOLAMP_WHEEL"]).resolve()
    return pack(tmp_path_factory.mktemp("wheel"), ["yolamp", "train"], cuda=13)


class Home:
    """A new user's home, whose PATH has nothing but the installed commands."""

    def __init__(self, folder):
        self.folder = folder
        self.environment = {"HOME": str(folder), "PATH": str(folder / "bin"), "OMP_WAIT_POLICY": "passive"}

    def run(self, *command, status=0, **variables):
        environment = self.environment | {name: str(value) for name, value in variables.items()}
        result = subprocess.run(command, cwd=self.folder, env=environment, capture_output=True, text=True, check=False)
        assert result.returncode == status, result.stdout + result.stderr
        return result


@pytest.fixture(scope="module", params=["pip", "uv"])
def home(request, wheel, tmp_path_factory):
    home = Home(tmp_path_factory.mktemp(f"{request.param} home"))
    if request.param == "pip":
        home.run(sys.executable, "-m", "venv", "--without-pip", ".")
        home.run(sys.executable, "-m", "pip", "--python", "bin/python", "install", "--no-index", wheel)
    else:
        install = [TOOLS / "uv", "tool", "install", "--offline", "--no-index", "--python", sys.executable, wheel]
        home.run(*install, UV_TOOL_BIN_DIR=home.folder / "bin")
    return home


def test_the_commands_train_and_export(home, photos):
    result = home.run("train", *TINY_RUN, "--data", photos / "data.yaml", "--epochs", "1", "--name", "first")
    assert "  yolamp export --weights runs/train/first/weights/best.safetensors" in result.stdout + result.stderr
    home.run("yolamp", "export", "--weights", "runs/train/first/weights/best.safetensors", "--output", "best.onnx")
    assert (home.folder / "best.onnx").stat().st_size > 7e6


def test_exit_codes_reach_the_caller(home):
    home.run("train", "--no-such-flag", status=2)
    home.run("yolamp", "export", "--weights", "absent.pt", status=3)


def test_a_signal_reaches_the_run_which_saves(home, photos):
    run = home.folder / "runs/train/stopped"
    command = ["train", *TINY_RUN, "--data", photos / "data.yaml", "--epochs", "1000", "--name", run.name]
    with subprocess.Popen(command, cwd=home.folder, env=home.environment, stderr=subprocess.PIPE, text=True) as process:
        while not (run / "results.csv").exists() and process.poll() is None:
            time.sleep(0.02)
        # Ranks and restarts execute this link.
        program = Path(f"/proc/{process.pid}/exe").resolve()
        process.send_signal(signal.SIGTERM)
        log = process.communicate()[1]
    assert process.returncode == 75, log
    assert program == (home.folder / "bin/train").resolve()
    assert "--resume" in log


def test_the_record_the_tags_and_the_licences_are_right(wheel):
    name, version, _, tags = parse_wheel_filename(wheel.name)
    metadata = metadata_of(wheel)
    assert (name, version) == (metadata.name, metadata.version)
    info = f"yolamp-{version}.dist-info"
    with zipfile.ZipFile(wheel) as archive:
        assert [str(tag) for tag in tags] == ["py3-none-manylinux_2_28_x86_64"]
        assert "Tag: py3-none-manylinux_2_28_x86_64" in archive.read(f"{info}/WHEEL").decode()
        record = {path: digest for path, digest, _ in csv.reader(archive.read(f"{info}/RECORD").decode().splitlines())}
        assert set(record) == set(archive.namelist())
        for path in set(record) - {f"{info}/RECORD"}:
            digest = base64.urlsafe_b64encode(hashlib.sha256(archive.read(path)).digest()).rstrip(b"=")
            assert record[path] == f"sha256={digest.decode()}"
    licences = {path.removeprefix(f"{info}/licenses/") for path in record if path.startswith(f"{info}/licenses/")}
    assert "README.txt" in licences and set(metadata.license_files) == licences


@pytest.mark.parametrize(
    ("cuda", "label", "packages"),
    [
        (0, "cpu", []),
        (12, "cu12", ["cudnn-cu12", "cublas-cu12", "cuda-nvrtc-cu12", "nccl-cu12"]),
        (13, "cu13", ["cudnn-cu13", "cublas", "cuda-nvrtc", "nccl-cu13"]),
    ],
)
def test_only_the_extra_brings_nvidias_libraries(tmp_path, cuda, label, packages):
    metadata = metadata_of(pack(tmp_path, [], cuda))
    requirements = metadata.requires_dist or []
    assert metadata.version.local == label
    assert [requirement.name for requirement in requirements] == [f"nvidia-{package}" for package in packages]
    assert (metadata.provides_extra or []) == (["cuda"] if cuda else [])
    for requirement in requirements:
        assert requirement.marker.evaluate({"extra": "cuda"}) and not requirement.marker.evaluate({"extra": ""})
