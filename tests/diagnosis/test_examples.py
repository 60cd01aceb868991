"""The example that stands beside each cause, and the fix that its help suggests."""

import re
import textwrap

import pytest

from dryfit.diagnosis.catalogue import CAUSES

WITHOUT_OPTIONS = [name for name in CAUSES if name != "out-of-memory"]


@pytest.mark.parametrize("name", WITHOUT_OPTIONS)
def test_the_faulty_example_gets_its_cause(name, check):
    assert check(CAUSES[name].faulty).finding["cause"] == name


@pytest.mark.parametrize("name", WITHOUT_OPTIONS)
def test_the_fixed_example_fits(name, check):
    result = check(CAUSES[name].fixed)  # some examples need no model
    result.assert_clean("fits" if result.coverage["steps"] else "partial")


@pytest.mark.parametrize("name", ["feature-size", "head-size", "label-range", "stride-rounding"])
def test_the_suggested_number_mends_the_program(name, check, recorded):
    (finding,) = recorded(f"examples/the_faulty_example_gets_its_cause.{name}")["findings"]
    line, value = re.search(r"set .*\(train.py:(\d+)\) to (\d+)", finding["help"]).groups()
    lines = textwrap.dedent(CAUSES[name].faulty).removeprefix("\n").splitlines()
    lines[int(line) - 1] = re.sub(r"\b\d+\b", value, lines[int(line) - 1], count=1)
    check("\n".join(lines)).assert_clean()
