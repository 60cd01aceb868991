"""odd-sample, in stored data."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from functools import partial
from typing import NamedTuple

from dryfit.diagnosis import words
from dryfit.diagnosis.rule import Diagnosis
from dryfit.diagnosis.stored.axes import Axes, axes_of
from dryfit.diagnosis.stored.case import ScanCase, StoredColumn, folder_of, sample, some_of, tally
from dryfit.diagnosis.stored.lengths import varies_by_nature
from dryfit.diagnosis.stored.needs import Need, need_of
from dryfit.diagnosis.stored.outliers import Outlier, lacking, outliers
from dryfit.diagnosis.stored.records import lack_of
from dryfit.evidence.survey import RAGGED, Array, Group, Item
from dryfit.findings import Severity
from dryfit.wording import counted, shape_text

_View = Callable[[Array], Hashable]

_MANY_SIZES, _TOO_FEW_FOR_A_NORM = 1000, 10
_STACKS = "they cannot be stacked into a batch with the rest, unless the loader "


class Aspect(NamedTuple):
    """One way in which a sample can differ, and what follows from it."""

    name: str
    severity: Severity
    loaders: str
    help: str


CHANNELS = Aspect(
    "channels",
    "warning",
    "Pillow's `Image.open`, `decode_image` in TensorFlow and torchvision, and tifffile keep the "
    "stored channels, so a batch fails; `ImageFolder`, `cv2.imread` and Keras's loaders convert",
    "convert each image as it is loaded (Pillow's `.convert(mode)`, `channels=` in TensorFlow), "
    "or save the listed ones again like the rest",
)
SOUND_CHANNELS = Aspect(
    "channels",
    "warning",
    "soundfile, torchaudio and SciPy keep the stored channels, so a batch fails; librosa mixes",
    "mix each clip to the same channels as it is loaded, or save the listed ones again",
)
_RATE = Aspect(
    "sample rate",
    "warning",
    "soundfile and torchaudio keep the stored rate, so a second has another length; "
    "librosa resamples",
    "resample each clip as it is loaded, or save the listed ones again",
)
_SHAPE = Aspect(
    "shape",
    "error",
    "arrays load as they are stored, and these cannot be stacked into a batch with the rest",
    "save the listed samples again in the shape of the rest, or reshape them as they are loaded",
)
_SIZE = Aspect(
    "size",
    "warning",
    _STACKS + "resizes, crops or pads; PyTorch's default collate and `Dataset.batch` do not",
    "resize, crop or pad each sample as it is loaded, or correct the listed ones",
)
_DTYPE = Aspect(
    "dtype",
    "warning",
    "a loader that casts is safe; tf.data refuses a second dtype, and PyTorch's collate promotes "
    "the batch or mixes scales",
    "cast and scale each sample as it is loaded, or save the listed ones again like the rest",
)


def find(case: ScanCase) -> Iterator[Diagnosis]:
    for family in case.families:
        total = sum(n for g in family[0].groups for i, n in g.counts.items() if not i.flaw)
        for column in family:
            if column.is_in_table:  # the rules for records have looked for its gaps
                if need_of(column, family) is Need.NONE:
                    continue
            elif column.counts.total() < total and not any(
                "*." in a.member for a in column.variants
            ):
                yield from _lacking(column, total)
            if len(column.counts) > 1 and column.kind not in ("text", "stated", "conversation"):
                yield from _differing(column, case)


def _lacking(column: StoredColumn, total: int) -> Iterator[Diagnosis]:
    usual = column.counts.most_common(1)[0][0]
    is_needed = usual.role == "label" or (usual.kind != "text" and bool(usual.shape))
    may_be_absent = usual.kind in ("objects", "stated") and usual.format != "COCO"
    if not column.key or may_be_absent or not is_needed:
        return
    if found := lacking(column):
        yield Diagnosis(
            f"{some_of(len(found), total, 'sample', 'lacks', 'lack')} {column.name}",
            "write the listed samples again with the keys of the rest, or leave them out",
            samples=[sample(entry, lack_of(entry.item, column.key)) for entry in found],
            notes=["a loader that reads this key fails on them, unless it has a default for it"],
            severity="warning" if usual.format == "COCO" else "error",
        )


def _differing(column: StoredColumn, case: ScanCase) -> Iterator[Diagnosis]:
    blamed = set(case.named)
    for aspect, found in _by_aspect(column, case):
        fresh = {(each.entry.file, each.entry.record): each for each in found}
        found = [each for place, each in fresh.items() if place not in blamed]
        blamed.update(fresh)
        if aspect is CHANNELS or aspect is SOUND_CHANNELS:
            case.named.update(place for place in fresh if not column.key)
        if found:
            yield _fault(column, aspect, sorted(found, key=lambda each: each.entry.file))


def _by_aspect(column: StoredColumn, case: ScanCase) -> Iterator[tuple[Aspect, list[Outlier]]]:
    def in_view(view: _View, *, classes_agree: bool = False) -> list[Outlier]:
        if len(tally(column.variants, view)) < 2:
            return []
        found = outliers(column.groups, _of(column, view), classes_agree=classes_agree)
        return [each for each in found if each.usual != RAGGED]

    axes = axes_of(column.variants)
    if column.kind in ("image", "audio"):
        aspect = CHANNELS if column.kind == "image" else SOUND_CHANNELS
        is_input = column.groups[0].part == "input"
        yield aspect, in_view(lambda array: array.shape[axes.rank - 1 :], classes_agree=is_input)
        if column.kind == "audio":
            yield _RATE, in_view(lambda array: array.mode)
    else:
        found = in_view(lambda array: len(array.shape))
        if axes.channel is not None and not (column.kind == "objects" and axes.channel == 0):
            found += in_view(partial(axes.size, axes.channel))
        yield _SHAPE, [each for each in found if not case.has_blamed(each.entry)]
    yield _SIZE, list(_in_size(column, axes, case))
    yield _DTYPE, in_view(_loaded_dtype)


def _of(column: StoredColumn, view: _View) -> Callable[[Item], Hashable]:
    """`view` for a sample's array. It gives None for the arrays that other rules report."""
    key, unlike = column.key, {"text", "bytes"} - {column.kind}
    are_objects = column.kind == "objects"

    def look(item: Item) -> Hashable:
        array = item.array(key)
        if array is None or array.kind in unlike or array.dtype == "object":
            return None
        if column.is_in_table and (array.dtype in ("str", "mixed", "any") or not array.shape):
            return None
        is_void = (are_objects or column.is_in_table) and 0 in array.shape
        return None if is_void or (array.lossy and array.role) else view(array)

    return look


