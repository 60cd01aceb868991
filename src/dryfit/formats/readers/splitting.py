"""Split the lines of a table into cells, whatever its separator."""

from __future__ import annotations

import csv
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from dryfit.formats import limits
from dryfit.formats.readers.rows import is_path
from dryfit.formats.request import Unread
from dryfit.formats.roles import names_content

ONE_COLUMN = "\x1f"
_SEPARATORS = "\t|;, "  # the least likely inside a cell first
_REMARK = re.compile(r"#( .*)?|sep=.*|```.*")
_QUOTE_IN_A_BARE_CELL = re.compile(r'[^"]+"')


class Dialect(NamedTuple):
    separator: str
    has_quotes: bool = True

    def reader(self, lines: Iterable[str], *, strict: bool = False) -> Iterator[list[str]]:
        quoting: Any = csv.QUOTE_MINIMAL if self.has_quotes else csv.QUOTE_NONE
        if self.separator == " ":
            lines = map(str.strip, lines)
        return csv.reader(
            lines, delimiter=self.separator, skipinitialspace=True, quoting=quoting, strict=strict
        )


def dialect_of(start: list[str]) -> Dialect:
    csv.field_size_limit(limits.TEXT_BYTES)
    if start and start[0].strip().isidentifier() and names_content(start[0]):
        return Dialect(ONE_COLUMN)
    is_bare = any(_QUOTE_IN_A_BARE_CELL.match(c) for line in start for c in _tabbed(line))
    dialects = [Dialect(s, s != "|" and not (s == "\t" and is_bare)) for s in _SEPARATORS]
    fitness = {each: _fitness(sample_of(start, each), each) for each in dialects}
    best = max(dialects, key=fitness.__getitem__)
    return best if fitness[best][0] else Dialect(ONE_COLUMN)


def _tabbed(line: str) -> list[str]:
    """A line with no tab may be the rest of a quoted cell."""
    return line.split("\t") if "\t" in line and line.count('"') % 2 == 0 else []


def _fitness(rows: list[list[str]], dialect: Dialect) -> tuple[bool, bool, bool, float]:
    """A separator fits if it gives most rows the same width, and best if it frees their paths."""
    widths = Counter(len(row) for row in rows if len(row) > 1)
    share = max(widths.values(), default=0) / max(len(rows), 1)
    with_paths = sum(any(map(is_path, row)) for row in rows)
    return share >= 0.5, dialect.separator != " ", 2 * with_paths > len(rows), share


def sample_of(start: list[str], dialect: Dialect) -> list[list[str]]:
    """The rows in a file's first lines, which may end inside a cell."""
    try:
        return [cells for row in dialect.reader(start) if (cells := _cleaned(row, dialect))]
    except csv.Error as error:
        raise Unread(f"it cannot be split into cells: {error}") from None


def rows_of(lines: Iterator[str], dialect: Dialect) -> Iterator[tuple[list[str], bool]]:
    """Each row, and whether it opens a quote that nothing closes. That quote is read as text."""
    taken: list[str] = []  # the lines of the row that is being read
    again: deque[str] = deque()

    def feed() -> Iterator[str]:
        while line := again.popleft() if again else next(lines, ""):
            taken.append(line)
            yield line

    reader = dialect.reader(feed(), strict=True)
    while True:
        taken.clear()
        is_open = False
        try:
            row = next(reader, None)
        except csv.Error as error:
            is_open = len(taken) > 1 or "end of data" in str(error)
            row = next(dialect._replace(has_quotes=not is_open).reader(taken[:1]))
            again.extendleft(reversed(taken[1:]))
            reader = dialect.reader(feed(), strict=True)
        if row is None:
            return
        if cells := _cleaned(row, dialect):
            yield cells, is_open
        elif dialect.separator == ONE_COLUMN and taken[0].startswith('"'):
            yield [""], False  # how an empty text is written


def _cleaned(row: list[str], dialect: Dialect) -> list[str]:
    """Empty for a blank row or a remark."""
    cells = [cell.strip().strip("\ufeff\x1a") for cell in row]
    is_list = dialect.separator == " "
    if not any(cells) or (_REMARK.fullmatch(cells[0]) and (is_list or not _is_full(cells))):
        return []
    if is_list:  # a name may have spaces in it
        end = next((at for at, cell in enumerate(cells) if is_path(cell)), 0) + 1
        cells[:end] = [" ".join(cells[:end])]
    return cells


def _is_full(cells: list[str]) -> bool:
    """A text that starts with # is told from a remark by the label or the id beside it."""
    return any(cell and " " not in cell for cell in cells[1:])
