"""After the script has ended: choose the experiments, and write down what they find."""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

from dryfit.evidence import messages
from dryfit.evidence.data import Feed, Origins
from dryfit.evidence.plan import timer
from dryfit.evidence.run import Failure, Tested
from dryfit.tracing.data import tables
from dryfit.tracing.data.feeds import FeedState
from dryfit.tracing.data.non_finite import stains_in
from dryfit.tracing.data.records import Records
from dryfit.tracing.data.sources import Item, Source, Unfed
from dryfit.tracing.experiment import offenders
from dryfit.tracing.experiment.batch_experiment import BatchExperiment
from dryfit.tracing.experiment.contrast import Difference, Norm
from dryfit.tracing.experiment.loop_experiment import LoopExperiment, LoopResult
from dryfit.tracing.experiment.offenders import Offender
from dryfit.tracing.experiment.reruns import Rerun, reruns_of
from dryfit.tracing.experiment.slices import sliced_loop
from dryfit.tracing.experiment.trials import Raised, Trials
from dryfit.tracing.graph import arrays
from dryfit.tracing.session import Session

_SAMPLES_FOR_A_NORM = 64
_MOST_RELOADED = 16
_FEWEST_WITHOUT_FILES = 40


class Investigation:
    def __init__(self, session: Session, trials: Trials) -> None:
        self._trials = trials
        self._session, self._journal = session, session.output.journal
        self._feeds = session.feeds.states.values()
        self._is_late = timer(session.plan.budget.experiment, session.now)
        self._origins: dict[int, Origins | None] = {}
        self._has_offenders = False

    def test(self, error: BaseException, failure: Failure) -> None:
        if failure.stage not in ("sample", "batching") and self._session.output.rank is not None:
            return  # the other ranks would not join in
        feed, latest = self._feed_of(failure), self._session.feeds.latest
        if feed is None and latest and latest.feed and not latest.claimed:
            # The script may have failed on that batch before it called any model.
            in_a_step = dataclasses.replace(failure, batch=latest.batch, stage="step")
            self._test_batches(error, in_a_step, latest.feed)
        if feed is not None and failure.stage != "sample":
            self._test_batches(error, failure, feed)
        elif feed is None or not (feed.finite or _has_positions(feed)):
            if not self._has_offenders and (failure.settled or failure.stage == "step"):
                if feed is not None or not self._test_slices(error, failure):
                    self._test_loops(error, failure)

    def explain_rows(self, failure: Failure, *, complete: bool) -> None:
        """Once the rest of the data has been read."""
        if feed := self._feed_of(failure):
            if failure.stage == "sample" and not self._has_offenders:
                self._confirm_loading_errors(feed, complete=complete)
            if origins := self._origins_of(feed):
                self._journal.write(origins)

    def find_non_finite(self) -> None:
        """Looks at the samples that the script's own batches have not shown."""
        watch, complete = self._session.non_finite, True
        for feed in list(self._feeds):
            source = feed.source
            if source is None:
                complete &= not feed.unseen
            elif source.whole is not None:
                watch.note_whole(feed.info.dataset, source.whole, source.start)
            elif feed.unseen or feed in watch.unsplit or not feed.rows_with_batches:
                wanted = [*watch.unsplit.get(feed, ()), *self._untested(feed) * feed.unseen]
                complete &= not any(self._is_late() for _ in self._read(feed, wanted))
        found, datasets = watch.found(complete=complete)
        feeds = {feed.info.dataset: feed for feed in self._feeds}
        rows = [
            offenders.located(row, self._origins_of(feeds[n]) if n in feeds else None)
            for n, row in zip(datasets, found.rows, strict=True)
        ]
        self._session.output.write_with_sources(dataclasses.replace(found, rows=rows))

    def _test_batches(self, error: BaseException, failure: Failure, feed: FeedState) -> None:
        batch, source, reruns = failure.batch, feed.source, list[Rerun | None]([None])
        if batch is None or source is None or self._is_plain_to_see(failure):
            return
        if failure.stage == "step":
            reruns = [*reruns_of(error, source, batch, self._session.recorder)]
        original, size = Raised.of(error, failure.stage), (feed.batched and batch.size) or 1
        experiment = BatchExperiment(self._trials, feed, original, size, self._is_late)
        failing = [row.position for row in batch.rows if row.position is not None]
        try:
            if source.positions is not None and failing:
                is_explained = self._from_batch(experiment, feed, failing, reruns, failure)
            else:
                is_explained = failure.settled and self._from_start(experiment, feed, reruns)
            for other in list(self._feeds) if is_explained else ():
                if other is not feed and other.source and other.unseen:
                    if other.info.kind == feed.info.kind:  # as a validation set is
                        experiment.search(self._read(other, self._untested(other)), other)
        except Unfed:
            is_explained, experiment.complete = bool(experiment.own), False
        if is_explained:
            self._write(experiment, complete=experiment.complete)
        elif self._has_offenders:
            self._journal.write(Tested((), complete=False))

    def _test_slices(self, error: BaseException, failure: Failure) -> bool:
        """Where the script's loop cuts its batches out of arrays, and so has no feed."""
        is_late = failure.moment.number > 0
        is_of_all = messages.says_shapes(failure.error, failure.message) and not is_late
        if is_of_all or any(variable.bad_rows for variable in failure.variables):
            return False
        if (loop := sliced_loop(error)) is None:
            return False
        feed = FeedState(Feed(-1, -1, "arrays", length=loop.length), None, source=loop.source)
        original, size = Raised.of(error, "step"), len(loop.failing)
        experiment = BatchExperiment(self._trials, feed, original, size, self._is_late)
        experiment.norm = Norm("")
        try:
            is_explained = self._from_batch(experiment, feed, loop.failing, [loop.rerun], failure)
        except Unfed:
            is_explained, experiment.complete = bool(experiment.own), False
        if is_explained:
            self._write(experiment, complete=experiment.complete, tried=loop.length)
        elif self._has_offenders:
            self._journal.write(Tested((), complete=False))
        return is_explained

    def _from_batch(
        self,
        experiment: BatchExperiment,
        feed: FeedState,
        positions: list[int],
        reruns: Sequence[Rerun | None],
        failure: Failure,
    ) -> bool:
        source, known = feed.source, set(positions)
        assert source is not None and source.positions is not None
        untested = [at for at in self._untested(feed) if at not in known]
        known.update(untested)
        passed = [at for at in source.positions() if at not in known]
        failing = [*source.read(positions)]
        if any(item.row.error for item in failing) or not experiment.reproduces(failing, reruns):
            return False
        batches = experiment.control_batches(has_any_passed=self._session.steps.count > 1)
        if not experiment.find_control(source.read([*passed, *untested][: batches * len(failing)])):
            return False
        if not experiment.search(iter(failing), feed) or not experiment.own:
            return False
        experiment.learn(source.read(passed[:: len(passed) // _SAMPLES_FOR_A_NORM + 1]))
        if not failure.settled and not all(
            experiment.norm.differences([i.value for i in experiment.own])
        ):
            return False  # an untrained model may be to blame, which another attempt will show
        self._write(experiment, complete=False)
        may_be_nan = not messages.says_shapes(failure.error, failure.message)
        may_be_nan &= self._session.non_finite.suspect is not None
        if may_be_nan and all(stains_in(item.value) for item in experiment.own):
            experiment.complete = False
            raise Unfed  # the rest are found by looking, with no need to compute every step
        experiment.test_places()
        rest = itertools.chain(failing * experiment.minds_places, self._read(feed, untested))
        is_few = experiment.search(rest, feed)
        return is_few and 2 * len(experiment.own) < experiment.tried + len(passed)

    def _from_start(
        self, experiment: BatchExperiment, feed: FeedState, reruns: Sequence[Rerun | None]
    ) -> bool:
        """Where it is not known which samples the batch held."""
        source = feed.source
        assert source is not None
        positions = source.positions() if source.positions else []
        count = experiment.size * experiment.control_batches(has_any_passed=feed.delivered > 1)
        first = [*itertools.islice(source.read(positions), count)]
        if not experiment.takes_batches(first, reruns) or not experiment.find_control(iter(first)):
            return False
        # A stream with no end has passed the offender once it has come twice as far again.
        patience = max(feed.info.length or 0, 2 * (feed.delivered + 1) * experiment.size)
        is_few = experiment.search(self._read(feed, positions), feed, patience)
        return is_few and 0 < 2 * len(experiment.own) < experiment.tried

    def _write(self, experiment: BatchExperiment, **fields: Any) -> None:
        self._has_offenders = True
        found = (Offender(i, raised, self._origins_of(f)) for i, raised, f in experiment.offenders)
        original = experiment.original
        for tested in offenders.by_kind(found, experiment.norm, original, **fields):
            self._journal.write(tested)

    def _test_loops(self, error: BaseException, failure: Failure) -> None:
        if any(variable.bad_rows for variable in failure.variables):
            return
        in_a_step = failure.stage == "step"
        patience = failure.moment.number + _SAMPLES_FOR_A_NORM if in_a_step else math.inf
        experiment = LoopExperiment(self._trials, self._session.files, self._is_late, patience)
        for result in experiment.results(error):
            items, origins = result.items, self._origins_in(result)
            if not (origins or any(i.row.files for i in items) or _are_records(result, failure)):
                continue
            norm = Norm("")
            for n, item in enumerate(items):
                if n not in result.failed:
                    norm.add(item.value)
            found = (Offender(items[n], raised, origins) for n, raised in result.failed.items())
            fields = {"complete": result.complete, "tried": len(items)}
            for tested in offenders.by_kind(found, norm, Raised.of(error, "step"), **fields):
                rows = [r if result.is_whole else r._replace(position=None) for r in tested.rows]
                other = tested.failure and dataclasses.replace(tested.failure, stage=failure.stage)
                self._journal.write(dataclasses.replace(tested, rows=rows, failure=other))
            self._has_offenders = True
            return

    def _origins_in(self, result: LoopResult) -> Origins | None:
        values, files = [item.value for item in result.items], self._session.files
        source = Source(lambda _: iter(()), list, lambda: [*range(len(values))], owner=values)
        with files.collecting():
            return tables.origins_of(-1, source, list(files.tables))

    def _confirm_loading_errors(self, feed: FeedState, *, complete: bool) -> None:
        """An error of chance, or of the process's state, would also have hit a few samples."""
        failed, source = self._session.feeds.sample_log.failed(feed.info.dataset), feed.source
        differences = list[Difference | None]([None] * len(failed))
        bad = [row.position for row in failed if row.position is not None]
        if bad and source is not None and source.positions is not None:
            good = sorted(set(source.positions()) - set(bad))
            good = good[:: len(good) // _SAMPLES_FOR_A_NORM + 1]
            again = (bad[:: len(bad) // _MOST_RELOADED + 1] * _MOST_RELOADED)[:_MOST_RELOADED]
            outcomes = [bool(item.row.error) for item in source.read([*again, *good[:4]])]
            if outcomes != [True] * len(again) + [False] * len(good[:4]):
                return
            if (records := Records(source.owner)) and len(bad) == len(failed):
                norm = Norm("")
                for position in good:
                    norm.add(records.at(position))
                differences = norm.differences([*map(records.at, bad)])
        if failed:
            rows = [*map(offenders.told, failed, differences)]
            complete &= all(row.files or row.position is not None for row in failed)  # or batches
            self._journal.write(offenders.tested(rows, differences, complete=complete))

    def _is_plain_to_see(self, failure: Failure) -> bool:
        """Whether the samples' own shapes or ids show the offenders, which costs far less."""
        op, rows = failure.op, failure.batch.rows if failure.batch else ()
        says_shapes = messages.says_shapes(failure.error, failure.message)
        if failure.stage == "batching":
            return says_shapes and len({tuple(f.shape for f in row.fields) for row in rows}) != 1
        if not rows:  # each trial would be a computed step, and may have to be compiled
            is_late = bool(failure.moment.step) and not self._session.steps.overflows
            return bool(op and op.attrs.has_limit) or (says_shapes and not is_late)
        if op is None or not op.attrs.has_limit or op.id_input.ids is None:
            return False
        limit, allowed = op.attrs.limit, op.attrs.allowed
        refused = set(op.id_input.ids.outside(limit, allowed))
        own = (f.ids.outside(limit, allowed) for row in rows for f in row.fields if f.ids)
        return bool(op.id_input.source) and any(map(refused.intersection, own))

    def _feed_of(self, failure: Failure) -> FeedState | None:
        info = failure.batch and failure.batch.feed
        return next((feed for feed in self._feeds if feed.info == info), None)

    def _untested(self, feed: FeedState) -> list[int]:
        """The positions that have not been through a step. A trainer may fetch ahead."""
        if feed.source is None or feed.source.positions is None:
            return []
        positions, has_read = feed.source.positions(), self._session.feeds.sample_log.has
        if feed.epoch > 0 or not feed.rows_with_batches:
            return positions
        ahead = {row.position for d in feed.recent if not d.claimed for row in d.batch.rows}
        return [at for at in positions if at in ahead or not has_read(feed.info.dataset, at)]

    def _read(self, feed: FeedState, positions: Sequence[int]) -> Iterator[Item]:
        """Samples are entered as they are read, so that no other search reads them again."""
        session = self._session
        assert feed.source is not None
        for item in feed.source.read(positions):
            self._trials.count += 1
            if feed.rows_with_batches and _has_positions(feed):
                session.feeds.enter(feed, [item.row], session.files.read_at)
            if session.non_finite.suspect is not None:
                session.non_finite.note_sample(feed.info.dataset, *item)
            yield item

    def _origins_of(self, feed: FeedState) -> Origins | None:
        dataset, files = feed.info.dataset, self._session.files
        if dataset not in self._origins and feed.source is not None:
            self._origins[dataset] = None
            with self._session.bookkeeping("finding the samples' lines"), files.collecting():
                paths = list(files.tables)
                self._origins[dataset] = tables.origins_of(
                    dataset, feed.source, paths, feed.info.length
                )
        return self._origins.get(dataset)


def _are_records(result: LoopResult, failure: Failure) -> bool:
    """With no file to vouch for them, the items may be names, settings or whole batches."""
    value, size = result.items[0].value, failure.batch and failure.batch.size
    are_batches = any(arrays.shape_of(a)[:1] == (size,) != (1,) for a in arrays.arrays_in(value))
    has_parts = any(type(part) not in (str, int) for part in value.values())
    is_many = result.is_whole and len(result.items) >= _FEWEST_WITHOUT_FILES
    return is_many and has_parts and not are_batches


def _has_positions(feed: FeedState) -> bool:
    return feed.source is not None and feed.source.positions is not None
