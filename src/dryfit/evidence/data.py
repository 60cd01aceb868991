"""The data that a script read: its feeds, batches and samples."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from dryfit.evidence.graph import Ids, Place, Shape, Stack

# The number of the data set that holds the samples from which the model computes a stray id.
# Each has one field, whose key is the limit that its ids break.
COMPUTED_IDS = -1


class Field(NamedTuple):
    """One array of a sample or batch. A tuple, since there is one for every sample."""

    key: str
    shape: Shape
    dtype: str
    ids: Ids | None = None


class Row(NamedTuple):
    """One sample. `error` is set where loading it raised."""

    position: int | None
    files: tuple[str, ...]
    fields: tuple[Field, ...]
    record: str | None = None
    error: str = ""
    raised_at: Place | None = None

    def field(self, key: str) -> Field | None:
        return next((field for field in self.fields if field.key == key), None)


@dataclass(frozen=True, slots=True)
class Feed:
    """A source of batches. Feeds that split one data set share its `dataset` number."""

    number: int
    dataset: int
    kind: str
    built_at: Stack = ()
    length: int | None = None  # in samples
    batch_size: int | None = None
    sample_code: Place | None = None  # the first line of the user's method that gives a sample


@dataclass(frozen=True, slots=True)
class Batch:
    """What one step was given."""

    fields: tuple[Field, ...]
    size: int | None = None
    feed: Feed | None = None
    usual_size: int | None = None  # that of the feed's first batch
    short_size: int | None = None  # that of the latest smaller batch, this one included
    rows: Sequence[Row] = ()
    files: tuple[str, ...] = ()  # opened while it was made, where rows are not known
    # Where no feed was seen: the fields of the batches before it, if their samples were all alike.
    usual: tuple[Field, ...] = ()
    given_at: Stack = ()  # where it was handed to the model


@dataclass(frozen=True, slots=True)
class Rows:
    """More samples of a data set. `restart` discards those that came before."""

    dataset: int
    rows: Sequence[Row]
    read_at: Place | None = None  # the user's line that opens their files
    restart: bool = False
    complete: bool = False  # every sample has now been read


@dataclass(frozen=True, slots=True)
class Origins:
    """For each position of a data set, its record in a file of many, and the line of that."""

    dataset: int
    file: str
    records: tuple[int | None, ...]
    lines: tuple[int, ...]  # 0 where records are not lines

    def of(self, position: int | None, detail: str) -> tuple[str, str] | None:
        """The record, and the detail with the line before it."""
        if position is None or not 0 <= position < len(self.records):
            return None
        record, line = self.records[position], self.lines[position]
        return None if record is None else (str(record), f"line {line}: " * bool(line) + detail)


@dataclass(frozen=True, slots=True)
class Stain:
    """NaN or infinity in one key of the data."""

    key: str
    kind: str
    column: int | None = None


@dataclass(frozen=True, slots=True)
class Tally:
    """How often one key of the samples had each shape."""

    name: str
    count: int
    shapes: tuple[tuple[Shape, str, int], ...]
