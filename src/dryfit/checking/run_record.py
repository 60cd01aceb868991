"""Everything that one attempt's processes have written so far."""

from __future__ import annotations

import dataclasses
import functools
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

from dryfit.diagnosis.runs import datasets
from dryfit.diagnosis.runs.case import Case
from dryfit.evidence.data import Origins, Tally
from dryfit.evidence.gc_pause import collector_off
from dryfit.evidence.graph import Shape
from dryfit.evidence.journal import MemoryJournal, Reader
from dryfit.evidence.run import (
    ChildExit,
    Closed,
    Ending,
    Failure,
    Gap,
    NonFinite,
    Progress,
    SampleFailure,
    Sources,
    Tested,
    Trace,
)
from dryfit.findings import OtherError
from dryfit.source.project import Project

if TYPE_CHECKING:
    from dryfit.report.pictures import Pictures

T = TypeVar("T")

_ADDED_UP = ("steps", "computed", "samples", "uncomputed_shapes")


@dataclass
class Process:
    progress: Progress = field(default_factory=Progress)
    ending: Ending | None = None
    closed: bool = False
    records: list[Any] = field(default_factory=list)

    @property
    def is_rank(self) -> bool:
        return self.progress.rank is not None

    @property
    def trains(self) -> bool:
        """Whether its failure is the job's. A helper may fail, and do no harm."""
        failure = self.ending.failure if self.ending else None
        was_fed = failure is not None and failure.batch is not None and failure.batch.feed
        return bool(self.is_rank or self.progress.training_steps or was_fed)

    def all(self, kind: type[T]) -> list[T]:
        return [record for record in self.records if isinstance(record, kind)]

    @property
    def failure(self) -> Failure | None:
        """What ended it, with the operation of a `SampleFailure` if the error showed none."""
        failure = self.ending.failure if self.ending else None
        sample_failures = self.all(SampleFailure)
        if (
            failure is None
            or failure.op is not None
            or failure.stage != "sample"
            or not sample_failures
        ):
            return failure
        seen = sample_failures[0].failure
        return dataclasses.replace(failure, op=seen.op, at=seen.at, texts=seen.texts)


