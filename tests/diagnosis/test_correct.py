"""Correct programs with habits that tempt a false alarm."""

from pathlib import Path

import pytest

PROGRAMS = sorted((Path(__file__).parent / "correct").glob("*.py"))


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.stem)
def test_it_gets_no_finding_and_changes_no_file(program, check, tmp_path):
    waits_for_a_low_loss = "tolerance" in program.stem
    result = check(program.read_text(), cold=True, grace=3 if waits_for_a_low_loss else None)
    result.assert_clean("partial" if waits_for_a_low_loss else "fits")
    assert [path.name for path in tmp_path.iterdir()] == ["train.py"]
