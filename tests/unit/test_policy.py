"""Which steps are novel, and when a check has gone on long enough."""

import pytest

from dryfit.checking.forecast import Forecast
from dryfit.evidence.data import Field
from dryfit.evidence.graph import Ids
from dryfit.evidence.journal import Writer
from dryfit.evidence.plan import EVERY_STEP, Budget, Plan
from dryfit.evidence.run import Progress
from dryfit.tracing.policy.novelty import Novelty
from dryfit.tracing.policy.stopping_rule import StoppingRule


def batch(*shape, ids=None):
    return [Field("batch", shape, "int64", ids)]


def test_only_extremes_and_new_patterns_are_new():
    novelty = Novelty()
    for length in (5, 40):
        novelty.learn(batch(8, length))
    verdicts = [novelty.judge(batch(8, length)) for length in (5, 20, 41, 8, 1)]
    assert verdicts == ["seen", "variant", "new", "new", "new"]


def test_a_counter_soon_stops_being_new():
    novelty, new = Novelty(), 0
    for count in range(10_000):
        fields = batch(ids=Ids(count, count))
        if novelty.judge(fields) == "new":
            novelty.learn(fields)
            new += 1
    assert new < 20
    assert novelty.judge(batch(ids=Ids(-5, 3))) == "new"


class Clock:
    def __init__(self):
        self.now = self.used = 0.0
        self.rule = StoppingRule(Budget(), lambda: self.now, lambda: self.used)

    def wait(self, seconds, busy=0.0):
        self.now += seconds
        self.used += seconds * busy
        self.rule.tick()

    def work(self, amount):
        self.wait(amount, busy=1)
        self.rule.count(amount)


def test_work_is_counted_from_the_first_step():
    clock = Clock()
    clock.work(1000)
    clock.rule.start()
    clock.work(13)
    assert (clock.rule.hurried, clock.rule.expired) == (True, False)
    clock.work(18)
    assert clock.rule.expired


@pytest.mark.parametrize("load", [1, 8])
def test_a_busy_machine_gets_as_far_as_an_idle_one(load):
    clock, steps = Clock(), 0
    clock.rule.start()
    while not clock.rule.expired:
        clock.wait(0.25 * load, busy=1 / load)
        clock.rule.count(0.25)
        steps += 1
    assert steps == 121


@pytest.mark.parametrize(("busy", "seconds"), [(16, 45), (0, 60), (0.05, 300)])
def test_a_script_that_makes_no_more_steps_is_still_stopped(busy, seconds):
    clock = Clock()
    clock.rule.start()
    clock.wait(seconds - 1, busy)
    assert not clock.rule.expired
    clock.wait(2, busy)
    assert clock.rule.expired


def test_unread_data_stops_the_clock_however_slowly_it_comes():
    clock = Clock()
    clock.rule.start()
    for seconds in (1, 20, 100):
        for _ in range(50):
            clock.rule.saw_unread_data()
            clock.work(seconds)
            assert not clock.rule.expired


def test_shapes_that_grow_for_ever_do_not_hold_the_clock_for_ever():
    clock = Clock()
    for _ in range(400):
        clock.rule.saw_novelty()
        clock.work(1)
    assert clock.rule.expired


def test_a_feed_that_the_steps_have_left_behind_stops_the_clock_no_longer():
    clock = Clock()
    clock.rule.saw_unread_data()
    for _ in range(8):
        clock.rule.saw_step()
    clock.work(31)
    assert clock.rule.expired


def test_a_feed_that_gives_nothing_is_given_up():
    clock = Clock()
    clock.rule.saw_step()
    clock.rule.saw_unread_data()
    clock.wait(179)
    assert not clock.rule.expired
    clock.wait(2)
    assert clock.rule.expired


def test_a_plan_reaches_the_script_unchanged():
    plan = Plan(compute=EVERY_STEP, budget=Budget(grace=float("inf"), variants=0))
    assert Plan.from_json(plan.to_json()) == plan


def test_the_time_left_follows_the_latest_pace_of_reading():
    forecast = Forecast(Budget())
    forecast.note(0, Progress(samples=10, unread=990))
    assert forecast.seconds_left is None
    forecast.note(8, Progress(samples=90, unread=910, compute_seconds=0.5))
    assert (forecast.seconds_left, forecast.waits_for_data) == (91, True)
    forecast.note(16, Progress(samples=250, unread=750, compute_seconds=8))
    assert (forecast.seconds_left, forecast.waits_for_data) == (37.5, False)
    forecast.note(17, Progress(samples=300, unread=None))
    assert forecast.seconds_left is None


def test_ranks_take_the_answer_of_the_first_to_ask(tmp_path):
    first, second = Writer(str(tmp_path), main=True), Writer(str(tmp_path), main=False)
    assert [first.agree("pass 1", False), second.agree("pass 1", True)] == [False, False]
    assert [second.agree("pass 2", True), first.agree("pass 2", False)] == [True, True]
