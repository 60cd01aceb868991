"""What a scan found on disk: groups of files, the arrays in them, and how they pair up."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import zip_longest
from typing import Literal, NamedTuple

ArrayKind = Literal[
    "array",
    "image",  # upright height, width and channels
    "audio",  # frames and channels
    "objects",  # one row for each thing in a picture, so its length varies by nature
    "bytes",  # a blob in no known format
    "text",
    "conversation",  # one row for each turn
    "stated",  # no array: the height and width that an annotation gives for its image
]
# "numbers" may be ids: tokens, or the one column of whole numbers beside a manifest's paths.
Role = Literal["", "label", "numbers"]
# "few": a few dozen values at most. "flat": a few values cover most of it. "rich": neither.
Texture = Literal["", "few", "flat", "rich"]
DefectKind = Literal[
    "wide-row", "broken-turn", "empty-turn", "duplicate-member",
    "no-area", "outside", "keypoints", "polygon", "run-lengths", "mask-size",
]  # fmt: skip

RAGGED = -1  # the size of an axis along which the inner lists differ
EMPTY = "empty"  # the mode of a text that is only white space
TABLES = ("CSV", "JSON", "JSON Lines", "Parquet", "Arrow")  # their keys are the author's own


class Array(NamedTuple):
    """One array as it is stored. It names no sample, so that equal ones can be one object."""

    key: str
    shape: tuple[int, ...]
    dtype: str
    kind: ArrayKind = "array"
    format: str = ""  # by its content, whatever its name says
    mode: str = ""  # "RGB", "palette", "16000 Hz", or the role of a conversation's last turn
    turned: bool = False  # EXIF swaps its stored height and width
    lossy: bool = False
    texture: Texture = ""  # only where it was decoded as a mask
    role: Role = ""
    strays: tuple[int, ...] = ()  # its ids outside the limit, voids included
    limit: Limit | None = None  # that limit, where it has strays
    bilevel: bool = False  # its only ids are 0 and 255
    names: tuple[str, ...] = ()  # classes given by name, or the roles in a conversation
    member: str = ""  # its name inside its file, with * for the record's name
    non_finite: str = ""  # "NaN" or "infinity", if its values were read and hold that
    widths: tuple[int, ...] = ()  # how many numbers follow the class id in the rows of a YOLO file


class Limit(NamedTuple):
    """How many classes there are, and who says so. `classes` is None for a list with gaps."""

    classes: int | None
    source: str


class Keypoints(NamedTuple):
    """YOLO's `kpt_shape`, and the file that states it."""

    points: int
    dimensions: int
    source: str


class Flaw(NamedTuple):
    """Why a sample cannot be loaded. `loaders` says by which, where it is not all of them."""

    detail: str
    loaders: str = ""
    member: str = ""


class Defect(NamedTuple):
    """A rule of its own format that a sample breaks, though it can be read."""

    kind: DefectKind
    detail: str
    member: str = ""


class Item(NamedTuple):
    """What one sample holds. `gap` says why some or all of it went unread."""

    arrays: tuple[Array, ...] = ()
    flaw: Flaw | None = None
    gap: str = ""
    defects: tuple[Defect, ...] = ()
    nulls: tuple[str, ...] = ()  # the keys that are there with no value

    def array(self, key: str) -> Array | None:
        for array in self.arrays:
            if array.key == key:
                return array
        return None


NOT_DATA = Item()


class PathColumn(NamedTuple):
    """The files that the records of a manifest name under one key."""

    key: str
    paths: Sequence[str]  # "" where there is none
    sizes: Sequence[tuple[int, int] | None] = ()  # the height and width given for each path
    # For each record, its place in `paths`, or -1. None if each record has a path of its own.
    places: Sequence[int] | None = None


class Lengths(NamedTuple):
    """How long the texts or lists under one key are, leaving out the empty ones."""

    counts: Counter[int]  # by length, rounded down to two digits
    longest: Sequence[tuple[int, int]]  # the length and the number of a few records, longest first


