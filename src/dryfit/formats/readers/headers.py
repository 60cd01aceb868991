"""Find a table's header among titles and units, or name its columns if it has none."""

from __future__ import annotations

import re
from collections import Counter

from dryfit.formats.readers import text
from dryfit.formats.readers.rows import PROSE, is_path, may_name_files
from dryfit.formats.roles import names_content, role_of

COUNT = re.compile(r"-?(?!00)[\d.]+")
_NUMBER = re.compile(r"[-+]?\d[\d.,]*([eE][-+]?\d+)?")
_UNIT = re.compile(r"[(\[].*[)\]]|[^\d\s]{0,8}")
_NO_UNITS = frozenset(("", "na", "n/a", "nan", "inf", "null", "none"))
_MOST_ABOVE = 10

Sample = list[list[str]]


def find(sample: Sample, *, has_labels: bool, is_list: bool) -> tuple[int, list[str]]:
    """How many rows come before the data, and the names of the columns."""
    width = Counter(map(len, sample)).most_common(1)[0][0]
    filled = [(n, row) for n, row in enumerate(sample) if sum(map(bool, row)) >= min(width, 2)]
    first = next((n for n, row in filled or enumerate(sample) if any(map(is_path, row))), None)
    if (
        first is not None
        and 4 * sum(any(map(is_path, row)) for row in sample) < len(sample) - first
    ):
        first = None  # a text that happens to end like a file name
    number = _header_row(sample, width, first, is_list)
    if number is not None:
        names = [cell.lower() for cell in sample[number]]
        return number + 1 + _has_units(sample[number + 1 :]), names
    names = [f"column {n + 1}" for n in range(width)]
    rows = [row for row in sample[first or 0 :] if len(row) == width]
    others = [n for n in range(width) if not any(is_path(row[n]) for row in rows)]
    if first is None and _are_names([row[0] for row in sample], alone=width == 1):
        names[0] = "name"
    elif has_labels and first is not None and len(others) == 1 < width:
        if all(len(row[others[0]].split()) < 3 for row in rows):  # or it is a caption
            names[others[0]] = "label"
    return first or 0, names


def is_content(name: str, cells: list[str]) -> bool:
    """Whether a column holds text to train on, going by its name or by its sentences."""
    return names_content(name) or 2 * sum(len(c) >= PROSE and " " in c for c in cells) > len(cells)


def _header_row(sample: Sample, width: int, first: int | None, is_list: bool) -> int | None:
    """`first` is the first row with a path."""

    def is_known(cell: str) -> bool:
        is_text = not is_list and cell.isascii() and names_content(cell)
        return len(cell) < PROSE and bool(role_of(cell) or may_name_files(cell) or is_text)

    options = []
    for number, row in enumerate(
        sample[: min(_MOST_ABOVE, len(sample) if first is None else first)]
    ):
        is_full = len(row) >= width and sum(map(bool, row)) >= min(width - 1, 2)
        is_top = number == 0 or sum(map(bool, sample[number - 1])) < sum(map(bool, row))
        is_words = all(text.whole_number(cell) is None for cell in row if cell not in ("0", "1"))
        known = sum(map(is_known, row))
        if is_full and (is_top or number + 1 == first) and is_words and (known or first):
            if first or max(map(len, row)) < PROSE:
                options.append((known, sum(map(bool, row)), number if first else -number))
    if options:
        return abs(max(options)[2])
    is_labelled = any(role_of(cell) and len(cell) < PROSE for cell in sample[0])
    return 0 if first is None and (is_labelled or (not is_list and _heads_prose(sample))) else None


def _heads_prose(sample: Sample) -> bool:
    """Whether the first row has a word or two in each cell, and the others have sentences."""
    are_names = all(len(cell.split()) < 3 and not COUNT.fullmatch(cell) for cell in sample[0])
    columns = zip(*(row for row in sample[1:] if len(row) == len(sample[0])), strict=True)
    return are_names and len(sample[0]) > 1 and any(is_content("", list(c)) for c in columns)


def _has_units(rows: Sample) -> bool:
    """Whether the first row has a unit or nothing wherever the others have paths or numbers."""
    if len(rows) < 3 or not all(map(_UNIT.fullmatch, rows[0])) or any(map(is_path, rows[0])):
        return False
    return any(
        cell.lower() not in _NO_UNITS
        for cell, *below in zip(*rows, strict=False)
        if 2 * sum(bool(is_path(c) or _NUMBER.fullmatch(c)) for c in below) > len(below)
    )


def _are_names(cells: list[str], *, alone: bool) -> bool:
    """Ids, as opposed to prose or to the first column of a table of numbers."""
    if any(" " in cell for cell in cells):
        return False
    return alone or (len(set(cells)) == len(cells) and not any(map(COUNT.fullmatch, cells)))
