"""Fixtures for the tests in which outside programs judge yolamp. docs/contributing/testing.md lists the settings."""

import atexit
import importlib.metadata
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / (os.environ.get("BUILD") or "build")

# Before Ultralytics is imported: no network, no pip, and nothing read from or written to the user's folders.
PRIVATE = tempfile.mkdtemp(prefix="yolamp-interop-")
atexit.register(shutil.rmtree, PRIVATE, ignore_errors=True)
# Parallel workers inherit the changed environment, so the user's cache is passed on under another name.
USER_CACHE = os.environ.setdefault("YOLAMP_USER_CACHE", os.environ.get("XDG_CACHE_HOME") or str(Path.home() / ".cache"))
os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_CONFIG_DIR=PRIVATE, XDG_CACHE_HOME=PRIVATE)
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
# Its trainer fetches a font for plots unless one is there.
FONTS = ("Arial.ttf", "Arial.Unicode.ttf")
(Path(PRIVATE) / "Ultralytics").mkdir()
for font in FONTS:
    (Path(PRIVATE) / "Ultralytics" / font).touch()
# Importing cv2 puts its own libraries on this path, and our programs would load those.
LIBRARY_PATH = {"LD_LIBRARY_PATH": os.environ.get("LD_LIBRARY_PATH", "")}


class Program:
    """A built executable. Calling it runs it, checks the exit status and returns the CompletedProcess."""

    def __init__(self, path):
        self.path = BUILD / path
        if not self.path.exists():
            pytest.fail(f"{self.path} is not built: run make interop")

    def __call__(self, *arguments, status=0, **options):
        command = [self.path, *map(str, arguments)]
        options.setdefault("env", os.environ | LIBRARY_PATH)
        result = subprocess.run(command, capture_output=True, encoding="utf-8", check=False, timeout=600, **options)
        assert result.returncode == status, result.stdout + result.stderr
        return result


@pytest.fixture(scope="session")
def program():
    """program("tests/NAME") is that executable of the build folder."""
    return Program


@pytest.fixture(scope="session")
def yolamp():
    return Program("bin/yolamp")


@pytest.fixture(scope="session")
def train():
    return Program("bin/train")


class Release:
    """One release of Ultralytics. Calling it runs a Python script under it, and returns the standard output."""

    def __init__(self, version):
        self.folder = Path(sys.prefix) / "releases" / version
        if version == importlib.metadata.version("ultralytics"):
            self.folder = Path(importlib.metadata.distribution("ultralytics").locate_file(""))
        if not self.folder.is_dir():
            pytest.skip(f"Ultralytics {version} is not installed in {self.folder}")
        # Releases disagree about their settings, and about which of these two folders holds the fonts.
        settings = Path(PRIVATE) / version
        for folder in (settings, settings / "Ultralytics"):
            folder.mkdir(exist_ok=True)
            for font in FONTS:
                (folder / font).touch()
        self.environment = {
            "PYTHONPATH": str(self.folder),
            "YOLO_CONFIG_DIR": str(settings),
            # 8.2.50 dates from when this was PyTorch's default.
            "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD": "1",
        }

    def __call__(self, script, *arguments, **options):
        command = [sys.executable, "-B", "-c", script, *map(str, arguments)]
        options.setdefault("env", os.environ | self.environment)
        result = subprocess.run(command, capture_output=True, encoding="utf-8", check=False, timeout=600, **options)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout


@pytest.fixture(scope="session")
def release():
    """release("8.3.100")(script, *arguments) runs the script with that release of Ultralytics."""
    return Release


@pytest.fixture(scope="session")
def simulator_is_built():
    """Whether the build has the simulated GPU, which needs the CUDA toolkit and cuDNN."""
    return "build step-sim:" in (BUILD / "build.ninja").read_text()


@pytest.fixture(params=["cpu", "simulated"])
def backend(request, simulator_is_built):
    """The suffix of the executables, the device and their environment."""
    if request.param == "cpu":
        return "", "cpu", None
    if not simulator_is_built:
        pytest.skip("this build has no CUDA, and so no simulated GPU")
    return "-sim", "0", {name: value for name, value in os.environ.items() if name != "CUDA_VISIBLE_DEVICES"}


@pytest.fixture(scope="session")
def shared():
    """The folder of real data and reference results. It is read-only: give Ultralytics a copy."""
    folder = Path(os.environ.get("YOLAMP_SHARED") or ROOT.parent / "shared")
    if not (folder / "data").is_dir():
        pytest.skip(f"{folder} is absent; YOLAMP_SHARED names another place")
    return folder


@pytest.fixture
def photos(tmp_path):
    """A fresh copy of what the checkpoints were trained on: data.yaml, labels/ and four non-square images/."""
    import trained

    return trained.write_dataset(tmp_path / "photos").parent


@pytest.fixture(scope="session")
def checkpoint():
    """checkpoint("yolo11n") or checkpoint("yolo11n-seg") is the path of a briefly trained .pt. It is cached, so write
    nothing beside it."""
    import trained

    cache = Path(os.environ.get("YOLAMP_FIXTURES") or BUILD / "interop-fixtures").resolve()
    return lambda family: trained.checkpoint(family, cache)
