"""Put one batch of chosen samples to the code that failed."""

from __future__ import annotations

import copy
import io
from collections.abc import Callable, Iterator, MutableMapping, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, NamedTuple

from dryfit.evidence import messages
from dryfit.evidence.graph import Place, Stack
from dryfit.evidence.run import Failure, Stage
from dryfit.tracing import frames
from dryfit.tracing.data.sources import Item, Unfed
from dryfit.tracing.failure.error_notes import chain, joined_frames
from dryfit.tracing.graph import arrays
from dryfit.tracing.graph.recorder import Recorder
from dryfit.tracing.steps import Steps

_MOST_STEPS = 8  # in one trial


class Raised(NamedTuple):
    failure: Failure
    site: Place | None  # the innermost line that is not the framework's
    types: frozenset[str]  # of the error and those that it restates
    outer: Place | None  # the site of the outermost of those

    @classmethod
    def of(cls, error: BaseException, stage: Stage) -> Raised:
        links = list(chain(error))
        (at, site), root = _located(links), links[-1]
        failure = Failure(type(root).__name__, messages.gist(str(root)), at=at, stage=stage)
        types = frozenset(type(link).__name__ for link in links)
        return cls(failure, site, types, _located(links[:1])[1])

    @property
    def kind(self) -> object:
        return self.failure.stage, self.site

    @property
    def text(self) -> str:
        return f"{self.failure.error}: {self.failure.message[:200]}".rstrip(": ")

    def repeats(self, original: Raised) -> bool:
        """One line may raise many types. A graph's error shows only the line that called it."""
        stage = self.failure.stage
        if stage != original.failure.stage:
            return False
        if self.site == original.site or (stage == "batching" and self.site is None):
            return True
        return self.site in (None, original.outer) and bool(self.types & original.types)


def _located(links: list[BaseException]) -> tuple[Stack, Place | None]:
    at, library = frames.locate((frame, line) for frame, line, _ in joined_frames(links))
    return at, library.at if library else next(iter(at), None)


class Trials:
    def __init__(self, steps: Steps, recorder: Recorder) -> None:
        self.count = 0
        self._steps, self._recorder = steps, recorder
        self._steps_before = 0

    def run(
        self,
        items: Sequence[Item],
        collate: Callable[[list[Any]], Any],
        rerun: Callable[[Any], object] | None,
        *,
        computed: bool = False,
    ) -> Raised | None:
        """With no `rerun`, the samples are only batched."""

        def batch() -> Any:
            return collate([_fresh(item.value) for item in items])

        try:
            with silence():
                made = [batch()]
        except Exception as error:
            return Raised.of(error, "batching")
        if rerun is None:
            return None
        return self.call(lambda: rerun(made.pop() if made else batch()), computed=computed)

    def call(self, run: Callable[[], object], *, computed: bool = False) -> Raised | None:
        steps = self._steps
        steps.finish()
        self.count += 1
        steps.forces, self._steps_before = computed, steps.count
        try:
            with silence(), self._recorder.paused(False):
                run()
        except (Exception, SystemExit) as error:
            if computed or steps.current is None or not steps.current.guessed:
                return Raised.of(error, "step")
        else:
            return None
        return self.call(run, computed=True)  # stand-in values may be to blame

    def saw_step(self) -> None:
        """A loop that turns out to hold a whole epoch is left."""
        if self._steps.count - self._steps_before > _MOST_STEPS:
            raise Unfed


def _fresh(value: Any) -> Any:
    """A collate function may change its samples. A deep copy of a view would copy all the data."""
    if type(value) in (tuple, list) and not (value and type(value[0]) in arrays.NUMBERS):
        return type(value)(map(_fresh, value))
    if isinstance(value, MutableMapping):
        copied = copy.copy(value)
        copied.update({key: _fresh(part) for key, part in value.items()})
        return copied
    return list(value) if type(value) is list else value


@contextmanager
def silence() -> Iterator[None]:
    """What the script prints in a trial would look like more training."""
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        yield
