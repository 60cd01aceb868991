"""CSV files and plain lists, whatever their separator, and with or without a header or a title."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from dryfit.evidence.survey import NOT_DATA, Defect, Flaw, Reading
from dryfit.formats.byte_sources import ByteSource
from dryfit.formats.readers import headers, signatures, splitting, text
from dryfit.formats.readers.rows import Rows, is_path, may_name_files
from dryfit.formats.request import Request, Unreadable
from dryfit.formats.roles import names_content, role_of, words_in

_SAMPLED_LINES, _MOST_COLUMNS, _MOST_DECODED_COLUMNS, _LEAST_ROWS = 200, 32, 256, 10
_NO_VALUE = frozenset(("", "na", "n/a", "#n/a", "null", "none", "-", "?"))
_NOT_LABELS = frozenset("index idx unnamed fold split count size length year".split())
_OPEN_QUOTE = Flaw(
    "a quote that is never closed",
    "pandas fails on it, or like `csv` takes the rows that follow for part of this cell; "
    "a loader with `quoting=csv.QUOTE_NONE` is safe",
)


def read(source: ByteSource, request: Request) -> Reading:
    if source.head.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
        raise Unreadable("not a table in text but a spreadsheet; export it as CSV")
    if signatures.impostor(source.head):
        raise Unreadable("not a table")
    lines: Iterator[str] = (line.replace("\0", "") or "\n" for line in text.lines(source))
    start = list(itertools.islice(lines, _SAMPLED_LINES))
    lines = itertools.chain(start, lines)
    if _is_in_blocks(start):
        return _blocks(lines, request)
    dialect = splitting.dialect_of(start)
    sample = splitting.sample_of(start, dialect)
    if not sample:
        return NOT_DATA
    is_list = dialect.separator == " "
    skipped, names = headers.find(sample, has_labels=bool(request.role), is_list=is_list)
    body = sample[skipped:]
    columns = [[row[at] for row in body if at < len(row)] for at in range(len(names))]
    wanted = [at for at, name in enumerate(names) if _matters(name, columns[at])]
    wanted = [at for at in wanted if names[at] != "y" or "x" not in names]  # a point
    is_regular = len(body) >= _LEAST_ROWS and len(names) > 1 and len(set(map(len, body[:-1]))) == 1
    if not is_list and (skipped or is_regular):
        wanted += [at for at, name in enumerate(names) if headers.is_content(name, columns[at])]
    if not wanted:
        return NOT_DATA
    numbers = _only_numbers(names, columns) if request.limit else None
    wanted += [] if numbers is None else [names.index(numbers)]
    if skipped and len(names) <= (_MOST_DECODED_COLUMNS if request.decode else _MOST_COLUMNS):
        wanted += [at for at, name in enumerate(names) if name]
    rows = Rows("list" if is_list or (len(names) < 2 and not skipped) else "CSV", request, numbers)
    rows.skip(name for at, name in enumerate(names) if name and at not in wanted)
    typed = [(at, names[at], _holds_numbers(names[at], columns[at])) for at in sorted(set(wanted))]
    found = itertools.islice(splitting.rows_of(lines, dialect), skipped, None)
    for cells, is_open in _without_total(found, names):
        if skipped and cells[0].lower() == names[0] and [c.lower() for c in cells] == names:
            continue  # files were joined, each with its header
        if skipped and not is_list and not is_open and any(cells[len(names) :]):
            detail = f"{len(cells)} cells in a table of {len(names)} columns"
            rows.add({}, defects=(Defect("wide-row", detail),))
        else:
            row = {
                name: _number(cells[at]) if is_number else cells[at]
                for at, name, is_number in typed
                if at < len(cells)
            }
            rows.add(row, _OPEN_QUOTE if is_open else None)
    return rows.finish()


def _is_in_blocks(start: list[str]) -> bool:
    """A path on a line of its own, and then lines of numbers about it, as in WIDER FACE."""
    lines = list(filter(None, map(str.strip, start)))
    others = [line for line in lines if not is_path(line)]
    are_numbers = all(headers.COUNT.fullmatch(cell) for line in others for cell in line.split())
    return bool(others) and are_numbers and is_path(lines[0])


def _blocks(lines: Iterator[str], request: Request) -> Reading:
    rows = Rows("list", request)
    rows.skip(["boxes"])
    for line in filter(is_path, map(str.strip, lines)):
        rows.add({"path": line})
    return rows.finish()


def _without_total(
    rows: Iterator[tuple[list[str], bool]], names: list[str]
) -> Iterator[tuple[list[str], bool]]:
    """A spreadsheet's total is no record, but the word may well be a text."""
    for row, following in itertools.pairwise(itertools.chain(rows, [None])):
        if row and (
            row[0][0].lower().rstrip(":") != "total" or (following and names_content(names[0]))
        ):
            yield row


def _holds_numbers(name: str, cells: list[str]) -> bool:
    """Ids that may name files keep their leading zeros."""
    filled = [cell for cell in cells if cell.lower() not in _NO_VALUE]
    is_most = 2 * sum(not isinstance(_number(cell), str) for cell in filled) > len(filled)
    return is_most and not may_name_files(name)


def _number(cell: str) -> float | str | None:
    """What is not a number stays as it is."""
    if (whole := text.whole_number(cell)) is not None:
        return whole
    try:
        return float(cell)
    except ValueError:
        return None if cell.lower() in _NO_VALUE else cell


def _matters(name: str, cells: list[str]) -> bool:
    has_paths = 2 * sum(map(is_path, cells)) > len(cells)
    return bool(has_paths or role_of(name) or may_name_files(name) or name in ("height", "width"))


def _only_numbers(names: list[str], columns: list[list[str]]) -> str | None:
    """Where no column is called a label, the one that could be."""
    whole = [
        name
        for name, cells in zip(names, columns, strict=True)
        if name and not _matters(name, cells) and _NOT_LABELS.isdisjoint(words_in(name))
        if all(text.whole_number(cell) is not None for cell in cells)
    ]
    return whole[0] if len(whole) == 1 and not any(map(role_of, names)) else None
