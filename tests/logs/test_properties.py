"""Any text gets an answer, and the answer does not depend on how the text arrives."""

import random
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from logged import GRIDS, only, traceback

import dryfit
from dryfit.logs import errors, reading, templates
from dryfit.logs.explain import run_explain
from dryfit.logs.wordings import WORDINGS, facts_in

quick = settings(max_examples=150, derandomize=True, deadline=None, database=None)
SIZES = [-1, 0, 1, 1, 2, 3, 4, 8, 9, 32, 32, 64, 100, 10**17]
PIECES = [
    *traceback().splitlines(keepends=True),
    *'Error: AssertionError File " ", line 0 , in \n \r \x1b[ 0m [rank1]: ( ) [ ] , 7 x -> ❱'.split(
        " "
    ),
    *(" ", GRIDS, "Cell In[1], line ", ".py in ", "Caused by op", "in user code:", "\ud800", "٣²"),
]


def filled(template, shape, number):
    def part(match):
        if match[0] in ("...", "{name}"):
            return "it"
        return shape() if match[0] in ("{left}", "{right}", "{wanted}", "{_}") else str(number())

    return re.sub(r"\{[\w#]+\}|\.\.\.", part, template)


def test_no_form_is_hidden_by_an_earlier_one_of_another_kind():
    for wording in WORDINGS:
        message = templates.plain(filled(wording.template, lambda: "[5, 7]", lambda: 1))
        own, first = wording.read(message), facts_in(message)
        assert own is not None, wording.template
        assert (first.kind, first.problem) == (own.kind, own.problem), wording.template


@pytest.mark.parametrize("function", ["loss", "__getitem__", "forward"])
def test_every_form_with_any_numbers_is_explained(function):
    chance = random.Random(function)

    def size():
        return chance.choice(SIZES)

    def shape():
        return str([size() for _ in range(chance.randrange(5))]).replace("-1", "None")

    for wording in WORDINGS:
        message = filled(wording.template, shape, size)
        report = dryfit.explain(traceback(message).replace("in main", f"in {function}"))
        assert len(report.findings) == 1, message
        assert report.coverage.not_covered[1:] == (), message  # so no rule failed


@quick
@given(st.lists(st.sampled_from(PIECES), max_size=60).map("".join) | st.binary())
def test_any_text_gets_a_verdict(text):
    report = dryfit.explain(b" " + text if isinstance(text, bytes) else text)
    assert report.verdict == ("faulty" if report.findings else "inconclusive")
    assert not any("dryfit failed" in gap for gap in report.coverage.not_covered)


@settings(quick, max_examples=20)
@given(st.integers(-400, 50), st.sampled_from([0, errors.AFTER]), st.sampled_from([" ", "\n"]))
def test_a_traceback_across_the_edge_of_a_block(offset, back, filler):
    log = filler * (reading.BLOCK - back + offset) + traceback() + "\n" * reading.BLOCK
    assert only(log) == only(traceback())


def test_only_a_window_of_a_long_log_is_held():
    chunk = ("step 1 loss 0.5\n" * 4000 + traceback()) * 4
    held = [len(error._text) for error in errors.errors_in(reading.blocks([chunk] * 40))]
    assert len(held) == 160
    assert max(held) < 2 * reading.BLOCK


@pytest.mark.parametrize(
    "piece",
    ["[", "(1,", "1", "a", " ", "\n", 'File "', "a.py:1", "Error:", "1x", "{{node ", "12:00:00 "],
)
def test_endless_repetition_around_an_error_ends(piece):
    """A pattern that could blow up would not finish. The benchmark has the times."""
    run = piece * (60_000 // len(piece))
    chunks = [run, f"\nValueError: Incompatible shapes: {run}\n\n", traceback(), run]
    assert "stride-mismatch" in [finding.cause for finding in run_explain(chunks).report.findings]
