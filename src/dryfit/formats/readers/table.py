"""CSV files and plain lists, whatever their separator, and with or without a header or a title."""

from __future__ import annotations

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from dryfit.evidence.survey import NOT_DATA, Flaw, Reading
from dryfit.formats import limits
from dryfit.formats.byte_sources import ByteSource
from dryfit.formats.readers import signatures, text
from dryfit.formats.readers.rows import Rows, is_path, may_name_files
from dryfit.formats.request import Request, Unread, Unreadable
from dryfit.formats.roles import role_of, words_in

_SEPARATORS = "\t|;, "  # the least likely inside a cell first
_SAMPLED_LINES = 60
_NO_ROW = re.compile(r"#( .*)?|sep=.*|```.*|total:?", re.IGNORECASE)
_COUNT = re.compile(r"-?(?!00)[\d.]+")
_NOT_LABELS = frozenset("index idx unnamed fold split count size length year".split())
_WIDE_ROW = "pandas fails on a row with more cells than the header; `csv` misplaces its values"


def read(source: ByteSource, request: Request) -> Reading:
    if source.head.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
        raise Unreadable("not a table in text but a spreadsheet; export it as CSV")
    if signatures.impostor(source.head):
        raise Unreadable("not a table")
    csv.field_size_limit(limits.TEXT_BYTES)
    lines = (line.replace("\0", "") for line in text.lines(source))
    start = list(itertools.islice(lines, _SAMPLED_LINES))
    separator = max(_SEPARATORS, key=lambda each: _fitness(start, each))
    if not _fitness(start, separator)[0]:
        separator = "\x1f"  # one column
    sample = list(_cells(start, separator))
    if not sample:
        return NOT_DATA
    skipped, names = _header(sample, bool(request.role))
    wanted = [(at, name) for at, name in enumerate(names) if _matters(at, name, sample[skipped:])]
    wanted = [(at, name) for at, name in wanted if name != "y" or "x" not in names]  # a point
    if not wanted:
        return NOT_DATA
    numbers = _only_numbers(names, sample[skipped:]) if request.limit else None
    wanted += [] if numbers is None else [(names.index(numbers), numbers)]
    rows = Rows("list" if separator in " \x1f" else "CSV", request, numbers)
    for cells in itertools.islice(_cells(itertools.chain(start, lines), separator), skipped, None):
        if skipped and [cell.lower() for cell in cells] == names:
            continue  # files were joined, each with its header
        if any(cells[len(names) :]) and separator == "," and skipped:
            rows.add({}, Flaw(f"{len(cells)} cells in a table of {len(names)} columns", _WIDE_ROW))
        else:
            rows.add({name: cells[at] for at, name in wanted if at < len(cells)})
    return rows.finish()


def _cells(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    """Blank rows, comments and a total are no rows."""
    quoting: Any = csv.QUOTE_NONE if separator == "|" else csv.QUOTE_MINIMAL
    if separator == " ":
        lines = (line.strip() for line in lines)
    try:
        for row in csv.reader(lines, delimiter=separator, skipinitialspace=True, quoting=quoting):
            cells = [cell.strip().strip("\ufeff\x1a") for cell in row]
            if separator == " " and cells and cells[0] != "#":  # a name may have spaces in it
                end = next((at for at, cell in enumerate(cells) if is_path(cell)), 0) + 1
                cells[:end] = [" ".join(cells[:end])]
            if any(cells) and not _NO_ROW.fullmatch(cells[0]):
                yield cells
    except csv.Error as error:
        raise Unread(f"it cannot be split into cells: {error}") from None


def _fitness(lines: list[str], separator: str) -> tuple[bool, bool, bool, float]:
    """A separator fits if it gives most rows the same width, and best if it frees their paths."""
    rows = list(_cells(lines, separator))
    widths = Counter(len(row) for row in rows if len(row) > 1)
    share = max(widths.values(), default=0) / max(len(rows), 1)
    with_paths = sum(any(map(is_path, row)) for row in rows)
    return share >= 0.5, separator != " ", 2 * with_paths > len(rows), share


def _header(sample: list[list[str]], has_labels: bool) -> tuple[int, list[str]]:
    """How many rows come before the data, and the names of the columns."""
    width = Counter(map(len, sample)).most_common(1)[0][0]
    filled = [(n, row) for n, row in enumerate(sample) if sum(map(bool, row)) >= min(width, 2)]
    first = next((n for n, row in filled or enumerate(sample) if any(map(is_path, row))), None)
    leading = sample[: 10 if first is None else min(first, 10)]
    for number, row in reversed(list(enumerate(leading))):
        is_full = len(row) >= width and sum(map(bool, row)) >= min(width - 1, 2)
        is_named = any(role_of(cell) or may_name_files(cell) for cell in row)
        is_top = number == 0 or sum(map(bool, sample[number - 1])) < sum(map(bool, row))
        is_words = all(text.whole_number(cell) is None for cell in row if cell not in ("0", "1"))
        if is_full and (is_top or number + 1 == first) and is_words and (is_named or first):
            return number + 1, [cell.lower() for cell in row]
    if first is None and sample[0] and any(role_of(cell) for cell in sample[0]):
        return 1, [cell.lower() for cell in sample[0]]  # beside numbered columns
    names = [f"column {n + 1}" for n in range(width)]
    rows = [row for row in sample[first or 0 :] if len(row) == width]
    others = [n for n in range(width) if not any(is_path(row[n]) for row in rows)]
    if first is None and _are_names([row[0] for row in sample], alone=width == 1):
        names[0] = "name"
    elif has_labels and first is not None and len(others) == 1 < width:
        if all(len(row[others[0]].split()) < 3 for row in rows):  # or it is a caption
            names[others[0]] = "label"
    return first or 0, names


def _matters(at: int, name: str, rows: list[list[str]]) -> bool:
    cells = [row[at] for row in rows if at < len(row)]
    is_size = name in ("height", "width")
    has_paths = 2 * sum(map(is_path, cells)) > len(rows)
    return bool(has_paths or role_of(name) or may_name_files(name) or is_size)


def _only_numbers(names: list[str], rows: list[list[str]]) -> str | None:
    """Where no column is called a label, the one that could be."""
    whole = [
        name
        for at, name in enumerate(names)
        if name and not _matters(at, name, rows) and _NOT_LABELS.isdisjoint(words_in(name))
        if all(text.whole_number(row[at]) is not None for row in rows if at < len(row))
    ]
    return whole[0] if len(whole) == 1 and not any(map(role_of, names)) else None


def _are_names(cells: list[str], *, alone: bool) -> bool:
    """Ids, as opposed to prose or to the first column of a table of numbers."""
    if any(" " in cell for cell in cells):
        return False
    return alone or (len(set(cells)) == len(cells) and not any(map(_COUNT.fullmatch, cells)))
