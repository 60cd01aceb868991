"""What a log tells of a failure. Anything in it may be unknown."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from dryfit.evidence.graph import OpKind, Shape
from dryfit.evidence.run import Stage

Problem = Literal[
    "sizes",  # two shapes disagree
    "rank",  # an axis is missing or extra
    "count",  # the elements do not fill the shape
    "range",  # an id lies beyond a limit
    "window",  # a kernel is larger than its input
    "empty",
    "single",  # statistics of one value
    "keys",  # samples differ in their keys or types
    "unreadable",
    "missing",  # a sample's file
    "unknown",
]
Owner = Literal["user", "library", "framework"]
Pair = tuple[int, int]
MODELS_INPUT = "the model's input"  # as an operation: it is the model as a whole that objects


@dataclass(frozen=True)
class ErrorFacts:
    """What an error message says. `left` and `right`, and the sides of each pair, go by `kind`:

    loss: the prediction, the target.          layer, signature: what came, what was expected.
    batch, join: the first, another.           assign: the place, the value.
    reshape: what came, what was asked for.    lookup: the id, the limit.
    checkpoint: the saved, the model's.        window: the input, the kernel.
    """

    kind: OpKind
    problem: Problem
    operation: str = ""
    left: Shape | None = None
    right: Shape | None = None
    sizes: Pair | None = None
    ranks: Pair | None = None
    axis: int | None = None  # the one that `sizes` lie on
    joined: int | None = None  # the axis that a join is free to differ on
    position: int | None = None  # of the right operand, in a list or a batch
    wants: str = ""  # of a loss: "ids", "one-hot" or "same"
    class_axis: int | None = None  # the prediction's axis that a target of ids lacks
    is_loose: bool = False  # read from a wording that is not known, so the sides may be confused
    is_everyday: bool = False  # any program can raise it, with no fault in its shapes


@dataclass(frozen=True)
class Frame:
    file: str
    line: int
    function: str = ""
    code: str = ""
    owner: Owner = "user"


@dataclass(frozen=True)
class KnownBug:
    """A documented fault of a framework or library, and the signs that it leaves in a log."""

    package: str
    cause: str  # empty where it only hides the cause
    what: str
    remedy: str
    source: str
    message: str  # a pattern for the error's message and graph node
    nearby: str  # one for the text around it
    first: str = ""  # the releases that have it, both included; empty where there is no bound
    last: str = ""


@dataclass(frozen=True)
class Crash:
    """One error in a log, with its repeats folded in."""

    error: str
    message: str
    facts: ErrorFacts
    frames: tuple[Frame, ...] = ()  # outermost first
    node: str = ""  # of a TensorFlow graph
    layer: str = ""
    stage: Stage = "outside"
    phase: str | None = None
    epoch: int | None = None  # the last that was logged before it, counted as the log counts
    step: int | None = None
    rank: int | None = None
    batch_size: int | None = None  # where the text states one
    count: int = 1
    variants: tuple[ErrorFacts, ...] = ()  # repeats with other numbers
    bugs: tuple[KnownBug, ...] = ()

    @property
    def site(self) -> Frame | None:
        """The user's innermost frame; failing that, the innermost outside the frameworks."""
        inward = self.frames[::-1]
        ours = (frame for owner in ("user", "library") for frame in inward if frame.owner == owner)
        return next(ours, None)

    @property
    def below_site(self) -> tuple[Frame, ...]:
        """The frames that the site's line called."""
        site = self.site
        return (
            self.frames[len(self.frames) - self.frames[::-1].index(site) :] if site else self.frames
        )
