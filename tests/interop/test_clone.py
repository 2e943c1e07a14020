"""A clone of the last commit builds and installs, and trains once the clone is gone."""

import os
import shutil
import subprocess

import pytest
from conftest import BUILD, LIBRARY_PATH, ROOT, USER_CACHE


def test_a_clone_builds_installs_and_trains(tmp_path, photos):
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    if "CCACHE:FILEPATH=/" not in (BUILD / "CMakeCache.txt").read_text() or not BUILD.is_relative_to(ROOT):
        pytest.skip("a second build is cheap only with ccache, and with a build folder in the checkout")
    build = BUILD.relative_to(ROOT)
    # With the user's cache, ccache has every object already.
    environment = os.environ | LIBRARY_PATH | {"XDG_CACHE_HOME": USER_CACHE}
    clone = tmp_path / "clone"

    def run(*command, **options):
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False, **options)
        assert result.returncode == 0, result.stdout + result.stderr

    run("git", "clone", "--quiet", "--depth=1", ROOT.as_uri(), clone, env=environment)
    if (ROOT / ".deps").exists():
        (clone / ".deps").symlink_to(ROOT / ".deps")
    run("make", "-C", clone, "build", f"BUILD={build}", env=environment)
    run("cmake", "--install", clone / build, "--prefix", "prefix", env=environment)
    # Executables that were built with conda load their libraries through .deps.
    for entry in set(clone.iterdir()) - {clone / ".deps"}:
        shutil.rmtree(entry) if entry.is_dir() else entry.unlink()

    flags = ["--data", photos / "data.yaml", "--epochs", "1", "--imgsz", "64", "--device", "cpu"]
    run("prefix/bin/train", *flags, env={"OMP_WAIT_POLICY": "passive"})
    assert (tmp_path / "runs/train/exp/weights/best.safetensors").exists()
