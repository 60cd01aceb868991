"""YOLO label files: a class id and at least four numbers on each line."""

from __future__ import annotations

import re

from dryfit.evidence.survey import NOT_DATA, Array, Flaw, Item
from dryfit.formats.byte_sources import ByteSource
from dryfit.formats.readers import text
from dryfit.formats.request import Request

_LEAST_CELLS = 5
_LARGEST_FRACTION = 1.5  # boxes may hang over the edge
_SEPARATORS = re.compile(r",?[\s;]+")
_LOADERS = "Ultralytics skips such an image as corrupt, and `np.loadtxt` fails on it"


def read(source: ByteSource, request: Request) -> Item:
    """`mode` is "fractions" where the boxes are scaled to the image, as only YOLO's are."""
    ids, scaled = [], True
    for number, line in enumerate(text.whole(source).splitlines(), start=1):
        line = line.strip(" \t;,\0\x1a\ufeff")
        if not line or line.startswith("#"):
            continue
        cells = _SEPARATORS.split(line)
        cells = cells if len(cells) > 1 else line.split(",")
        label = text.whole_number(cells[0])
        try:
            box = [float(cell.replace(",", ".")) for cell in cells[1:]]
        except ValueError:
            box = []
        if label is None or len(box) < _LEAST_CELLS - 1:
            detail = f"line {number} is not a class id and four or more numbers: {line[:40]!r}"
            return Item(flaw=Flaw(detail, _LOADERS)) if request.role else NOT_DATA
        ids.append(label)
        scaled = scaled and max(box[:4]) <= _LARGEST_FRACTION
    mode = "fractions" if scaled and ids else ""
    array = Array("", (len(ids),), "int", "objects", "YOLO", mode, role="label")
    return Item((request.with_ids(array, set(ids)),))
