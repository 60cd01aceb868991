"""Programs rebuilt from public bug reports, each with its answer and its fixed twin."""

import json
import re
import shutil
from pathlib import Path

import pytest

CASES = sorted((Path(__file__).parent / "cases").iterdir())

# What each founding report's thread needed to hear.
SAYS = {
    "keras-pixel-classifier": ["524288 is the batch of 8 times 65536", "batch size 1 works"],
    "keras-next-symbol": ["drops the axis of 4", "batch size 1 works"],
    "keras-region-proposals": ["by 32", "targets by 16", "5 layers halve it"],
    "keras-region-proposals-photos": ["300 is rounded up", "down to 18", "multiples of 16"],
    "keras-region-proposals-retrying": ["aborted 6 of 6 training steps"],
    "tf-shoreline-tiles": ["3 of 400", "397 are [64, 64, 3] (RGB)"],
    "tf-box-regressor": ["one-hot of depth 80", "Do not mask `wanted`"],
    "keras-sentence-scorer": ["first 2 batches", "7 (30 samples)", "(None, None, 2)"],
}


def run(check, case, folder, script, overlays):
    for name in overlays:
        if (case / name).is_dir():
            shutil.copytree(case / name, folder, dirs_exist_ok=True)
    return check((case / script).read_text())


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_the_fault_is_explained(case, check, tmp_path):
    answer = json.loads((case / "case.json").read_text())
    result = run(check, case, tmp_path, "broken.py", ["project"])
    finding = result.finding
    assert (result.status, result.report["verdict"]) == (1, "faulty")
    assert finding["cause"] in answer["causes"]
    right = {line if isinstance(line, str) else f"train.py:{line}" for line in answer["lines"]}
    assert right & {f"{place['file']}:{place['line']}" for place in finding["change_at"][:2]}
    named = [
        Path(s["files"][0]).name if s["files"] else str(s["index"]) for s in finding["samples"]
    ]
    assert sorted(named) == sorted(answer["samples"])
    assert set(map(str, answer["numbers"])) <= set(re.findall(r"\d+", result.text))
    for phrase in SAYS.get(case.name, ()):
        assert phrase in result.text


@pytest.mark.parametrize("case", [c for c in CASES if c.name in SAYS], ids=lambda case: case.name)
def test_the_fixed_twin_fits(case, check, tmp_path):
    run(check, case, tmp_path, "fixed.py", ["project", "project-fixed"]).assert_clean()
