"""The course of a rehearsal: its progress, failures and end."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from dryfit.evidence.data import Batch, Row, Stain, Tally
from dryfit.evidence.graph import Ids, Library, Op, Scopes, Shape, Stack, Tensor

Phase = Literal["build", "load", "train", "validation", "predict", "epoch-end"]
Stage = Literal["sample", "batching", "step", "outside"]
# How offenders differ from the rest. "length" is a size that varies among the rest too.
Trait = Literal["", "key", "type", "dtype", "shape", "length", "text", "value"]


@dataclass(frozen=True, slots=True)
class Moment:
    """A point in the run. `step` counts within the epoch, `number` over all steps."""

    phase: Phase = "build"
    epoch: int | None = None
    step: int | None = None
    rank: int | None = None
    number: int = 0


@dataclass(frozen=True, slots=True)
class Variable:
    """An array that the failing frames could see."""

    name: str
    shape: Shape
    dtype: str
    bad_rows: tuple[tuple[int, Ids], ...] = ()
    complete: bool = True  # `bad_rows` holds them all


@dataclass(frozen=True, slots=True)
class Failure:
    """An exception, and what is known of the operation that raised it."""

    error: str
    message: str
    traceback: str = ""
    at: Stack = ()
    op: Op | None = None
    texts: tuple[str, ...] = ()  # the source of each input of `op`; empty where unknown
    library: Library | None = None
    scoring: str = ""  # "loss" or "metrics", where it was raised inside one that Keras called
    chosen_at: Stack = ()  # where those were handed to Keras
    moment: Moment = Moment()
    stage: Stage = "outside"
    batch: Batch | None = None
    files: tuple[str, ...] = ()  # opened since the last step, oldest first
    read_at: Stack = ()  # where the last of them was opened
    variables: tuple[Variable, ...] = ()
    # Where the script stacks samples itself: the files beside them, judged by their headers.
    lookalikes: tuple[Row, ...] = ()
    # False where replayed values or a shortened pass may have caused it.
    settled: bool = True
    # False where an earlier step was replayed, so the weights are not what training makes.
    faithful: bool = True
    scopes: Scopes = ()
    latest: Tensor | None = None  # the last result of the step that depends on weights
    size_check: str = ""  # the condition that raised, where it compares an array's size
    id_names: Mapping[str, str] = field(default_factory=dict)  # the tokens behind refused ids
    # By their headers, where each sample of the batch is read from several files.
    stored: Mapping[str, Shape] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Swallowed:
    """A failure that aborted a training step, after which the script went on."""

    failure: Failure
    site: str
    first_step: bool


@dataclass(frozen=True, slots=True)
class SampleFailure:
    """One sample's failure inside a data pipeline, met again where it could be traced."""

    failure: Failure


@dataclass(frozen=True, slots=True)
class Overflow:
    """Ids beyond a limit, which the framework accepted without a word."""

    op: Op
    ids: Ids
    moment: Moment
    batch: Batch | None = None
    variables: tuple[Variable, ...] = ()


@dataclass(frozen=True, slots=True)
class Tested:
    """Samples that fail when they are tried, while others pass. Each row's `error` says why.

    Without a `failure` of its own it is about the one that ended the run, and the latest counts.
    """

    rows: Sequence[Row]
    complete: bool
    trait: Trait = ""
    key: str = ""  # the part of a sample that has the trait
    usual: str = ""  # that part in the samples that pass, as in "is float32"
    failure: Failure | None = None
    tried: int = 0  # where they are the items of a loop, and of no feed


@dataclass(frozen=True, slots=True)
class NonFinite:
    """NaN or infinity in the data of a step. Each row's `error` says where."""

    stains: tuple[Stain, ...]
    rows: Sequence[Row]
    complete: bool
    moment: Moment
    batch: Batch
    is_harmful: bool  # it reached the weights or the loss; else the run ended before that showed


@dataclass(frozen=True, slots=True)
class Trace:
    """The first output of each operation in a step that did not fail, in order."""

    outputs: tuple[Tensor, ...]
    moment: Moment = Moment()
    batch: Batch | None = None


@dataclass(frozen=True, slots=True)
class Progress:
    """Running totals; the latest replaces all before it."""

    steps: int = 0
    computed: int = 0
    training_steps: int = 0
    compute_seconds: float = 0.0
    samples: int = 0
    unread: int | None = 0  # None where data with no visible end is still being read
    uncomputed_shapes: int = 0
    shortened_passes: int = 0
    aborted: Mapping[str, int] = field(default_factory=dict)  # steps, by `Swallowed.site`
    at: Stack = ()
    data: tuple[Tally, ...] = ()
    rank: int | None = None  # in a job of several processes
    expired: bool = False  # the stopping rule has run out
    waiting: bool = False  # for other ranks
    trials: int | None = None  # while samples are being tried after a failure
    step_work: float = 0.0  # of the largest computed step, as the stopping rule counts work


@dataclass(frozen=True, slots=True)
class Notice:
    """Something that the user should know while the script still runs."""

    text: str


@dataclass(frozen=True, slots=True)
class Gap:
    """Something that went unchecked, as a clause for the report."""

    text: str


@dataclass(frozen=True, slots=True)
class NoGpu:
    """The script, or a library of its, asked for a GPU and was told that there is none."""

    asked_by_script: bool


@dataclass(frozen=True, slots=True)
class HollowWeights:
    """The model is too large to be given its weights, so no step can be computed."""


@dataclass(frozen=True, slots=True)
class RealWeights:
    """The script uses a framework whose weights cannot be stood in for."""


@dataclass(frozen=True, slots=True)
class MemoryUse:
    """The bytes of tensors that are alive at one instant."""

    weights: int
    gradients: int
    optimizer: int
    activations: int

    @property
    def fixed(self) -> int:
        """What a smaller batch would leave as it is."""
        return self.weights + self.gradients + self.optimizer

    @property
    def total(self) -> int:
        return self.fixed + self.activations


@dataclass(frozen=True, slots=True)
class MemoryNeed:
    """The step with the largest batch so far. It replaces the earlier ones of its `series`."""

    series: int
    instants: tuple[MemoryUse, ...]
    moment: Moment
    batch: Batch

    @property
    def peak(self) -> MemoryUse:
        return max(self.instants, key=lambda use: use.total)


@dataclass(frozen=True, slots=True)
class Sources:
    """The text of the user's modules and of the settings files that they read."""

    files: Mapping[str, str]
    arguments: tuple[str, ...] = ()  # the script's


@dataclass(frozen=True, slots=True)
class Ending:
    """How a process ended: by itself, by an exception, or by the stopping rule."""

    how: Literal["finished", "exited", "raised", "stopped"]
    failure: Failure | None = None
    time: float = 0.0  # one rank's failure brings on the others'


@dataclass(frozen=True, slots=True)
class ChildExit:
    """A process that this one started has ended with a bad status."""

    process: str
    status: int


@dataclass(frozen=True, slots=True)
class Closed:
    """The last record of a process: after its end, the search for offenders is over too."""
