"""The changes that a rule may propose. `fixing` writes them as edits, and tries them.

A repair need not be right, since only one that passes a trial is offered. But a trial cannot tell
what the user meant, so a repair that rests on a guess must say so in `assumes`.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from dryfit.evidence.graph import Op, Shape, Stack, Tensor
from dryfit.evidence.spans import Span


@dataclass(frozen=True)
class Repair:
    # The guess, and the other choice: "the data is right; if the model is, resize the images".
    # It is empty where the user can have meant only one thing, which makes the edit safe.
    assumes: str = field(default="", kw_only=True)


@dataclass(frozen=True)
class SetSize(Repair):
    """Put a value in place of what is written at a span, in Python or in a settings file."""

    at: Span
    to: int | str  # a string is the new text: "0.5", "(48, 80)", "len(tokenizer)"
    name: str = ""  # as advice calls it: "`NUM_CLASSES`"


@dataclass(frozen=True)
class SetFlag(Repair):
    """Give a flag of the script's command line another value, or add it."""

    flag: str  # "--enc_in", or the key of an override such as "model.width=8"
    to: int | str


@dataclass(frozen=True)
class Together(Repair):
    """Changes that only work as one, such as two copies of a size."""

    parts: tuple[Repair, ...]


@dataclass(frozen=True)
class SetKeyword(Repair):
    """Pass a keyword to the call that made an operation, or that built its layer."""

    op: Op
    keyword: str
    to: str


@dataclass(frozen=True)
class Permute(Repair):
    tensor: Tensor
    order: Shape


@dataclass(frozen=True)
class AddAxis(Repair):
    tensor: Tensor
    axis: int


@dataclass(frozen=True)
class DropAxis(Repair):
    """Drop an axis of one."""

    tensor: Tensor
    axis: int


@dataclass(frozen=True)
class Flatten(Repair):
    """Merge all axes but the batch's."""

    tensor: Tensor


@dataclass(frozen=True)
class ConvertSample(Repair):
    """Bring the odd samples to the usual shape, where they are loaded."""

    usual: Shape
    odd: tuple[Shape, ...]
    key: str = ""


@dataclass(frozen=True)
class DropLastBatch(Repair):
    loader: Stack
