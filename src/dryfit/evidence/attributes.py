"""What is known of an operation besides its inputs: one record for each kind, or family of kinds.

They are not frozen, because one is built for nearly every traced call and frozen ones are slower
to build. Treat them as read-only.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

Wants = Literal["", "ids", "one-hot", "same"]  # the target that a loss takes
AxisMap = tuple[int | None, ...]  # the input axis behind each output axis; None for a new one
_Sizes = tuple[int, ...]


@dataclass(slots=True, eq=False)
class Attrs:
    """What any kind of operation may have."""

    expects: tuple[_Sizes | None, ...] = ()  # for each input, the shape that it must have
    makes: int | None = None  # the output axis whose size the layer's weights set
    learned: bool = False  # it has weights, though they set no known axis
    limit: int = -1  # one more than the largest id that it takes; -1 if that is not known
    allowed: _Sizes = ()  # ids beyond the limit that it skips

    @property
    def has_limit(self) -> bool:
        return self.limit >= 0


@dataclass(slots=True, eq=False)
class Reshape(Attrs):
    target: _Sizes | None = None
    squeezes_all: bool = False  # `squeeze()` with no axis


@dataclass(slots=True, eq=False)
class Permute(Attrs):
    order: _Sizes | None = None


@dataclass(slots=True, eq=False)
class Spatial(Attrs):
    """A window or a resize. The tuples have one entry for each spatial axis."""

    channel_axis: int = 1
    kernel: _Sizes = ()
    stride: _Sizes = ()
    padding: _Sizes | str = ()  # on each side; or "same" or "valid"
    dilation: _Sizes = ()
    transposed: bool = False
    ceil: bool = False  # the output size is rounded up
    to_size: bool = False  # a resize to a stated size, not by a factor


@dataclass(slots=True, eq=False)
class Contract(Attrs):
    equation: str | None = None  # as in einsum; None for a matrix product


@dataclass(slots=True, eq=False)
class Join(Attrs):
    axis: int = 0
    stacks: bool = False  # the axis is a new one
    along_last: bool = False  # a scan stacks its first input once for each row of its last


@dataclass(slots=True, eq=False)
class Reduce(Attrs):
    axes: _Sizes = ()  # empty for all


@dataclass(slots=True, eq=False)
class Index(Attrs):
    axes: AxisMap | None = None
    asked: tuple[int | None, ...] = ()  # for each output axis, the length that its slice asks for


@dataclass(slots=True, eq=False)
class Select(Attrs):
    axis: int | None = 0  # where the mask starts; None if that is unknown


@dataclass(slots=True, eq=False)
class Lookup(Attrs):
    table_axis: int | None = None  # the axis of the second input that the ids pick from
    one_hot: bool = False  # with no `limit`, its depth follows the largest id


@dataclass(slots=True, eq=False)
class LayerCall(Attrs):
    axes: tuple[AxisMap, ...] | None = None  # for each output; None keeps the input's axes
    batch_axis: int | None = None  # of a sequence layer's input
    has_state: bool = False  # the inputs after the first are a recurrent state
    bidirectional: bool = False
    last_step_only: bool = False  # Keras's `return_sequences=False`
    batch_statistics: bool = False  # batch norm
    sized_at_init: bool = False  # Flax sized its weights from an example input


@dataclass(slots=True, eq=False)
class Loss(Attrs):
    wants: Wants = ""
    class_axis: int = -1
    lenient: bool = False  # it adds or drops a last axis of one by itself, as Keras does
    broadcasts: bool = False


@dataclass(slots=True, eq=False)
class Signature(Attrs):
    inferred_from: int = 0  # the number of batches; 0 if the script declared it
    specs: Mapping[str, _Sizes] | None = None  # the whole signature, by key
    model_accepts: bool = True  # the model itself would take the refused input


@dataclass(slots=True, eq=False)
class Other(Attrs):
    asserts: bool = False  # an `assert` about its inputs' shapes
    declares: Mapping[str, _Sizes] | None = None  # the features of a record parser
    decodes_bytes: bool = False


NO_ATTRS = Attrs()
