"""YOLO label files: on each line a class id, and then a box, a box with keypoints, or a polygon."""

from __future__ import annotations

import math
import re

from dryfit.evidence.survey import NOT_DATA, Array, Defect, DefectKind, Flaw, Item
from dryfit.formats.byte_sources import ByteSource
from dryfit.formats.readers import boxes, text
from dryfit.formats.readers.cells import non_finite
from dryfit.formats.request import Request

_BOX = 4
_SLACK = 0.05  # by which boxes and points may hang over the edge
_LARGEST_FRACTION = 1.5
_SEPARATORS = re.compile(r",?[\s;]+")
_LOADERS = "Ultralytics skips such an image as corrupt, and `np.loadtxt` fails on it"


def read(source: ByteSource, request: Request) -> Item:
    """`mode` is "fractions" where the boxes are scaled to the image, as only YOLO's are."""
    ids, widths, scaled, worst = [], set[int](), True, ""
    defects: dict[DefectKind, Defect] = {}
    for number, line in enumerate(text.whole(source).splitlines(), start=1):
        line = line.strip(" \t;,\0\x1a\ufeff")
        if not line or line.startswith("#"):
            continue
        cells = _SEPARATORS.split(line)
        cells = cells if len(cells) > 1 else line.split(",")
        label = text.whole_number(cells[0])
        try:
            row = [float(cell.replace(",", ".").replace("\u2212", "-")) for cell in cells[1:]]
        except ValueError:
            label, row = None, []
        if not request.role and (label is None or len(row) < _BOX):
            return NOT_DATA
        if label is None:
            detail = f"line {number} is not a class id and numbers: {line[:40]!r}"
            return Item(flaw=Flaw(detail, _LOADERS))
        ids.append(label)
        widths.add(len(row))
        scaled = scaled and max(row[:_BOX], default=0) <= _LARGEST_FRACTION
        if not math.isfinite(sum(row)):
            worst = non_finite(row)
        elif len(row) >= _BOX and (kind := _defect_of(row)):
            defects.setdefault(kind, Defect(kind, f"line {number}: {line[:48]}"))
    mode = "fractions" if scaled and ids else ""
    array = Array("", (len(ids),), "int", "objects", "YOLO", mode, role="label")
    array = array._replace(widths=tuple(sorted(widths)), non_finite=worst)
    return Item((request.with_ids(array, set(ids)),), defects=tuple(defects.values()))


def _defect_of(row: list[float]) -> DefectKind | None:
    """A row starts with a box, unless it may be a polygon. Either starts with four fractions."""
    x, y, width, height = start = row[:_BOX]
    if len(row) == _BOX or len(row) % 2:
        box = x - width / 2, y - height / 2, width, height
        if kind := boxes.defect_of(box, (1, 1), _SLACK):
            return kind
    return None if min(start) >= -_SLACK and max(start) <= 1 + 2 * _SLACK else "outside"