class RunRecord:
    def __init__(self, reader: Reader | MemoryJournal) -> None:
        self.processes: defaultdict[str, Process] = defaultdict(Process)
        self.sources: dict[str, str] = {}
        self.arguments: tuple[str, ...] = ()
        self.status: int | None = None  # the script's, unless the supervisor stopped it
        self.stood_still = False  # no step was made in the last seconds
        self.guard_notes: tuple[str, ...] = ()
        self.pictures: Pictures | None = None
        self._reader = reader
        self._parsed: Project | None = None
        self._gathered: dict[str, Mapping[int, datasets.Dataset]] = {}

    def update(self) -> None:
        self._gathered.clear()
        for name, record in self._reader.news():
            process = self.processes[name]
            if isinstance(record, Progress):
                process.progress = record
            elif isinstance(record, Ending):
                process.ending = record
            elif isinstance(record, Closed):
                process.closed = True
            elif isinstance(record, Sources):
                self.sources.update(record.files)
                self.arguments = record.arguments or self.arguments
            else:
                process.records.append(record)

    @property
    def main(self) -> Process:
        return self.processes["main"]

    @property
    def ranks(self) -> list[str]:
        """The processes of a distributed job, in order."""
        names = [name for name, process in self.processes.items() if process.is_rank]
        return sorted(names, key=lambda name: self.processes[name].progress.rank or 0)

    @property
    def trainer_name(self) -> str:
        """The process that the report is about. A launcher leaves the training to its children."""

        def claim(name: str) -> tuple[object, ...]:
            process = self.processes[name]
            failure = process.failure if process.trains or not self._main_passed else None
            is_telling = failure is not None and (process.is_rank or failure.op is not None)
            if failure is None or process.ending is None or (name == "main" and not is_telling):
                return (False, process.progress.steps)
            return (True, is_telling, process.closed, -process.ending.time)

        return max(["main", *self.processes], key=claim)

    @property
    def trainer(self) -> Process:
        return self.processes[self.trainer_name]

    @property
    def lead(self) -> Process:
        """The process whose end is the end of the run: the main one, or a trainer that failed."""
        trainer = self.trainer
        return trainer if trainer.trains and trainer.failure else self.main

    @property
    def failure(self) -> Failure | None:
        if self._main_passed:
            return self.lead.failure
        return self.trainer.failure or self.main.failure

    @property
    def progress(self) -> Progress:
        """Of the whole job. A rank that failed has read the others' samples too."""
        own = self.trainer.progress
        if not self.ranks or self.failure is not None:
            return own
        parts = [self.processes[name].progress for name in self.ranks]
        sums: Any = {name: sum(getattr(part, name) for part in parts) for name in _ADDED_UP}
        return dataclasses.replace(own, **sums, data=_merged(t for p in parts for t in p.data))

    @property
    def all_ranks_expired(self) -> bool:
        return bool(self._running_ranks) and all(rank.expired for rank in self._running_ranks)

    @property
    def is_deadlocked(self) -> bool:
        return (
            self.all_ranks_expired
            and all(rank.waiting for rank in self._running_ranks)
            and self.stood_still
        )

    @property
    def _running_ranks(self) -> list[Progress]:
        return [p.progress for name in self.ranks if (p := self.processes[name]).ending is None]

    @property
    def _main_passed(self) -> bool:
        return self.main.ending is not None and self.main.failure is None

    @property
    def lost_trainer(self) -> ChildExit | None:
        """A child that trained and came to a bad end with no exception, as by a signal."""
        trainers = {name for name, process in self.processes.items() if process.trains}
        exits = (found for process in self.processes.values() for found in process.all(ChildExit))
        return next((found for found in exits if found.process in trainers), None)

    @property
    def was_stopped_by_rule(self) -> bool:
        return any(p.ending and p.ending.how == "stopped" for p in self.processes.values())

    @property
    def gaps(self) -> list[str]:
        return [gap.text for process in self.processes.values() for gap in process.all(Gap)]

    def case(self, failure: Failure | None = None, name: str | None = None) -> Case:
        name = name or self.trainer_name
        datasets = functools.partial(self._datasets, name)
        process, project = self.processes[name], self._project()
        case = Case(failure or Failure("", ""), project, datasets, os.getcwd())
        case.passed = process.all(Trace)
        if failure is not None:
            case.tested = next((t for t in process.all(Tested)[::-1] if not t.failure), None)
            case.non_finite = next(reversed(process.all(NonFinite)), None)
            case.origins = next(iter(process.all(Origins)), None)
        return case

    def error_of(self, failure: Failure | None) -> OtherError | None:
        if failure is None:
            return None
        at = self.case().location(failure.at[0]) if failure.at else None
        return OtherError(failure.error, failure.message, at)

    def _project(self) -> Project:
        if self._parsed is None or self._parsed.files != self.sources:
            self._parsed = Project(dict(self.sources), self.arguments)
        return self._parsed

    def _datasets(self, name: str) -> Mapping[int, datasets.Dataset]:
        if name not in self._gathered:
            with collector_off():
                self._gathered[name] = datasets.gather(self._reader.rows(name))
        return self._gathered[name]


def _merged(tallies: Iterable[Tally]) -> tuple[Tally, ...]:
    counts: Counter[str] = Counter()
    shapes: defaultdict[str, Counter[tuple[Shape, str]]] = defaultdict(Counter)
    for tally in tallies:
        counts[tally.name] += tally.count
        shapes[tally.name].update({(shape, dtype): n for shape, dtype, n in tally.shapes})
    return tuple(
        Tally(name, count, tuple((*kind, n) for kind, n in shapes[name].most_common()))
        for name, count in counts.items()
    )
