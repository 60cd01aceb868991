"""Tensors and the operations between them, in terms that know no framework."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeVar

from dryfit.evidence.attributes import NO_ATTRS, Attrs

Shape = tuple[int, ...]
ANY = -1  # the size of an axis that is unknown, or free to vary

# Ids that by convention mean "no label here".
VOID_IDS = (-100, -1, 255)

OpKind = Literal[
    "copy",  # same values and shape: casts, moves, detaches
    "elementwise",  # broadcasts its inputs
    "reshape",
    "permute",
    "window",  # a convolution or pooling
    "resize",
    "pad",  # keeps every axis in place and may change its size: pads, crops, tiles, splits
    "contract",  # an einsum or a matrix product
    "join",  # concatenates or stacks
    "reduce",
    "index",  # slices
    "select",  # keeps rows by value; the last input is the mask
    "lookup",  # the first input holds ids
    "layer",  # a layer that is recorded whole
    "loss",  # the inputs are the prediction and the target
    "create",  # a tensor of a size that the code states
    "assign",  # writes the second input into the first
    "batch",  # stacks samples
    "signature",  # checks data against declared or inferred shapes
    "pairing",  # its inputs must have the same number of rows
    "checkpoint",  # inputs alternate: the model's weight, the saved weight
    "other",  # not known, so trails end here
]
TensorRole = Literal["", "data", "parameter", "declared", "saved"]
_Attrs = TypeVar("_Attrs", bound=Attrs)


@dataclass(frozen=True, slots=True)
class Place:
    """A line of source or of a settings file."""

    file: str
    line: int


Stack = tuple[Place, ...]  # the user's own frames, innermost first


@dataclass(frozen=True, slots=True, eq=False)
class Scope:
    """One of the user's frames, with the whole numbers and keys that its names held.

    An item or attribute goes by its path, as in "config.widths.0".
    """

    at: Place
    call_end: tuple[int, int] | None = None  # the line and byte at which the running call ends
    values: Mapping[str, int | str] = field(default_factory=dict)
    # The numbers that were held by the libraries which it had called, the last used first.
    inside: Mapping[str, int | str] = field(default_factory=dict)
    calls_library: bool = False


Scopes = tuple[Scope, ...]  # innermost first


@dataclass(frozen=True, slots=True)
class Library:
    """The function of an installed package that asked for an operation."""

    name: str
    version: str
    function: str
    at: Place


@dataclass(frozen=True, slots=True)
class Ids:
    """The range of a tensor of whole numbers. Those in `VOID_IDS` are left out of it and listed."""

    low: int
    high: int
    voids: tuple[int, ...] = ()

    def outside(self, limit: int, allowed: tuple[int, ...] = ()) -> tuple[int, ...]:
        """Its extremes that do not lie in 0..limit-1, in ascending order."""
        extremes = {self.low, self.high, *self.voids}
        return tuple(sorted(n for n in extremes if not 0 <= n < limit and n not in allowed))


@dataclass(frozen=True, slots=True, eq=False)
class Layer:
    """A layer of the model, and where it was constructed.

    `arguments` gives the keyword and position of the constructor's argument for each of
    "takes" (the input's width), "makes" (the output's) and "limit" (a table's rows).
    """

    name: str
    kind: str
    built_at: Stack = ()
    arguments: Mapping[str, tuple[str, int]] = field(default_factory=dict)
    built_in: bool = False  # the framework's own, so the operations inside it are not the user's
    scopes: Scopes = ()  # as it was constructed; empty where they were not kept


@dataclass(frozen=True, slots=True, eq=False)
class Tensor:
    """A tensor's shape, and the operation that made it. Its values are not kept."""

    shape: Shape
    dtype: str = ""
    op: Op | None = field(default=None, repr=False)
    slot: int = 0  # which of the operation's outputs it is
    role: TensorRole = ""
    name: str = ""  # a batch's key, a weight's name or a variable's
    layer: Layer | None = None  # the owner of a weight
    source: str = ""  # the batch key whose values it holds unchanged
    whole: bool = True  # false where it holds only a small part of them, such as one column
    fed: bool = False  # depends on the data
    learned: bool = False  # depends on weights
    ids: Ids | None = None
    bad_rows: tuple[int, ...] = ()  # rows with ids beyond the limit of the operation it entered

    @property
    def ndim(self) -> int:
        return len(self.shape)


@dataclass(frozen=True, slots=True, eq=False)
class Op:
    """One operation. `attributes.py` has the records that `attrs` may be."""

    name: str
    kind: OpKind
    inputs: tuple[Tensor, ...] = field(default=(), repr=False)
    attrs: Attrs = NO_ATTRS
    at: Stack = ()
    layer: Layer | None = None
    library: Library | None = None

    def get(self, record: type[_Attrs]) -> _Attrs:
        """Its attributes if they are of that type, and otherwise that type's defaults."""
        return self.attrs if isinstance(self.attrs, record) else record()

    @property
    def is_built_in(self) -> bool:
        """Whether it is the work of a built-in layer, and not a line inside a custom one."""
        return self.layer is not None and self.layer.built_in

    @property
    def written_at(self) -> Stack:
        """Where to change it. For a built-in layer, that is where the layer was constructed."""
        return (self.layer.built_at if self.layer and self.is_built_in else ()) or self.at

    @property
    def place(self) -> Place | None:
        return next(iter(self.written_at), None)

    @property
    def id_input(self) -> Tensor:
        """The input that `limit` applies to."""
        return self.inputs[1 if self.kind == "loss" else 0]
