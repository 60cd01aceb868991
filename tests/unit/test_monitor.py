"""When the supervisor stops a script, on a clock that the test moves."""

import io

import pytest

from dryfit.checking.monitor import Monitor
from dryfit.checking.run_record import RunRecord
from dryfit.evidence.graph import Op, Tensor
from dryfit.evidence.journal import MemoryJournal
from dryfit.evidence.plan import Budget
from dryfit.evidence.run import Closed, Ending, Failure, Progress
from dryfit.report.live import Live

IN_THE_DATA = Failure(
    "RuntimeError", "stack expects each tensor to be equal size", stage="batching"
)
ADDITION = Op("add", "elementwise", (Tensor((4, 3)), Tensor((4, 5))))
IN_THE_MODEL = Failure("RuntimeError", "size 3 must match size 5", op=ADDITION, stage="step")


class Attempt:
    def __init__(self, seconds=None):
        self.now, self.said, self._journal = 100.0, io.StringIO(), MemoryJournal()
        self._record = RunRecord(self._journal)
        live = Live(self.said, self.said)
        self._monitor = Monitor(self._record, live, Budget(), seconds, lambda: self.now)

    def is_over_after(self, seconds, *records):
        self.now += seconds
        for record in records:
            self._journal.write(record)
        self._record.update()
        return self._monitor.is_over()


def test_a_first_attempt_has_no_deadline_and_a_later_one_has():
    assert not Attempt().is_over_after(10**6, Progress(steps=1))
    later = Attempt(60)
    assert [later.is_over_after(59), later.is_over_after(2)] == [False, True]


@pytest.mark.parametrize(
    ("ending", "seconds"), [(Ending("finished"), 30), (Ending("raised", IN_THE_MODEL), 3)]
)
def test_exit_handlers_get_a_while(ending, seconds):
    attempt = Attempt()
    assert not attempt.is_over_after(0, ending, Closed())
    assert [attempt.is_over_after(seconds - 1), attempt.is_over_after(2)] == [False, True]


def test_a_search_of_the_data_goes_on_past_the_deadline_until_it_stalls():
    attempt = Attempt(60)
    assert not attempt.is_over_after(0, Ending("raised", IN_THE_DATA))
    assert not any(attempt.is_over_after(20, Progress(samples=n)) for n in range(1, 50))
    assert [attempt.is_over_after(29), attempt.is_over_after(2)] == [False, True]


def test_a_fault_in_the_model_is_announced_and_gets_a_brief_search():
    attempt = Attempt()
    assert not attempt.is_over_after(0, Ending("raised", IN_THE_MODEL))
    assert not attempt.said.getvalue()
    assert not attempt.is_over_after(1)
    assert attempt.said.getvalue().startswith("error[")
    assert [attempt.is_over_after(2), attempt.is_over_after(2)] == [False, True]


def test_ranks_are_stopped_once_their_rule_has_run_out():
    attempt = Attempt()
    assert not attempt.is_over_after(1, Progress(steps=5, rank=0))
    assert attempt.is_over_after(1, Progress(steps=5, rank=0, expired=True))


def test_slow_loading_earns_one_word_of_advice():
    attempt = Attempt()
    for n in range(1, 30):
        assert not attempt.is_over_after(1, Progress(samples=n, unread=1000 - n))
    assert attempt.said.getvalue().count("`dryfit scan FOLDER`") == 1
