"""The changes that a rule may propose. `fixing` writes them as edits, and tries them.

A repair need not be right, since only one that passes a trial is offered. But a trial cannot tell
what the user meant, so a repair that rests on a guess must say so in `assumes`.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from dryfit.evidence.data import Field
from dryfit.evidence.graph import Layer, Op, Place, Shape, Stack, Tensor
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
    to: str  # as Python


@dataclass(frozen=True)
class PassSize(Repair):
    """Pass a size to the library's call that builds a model, which has used its default."""

    at: Place
    keyword: str
    to: int


@dataclass(frozen=True)
class StateSize(Repair):
    """Tell a call that makes the data what size to give it."""

    kind: str  # "length", "classes" or "grid"
    size: Shape
    declared_at: Place | None  # where the model states that size


# Axes


@dataclass(frozen=True)
class Permute(Repair):
    tensor: Tensor
    order: Shape
    before: Op | None = None  # the operation that takes it, if that is not the failing one


@dataclass(frozen=True)
class AddAxis(Repair):
    tensor: Tensor
    axis: int
    before: Op | None = None


@dataclass(frozen=True)
class DropAxis(Repair):
    """Drop an axis of one."""

    tensor: Tensor
    axis: int
    before: Op | None = None


@dataclass(frozen=True)
class Flatten(Repair):
    """Merge all axes but the batch's, before the operation that takes the tensor."""

    tensor: Tensor
    before: Op


@dataclass(frozen=True)
class Average(Repair):
    """Take the mean along an axis, before the operation that takes the tensor."""

    tensor: Tensor
    axis: int
    before: Op


@dataclass(frozen=True)
class ReshapeSamples(Repair):
    """Give each sample of the data another shape with as many values."""

    tensor: Tensor
    shape: Shape


@dataclass(frozen=True)
class DeclareInput(Repair):
    """Change the shape of one sample that a Keras `Input` states."""

    layer: Layer
    old: Shape
    new: Shape


@dataclass(frozen=True)
class InitialiseOn(Repair):
    """Give the example from which Flax sizes its weights this shape for one sample."""

    sample: Shape


@dataclass(frozen=True)
class ResizeGrid(Repair):
    """Interpolate one operand of the failing operation to the other's grid."""

    tensor: Tensor
    like: Tensor


@dataclass(frozen=True)
class ChangeAxis(Repair):
    """Write another number for the axis that a call on this line works along."""

    at: Place
    to: int | None = None  # None for each neighbour of the one that is written
    op: Op | None = None  # None for any call there


@dataclass(frozen=True)
class RemoveOperation(Repair):
    """Use an operation's first input in place of its result."""

    op: Op


@dataclass(frozen=True)
class KeepBatchAxis(Repair):
    """Have a reshape give one row for each sample."""

    op: Op


@dataclass(frozen=True)
class PermuteBeforeReshape(Repair):
    op: Op
    order: Shape


@dataclass(frozen=True)
class NameSqueezedAxes(Repair):
    at: Place
    axes: Shape


# Losses


@dataclass(frozen=True)
class SwapLoss(Repair):
    """Use the form of the loss that takes class ids, or the one that takes one-hot rows."""

    to_ids: bool


@dataclass(frozen=True)
class EncodeTargets(Repair):
    target: Tensor
    classes: int | None  # for one-hot rows; None turns rows into ids


@dataclass(frozen=True)
class ScaleMask(Repair):
    """Turn a black and white mask into ids 0 and 1."""

    mask: Tensor
    white: int


# Batches


@dataclass(frozen=True)
class BatchDataset(Repair):
    """Batch a `tf.data` set that gives single samples."""


@dataclass(frozen=True)
class DropLastBatch(Repair):
    loader: Stack


@dataclass(frozen=True)
class KeepLastBatch(Repair):
    """Round a number of batches up, or stop dropping the short one."""

    at: Place


@dataclass(frozen=True)
class ReadBatchSize(Repair):
    """Read one of the sizes that an operation states from a tensor of the batch."""

    op: Op
    axis: int  # of the operation's result


@dataclass(frozen=True)
class Concatenate(Repair):
    """Join along the first axis in place of stacking."""

    op: Op


@dataclass(frozen=True)
class FoldIntoBatch(Repair):
    """Merge the first two axes of each of a batch's tensors."""


@dataclass(frozen=True)
class PadBatches(Repair):
    fields: tuple[Field, ...]  # of one sample
    varying: tuple[str, ...]  # the keys whose length varies


@dataclass(frozen=True)
class PadAsGiven(Repair):
    """Unpack a packed sequence to the length that it was packed from."""


@dataclass(frozen=True)
class FreeFeature(Repair):
    """Have a record parser take a feature of any length."""

    key: str


@dataclass(frozen=True)
class FreeAxes(Repair):
    """Put None on these axes of a declared shape."""

    at: Place
    declared: Shape
    axes: Shape


@dataclass(frozen=True)
class DeclareSignature(Repair):
    """Give Keras these shapes, by key, so that it infers none."""

    op: Op
    specs: Mapping[str, Shape]


# Samples


@dataclass(frozen=True)
class ConvertSample(Repair):
    """Bring the odd samples to the usual shape, where they are loaded."""

    at: Place | None  # where they are read
    usual: Shape
    odd: tuple[Shape, ...]
    key: str = ""


@dataclass(frozen=True)
class TruncateTexts(Repair):
    """Have the tokenizer cut each text to a number of tokens."""

    length: int


@dataclass(frozen=True)
class TurnUpright(Repair):
    """Apply a photo's EXIF rotation as it is opened."""

    at: Place | None


@dataclass(frozen=True)
class DecodeAs(Repair):
    """Decode bytes with a dtype that is this many times as wide."""

    op: Op | None  # None where the decoder was not traced
    times: float


@dataclass(frozen=True)
class AllowEmpty(Repair):
    """Let a sample with an axis of length 0 through."""

    fields: tuple[Field, ...]  # of a sample that is not empty
