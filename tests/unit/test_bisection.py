"""The search for offenders, on batches of plain numbers."""

import itertools

from hypothesis import given, settings
from hypothesis import strategies as st

from dryfit.tracing.experiment.bisection import Bisection

FILLERS = [-1] * 16


@settings(derandomize=True, deadline=None)
@given(st.integers(1, 16), st.sets(st.integers(0, 15)))
def test_exactly_the_offenders_are_found_in_batches_of_one_size(count, bad):
    def trial(batch):
        assert len(batch) == len(FILLERS)
        return "failed" if bad.intersection(batch) else None

    bisection = Bisection(trial, FILLERS)
    assert [n for n, _ in bisection.offenders(range(count))] == sorted(bad & {*range(count)})
    assert bisection.is_exhaustive


def test_two_samples_that_fail_only_together_are_not_blamed():
    bisection = Bisection(lambda batch: {2, 11} <= {*batch} or None, FILLERS)
    assert not [*bisection.offenders(range(16))]
    assert not bisection.is_exhaustive


def test_no_sample_is_blamed_once_every_batch_fails():
    calls = itertools.count()
    bisection = Bisection(lambda batch: 5 in batch or next(calls) > 0 or None, FILLERS)
    assert not [*bisection.offenders(range(16))]


def test_an_offender_that_fails_only_at_the_end_of_a_batch_is_found_and_known_as_such():
    bisection = Bisection(lambda batch: batch[-1] == 15 or None, FILLERS)
    assert [n for n, _ in bisection.offenders(range(16))] == [15]
    assert not bisection.fails_anywhere(15)