@dataclass(frozen=True)
class Container:
    """A file of many samples. Each is a code for one of the few `items` that differ."""

    format: str
    items: Sequence[Item]
    codes: Sequence[int]
    names: Sequence[str | int] | None = None  # None where records go by number
    columns: tuple[PathColumn, ...] = ()
    lengths: Mapping[str, Lengths] = field(default_factory=dict)
    skipped: tuple[str, ...] = ()  # the keys that were not looked at

    def record(self, number: int) -> str:
        return str(number if self.names is None else self.names[number])


Reading = Item | Container


class StoredSample(NamedTuple):
    """One sample, and where it is."""

    file: str
    record: str | None
    item: Item


@dataclass(eq=False)
class Group:
    """Files that play one part. The splits of one part are groups of one `family`."""

    name: str
    family: str
    split: str
    files: list[str]
    readings: list[Reading] = field(default_factory=list)
    # "target" is a partner that holds no class ids. "aside" is not for training.
    part: Literal["input", "mask", "annotation", "target", "aside"] = "input"
    ids: dict[str, set[int]] = field(default_factory=dict)  # for each key whose ids were read
    limit: Limit | None = None
    class_folders: tuple[str, ...] = ()
    keypoints: Keypoints | None = None

    @cached_property
    def containers(self) -> dict[str, Container]:
        """The files that hold many samples. Ask only once the files have been read."""
        readings = zip(self.files, self.readings, strict=True)
        return {file: each for file, each in readings if isinstance(each, Container)}

    @cached_property
    def counts(self) -> Counter[Item]:
        """How many samples hold each item. Ask only once the files have been read."""
        counts = Counter(each for each in self.readings if isinstance(each, Item))
        for each in self.containers.values():
            for code, count in Counter(each.codes).items():
                counts[each.items[code]] += count
        return counts

    def entries(self, wanted: Mapping[Item, object] | set[Item]) -> Iterator[StoredSample]:
        """The samples that hold one of the wanted items."""
        for file, reading in zip(self.files, self.readings, strict=True) if wanted else ():
            if isinstance(reading, Item):
                if reading in wanted:
                    yield StoredSample(file, None, reading)
            elif codes := {code for code, item in enumerate(reading.items) if item in wanted}:
                for number, code in enumerate(reading.codes):
                    if code in codes:
                        yield StoredSample(file, reading.record(number), reading.items[code])


def name_of(groups: Sequence[Group]) -> str:
    """Such as images/{train,val}/*.jpg."""
    parts = []
    for level in zip_longest(*(group.name.split("/") for group in groups), fillvalue=""):
        names = sorted(set(filter(None, level)))
        is_any = len(names) > 3 or "*" in names
        parts.append(
            "".join(names) if len(names) < 2 else "*" if is_any else f"{{{','.join(names)}}}"
        )
    return "/".join(parts)


class Side(NamedTuple):
    """Files and what each holds, in step."""

    files: list[str]
    readings: list[Reading]


@dataclass(frozen=True)
class Pairing:
    """Inputs with their targets, and the files of each that lack a partner they should have."""

    inputs: Sequence[Group]
    targets: Sequence[Group]
    left: Side
    right: Side
    lone_inputs: Sequence[str] = ()
    lone_targets: Sequence[str] = ()
    short_targets: Sequence[str] = ()  # with fewer input files than the others have


class Mention(NamedTuple):
    """A record that names a file which is not there, or not as the record describes it."""

    file: str
    record: str | None
    wanted: str  # "" where it points at an entry that its own file lacks
    found: str | None = None
    respelled: bool = False  # found only in other case, or with accents composed otherwise
    stated: tuple[int, int] | None = None
    actual: Array | None = None


@dataclass
class Survey:
    groups: list[Group]
    pairings: list[Pairing] = field(default_factory=list)
    mentions: list[Mention] = field(default_factory=list)
    layouts: list[str] = field(default_factory=list)  # each as a phrase
    gaps: list[str] = field(default_factory=list)
