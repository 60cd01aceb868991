"""YOLO rows with another number of values than their kind of label has."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from dryfit.diagnosis import words
from dryfit.diagnosis.rule import Diagnosis
from dryfit.diagnosis.stored.case import ScanCase, StoredColumn, norm, sample, some_of, tally
from dryfit.evidence.survey import Array

_BOX, _LEAST_POLYGON = 4, 6
_CORRUPT = "Ultralytics skips such an image as corrupt, and a loader that stacks the rows fails"
_MIXED = (
    "Ultralytics skips an image that has both kinds, and refuses to train segmentation on boxes; "
    "for detection it turns polygons into boxes"
)


def find(case: ScanCase) -> Iterator[Diagnosis]:
    for column in case.columns:
        if column.groups[0].part == "annotation" and any(a.widths for a in column.variants):
            yield from _in_column(column, case)


def _is_polygon(width: int) -> bool:
    return width >= _LEAST_POLYGON and width % 2 == 0


def _in_column(column: StoredColumn, case: ScanCase) -> Iterator[Diagnosis]:
    """A width is the count of numbers after the class id."""
    usual = norm(tally(column.variants, lambda array: array.widths or None)) or ()
    limit = column.groups[0].limit
    if usual == (_BOX + 1,) and limit and limit.source.lower().endswith((".yaml", ".yml")):
        usual = ()  # other tools have a score or a track there, but a data.yaml is for Ultralytics
    if shape := column.groups[0].keypoints:
        width = _BOX + shape.points * shape.dimensions
        wanted = (
            f"{width + 1} (`kpt_shape: [{shape.points}, {shape.dimensions}]` in {shape.source})"
        )
        yield from _wrong_widths(column, case, lambda each: each != width, wanted)
    elif len(usual) == 1 and usual[0] > _BOX and not _is_polygon(usual[0]):  # scores or keypoints
        yield from _wrong_widths(column, case, lambda each: each != usual[0], f"{usual[0] + 1}")
        case.gaps.append(f"why the rows of {column.name} have {usual[0] + 1} values, and not 5")
    else:
        wanted = "a class id with a box (5) or with three or more points (7, 9, ...)"
        yield from _wrong_widths(column, case, lambda n: n != _BOX and not _is_polygon(n), wanted)
        yield from _mixed(column, case)


def _wrong_widths(
    column: StoredColumn, case: ScanCase, is_wrong: Callable[[int], bool], wanted: str
) -> Iterator[Diagnosis]:
    arrays = {e: a for _, e, a in column.where(lambda array: any(map(is_wrong, array.widths)))}
    if found := case.unnamed(arrays):
        counts = {e: words.listed([n + 1 for n in arrays[e].widths if is_wrong(n)]) for e in found}
        yield Diagnosis(
            f"{some_of(len(found), column.counts.total(), 'file', 'has', 'have')} "
            f"a row with a wrong number of values in {column.name}",
            "export the listed labels again",
            samples=[sample(entry, f"a row of {counts[entry]} values") for entry in found],
            notes=[f"a row should have {wanted}", _CORRUPT],
        )


def _form(array: Array) -> str | None:
    kinds = {"boxes" if width == _BOX else "polygons" for width in array.widths}
    return " and ".join(sorted(kinds)) or None


def _mixed(column: StoredColumn, case: ScanCase) -> Iterator[Diagnosis]:
    forms = tally(column.variants, _form)
    usual = norm(forms)
    if usual not in ("boxes", "polygons"):
        case.gaps.append(f"whether {column.name} is meant to mix boxes and polygons")
        return
    arrays = {e: a for _, e, a in column.where(lambda array: _form(array) not in (None, usual))}
    if found := case.unnamed(arrays):
        other = "polygons" if usual == "boxes" else "boxes"
        yield Diagnosis(
            f"{some_of(len(found), column.counts.total(), 'file', 'has', 'have')} "
            f"{other} among the {usual} of {column.name}",
            f"turn those rows into {usual}, or drop them",
            samples=[sample(entry, _form(arrays[entry]) or "") for entry in found],
            notes=[_MIXED],
            severity="warning",
        )