def _loaded_dtype(array: Array) -> str | None:
    if array.kind == "image" and array.dtype in ("uint1", "uint2", "uint4"):
        return "uint8"  # optimisers pack an image of few values so, and loaders unpack it
    is_chosen = (
        array.kind == "objects"
        or array.dtype == "number"
        or (array.kind == "audio" and array.format == "OGG")
    )
    return None if is_chosen or 0 in array.shape else array.dtype


def _in_size(column: StoredColumn, axes: Axes, case: ScanCase) -> Iterator[Outlier]:
    """Each split may have a size of its own."""
    largest = max(column.groups, key=lambda group: len(group.files))

    def unblamed(group: Group, view: _View) -> list[Outlier]:
        found = [each for each in outliers([group], _of(column, view)) if each.usual != RAGGED]
        if not found and group is not largest and group.counts.total() < _TOO_FEW_FOR_A_NORM:
            pooled = outliers([largest, group], _of(column, view))
            found = [each for each in pooled if each.group is group]
            if 2 * len(found) >= group.counts.total():
                return []
        return [each for each in found if not case.has_blamed(each.entry)]

    for group in column.groups:
        if column.kind != "image":
            for axis in axes.grid[column.kind == "objects" :]:
                found = unblamed(group, partial(axes.size, axis))
                if found and not (axis == axes.grid[0] and varies_by_nature(found, axes, column)):
                    yield from found
        elif column.key or len(group.counts) < _MANY_SIZES + len(group.files) // 2:
            are_turned = tally(column.variants, lambda array: array.turned).most_common(1)[0][0]
            for each in unblamed(group, lambda array: array.shape[:2]):
                array = each.entry.item.array(column.key)
                assert array is not None
                # A phone stores every photo alike, and notes which way it was held.
                if not ((array.turned or are_turned) and array.shape[1::-1] == each.usual):
                    yield each


def channels_of(array: Array) -> str:
    if array.kind == "image":
        return array.mode
    return {1: "mono", 2: "stereo"}.get(array.shape[-1], f"{array.shape[-1]} channels")


def _fault(column: StoredColumn, aspect: Aspect, found: list[Outlier]) -> Diagnosis:
    def described(array: Array) -> str:
        if aspect is _DTYPE:
            return array.dtype
        if aspect is _RATE:
            return array.mode
        if aspect in (CHANNELS, SOUND_CHANNELS) and array.kind in ("image", "audio"):
            return channels_of(array)
        return "ragged" if RAGGED in array.shape else shape_text(array.shape)

    arrays = [(each.entry, a) for each in found if (a := each.entry.item.array(column.key))]
    odd = Counter(described(array) for _, array in arrays)
    usual = _usual(column, found[0], {array for _, array in arrays}, aspect, described)
    verb = words.is_or_are(len(found))
    shown = [name for name, _ in odd.most_common(3)] + ["others"] * (len(odd) > 3)
    return Diagnosis(
        f"{len(found):,} of {counted(column.counts.total(), 'sample')} {verb} "
        f"{words.listed(shown, 'or')}, not {usual}",
        aspect.help,
        samples=[sample(entry, _detail(array), array.member) for entry, array in arrays],
        notes=[f"they differ in {aspect.name} from the rest of {column.name}", aspect.loaders],
        severity=aspect.severity,
    )


def _usual(
    column: StoredColumn,
    first: Outlier,
    odd: set[Array],
    aspect: Aspect,
    described: Callable[[Array], str],
) -> str:
    """What the samples beside the first offender are, with ? for an axis that varies."""
    folder = folder_of(first.entry.file)
    arrays = {i: a for i in first.group.counts if (a := i.array(column.key)) and a not in odd}
    near = Counter(
        arrays[entry.item]
        for entry in first.group.entries(arrays)
        if folder_of(entry.file) == folder
    )
    rest = Counter({array: n for array, n in column.counts.items() if array not in odd})
    near = near or rest or column.counts
    if aspect in (_SHAPE, _SIZE):
        return shape_text(axes_of(near).sizes)
    return tally(near, described).most_common(1)[0][0]


def _detail(array: Array) -> str:
    if RAGGED in array.shape:
        return f"{shape_text(array.shape)}: its inner lists differ in length"
    return " ".join(filter(None, (shape_text(array.shape), array.dtype, array.mode)))
