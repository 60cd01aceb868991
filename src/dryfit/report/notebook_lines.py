"""Find a cell's line in the notebook's own JSON, which is what a pull request shows."""

from __future__ import annotations

import json
import json.decoder
import json.scanner
from typing import Any


class Placed(str):
    """A string of a JSON text, with the offsets of its literal there."""

    start: int
    end: int


def source_strings(text: str, cell: int) -> list[Placed]:
    """Raises ValueError, LookupError or TypeError if a notebook's text has no such cell."""
    source = _with_positions(text)["cells"][cell - 1]["source"]
    return [source] if isinstance(source, Placed) else list(source)


def line_in_file(path: str, cell: int, line: int) -> int | None:
    """None if the notebook cannot be read, or has no such line."""
    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read()
        for piece in source_strings(text, cell):
            line -= piece.count("\n")
            if line < 1 or (line == 1 and piece and not piece.endswith("\n")):
                return text.count("\n", 0, piece.end) + 1
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        pass
    return None


def _with_positions(text: str) -> Any:
    def parse_string(*arguments: Any) -> tuple[str, int]:
        value, end = json.decoder.scanstring(*arguments)  # type: ignore[attr-defined]
        placed = Placed(value)
        placed.start, placed.end = arguments[1] - 1, end
        return placed, end

    decoder: Any = json.JSONDecoder()
    decoder.parse_string = parse_string
    decoder.scan_once = json.scanner.py_make_scanner(decoder)  # type: ignore[attr-defined]
    return decoder.decode(text)
