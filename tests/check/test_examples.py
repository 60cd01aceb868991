"""The example that stands beside each cause, and the fix that its help suggests."""

import re

import pytest
from running import check

from dryfit.diagnosis.catalogue import CAUSES

pytestmark = pytest.mark.framework


@pytest.mark.parametrize("name", CAUSES)
def test_the_faulty_example_gets_its_cause(name, tmp_path):
    assert check(tmp_path, CAUSES[name].faulty).finding["cause"] == name


@pytest.mark.parametrize("name", CAUSES)
def test_the_fixed_example_fits(name, tmp_path):
    check(tmp_path, CAUSES[name].fixed).assert_clean()


@pytest.mark.parametrize("name", ["feature-size", "head-size", "label-range", "stride-rounding"])
def test_the_suggested_number_mends_the_program(name, tmp_path):
    result = check(tmp_path, CAUSES[name].faulty)
    line, value = re.search(r"set .*\(train.py:(\d+)\) to (\d+)", result.finding["help"]).groups()
    lines = result.source.splitlines()
    lines[int(line) - 1] = re.sub(r"\b\d+\b", value, lines[int(line) - 1], count=1)
    check(tmp_path, "\n".join(lines)).assert_clean()
