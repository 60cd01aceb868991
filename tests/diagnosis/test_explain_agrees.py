"""A check never says less than `explain` does of the same traceback."""

from pathlib import Path
from unittest import mock

import pytest
from recording.replay import replay
from recording.store import Recording

import dryfit
from dryfit.checking import log_reading

RECORDINGS = Path(__file__).parent / "recordings"
CRASHES = sorted([*RECORDINGS.glob("other_frameworks/*"), *RECORDINGS.glob("examples/*faulty*")])


@pytest.mark.parametrize("path", CRASHES, ids=lambda path: path.name.split(".")[1])
def test_a_check_whose_rules_find_nothing_still_says_what_the_log_does(path):
    spy = mock.Mock(wraps=log_reading.at_least_explained)
    with (
        mock.patch("dryfit.diagnosis.runs.diagnose.explain", return_value=None),
        mock.patch("dryfit.checking.retry.is_trusted", return_value=True),
        mock.patch.object(log_reading, "at_least_explained", spy),
    ):
        checked = replay(Recording.load(path)).report
    tracebacks = [call.args[0].failure.traceback for call in spy.call_args_list[-1:]]
    explained = [finding.cause for text in tracebacks for finding in dryfit.explain(text).findings]
    errors = [finding for finding in checked.findings if finding.severity == "error"]
    assert [finding.cause for finding in errors] == explained[-1:]
    assert not any(finding.certain for finding in errors)
