"""The benchmark's plumbing, at a size whose times mean nothing."""

import subprocess
import sys
from pathlib import Path

COMPARE = Path(__file__).resolve().parents[2] / "tools/bench/compare.py"


def test_the_benchmark_prints_a_row_for_each_measure(yolamp):
    flags = ["--parts", "step", "--models", "yolov8n", "--shapes", "64x2", "--rounds", "1", "--steps", "1"]
    result = subprocess.run(
        [sys.executable, "-B", COMPARE, "--yolamp", yolamp.path, *flags], capture_output=True, text=True, check=True
    )
    rows = [line.strip("| ").split(" | ") for line in result.stdout.splitlines() if "yolov8n" in line]
    assert [row[0].split(",")[0] for row in rows] == ["Step", "Peak memory"]
    ours, theirs = (float(cell.split()[0]) for cell in rows[1][1:3])
    assert abs(float(rows[1][3]) - theirs / ours) < 0.1
    assert "FMA peak" in result.stdout
