"""One of the user's files as it is on disk, and its bytes once it is edited."""

from __future__ import annotations

import io
import json
import os
import re
import sys
import tokenize
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from dryfit.guard.caches import find_caches
from dryfit.guard.config import is_within
from dryfit.report.notebook_lines import source_strings

_LINE_END = re.compile(r"\r\n|\r|\n")
_INSTALLED = re.compile(r"[\\/](site|dist)-packages[\\/]")


class NotEditable(Exception):
    """Its text says why."""


class Splice(NamedTuple):
    """New text for a stretch of old. The offsets count each line ending as one character."""

    start: int
    end: int
    text: str


def spliced(text: str, splices: Iterable[Splice]) -> str:
    """The splices must be in order, and must not overlap."""
    for start, end, new in reversed(list(splices)):
        text = text[:start] + new + text[end:]
    return text


class Document:
    """A file's text, or for a notebook each cell's. The `cell` of any other file is None."""

    def __init__(self, path: str, content: bytes) -> None:
        self.path, self.content = path, content
        try:
            self._encoding = tokenize.detect_encoding(io.BytesIO(content).readline)[0]
            self._raw = content.decode(self._encoding)
        except (SyntaxError, UnicodeError):
            raise NotEditable("its encoding is not known") from None
        if self._raw.encode(self._encoding) != content:
            raise NotEditable("its encoding would not be kept")

    @classmethod
    def read(cls, path: str) -> Document:
        """`path` must be a real one, with no links in it."""
        if _belongs_to_a_library(path):
            raise NotEditable("it belongs to an installed package or to a cache")
        if not os.path.isfile(path):
            raise NotEditable("the script itself makes it")
        try:
            with open(path, "rb") as file:
                return cls(path, file.read())
        except OSError as error:
            raise NotEditable(f"it cannot be read: {error.strerror}") from None

    def text(self, cell: int | None) -> str:
        """With plain line endings."""
        try:
            raw = self._raw if cell is None else "".join(source_strings(self._raw, cell))
        except (ValueError, LookupError, TypeError):
            raise NotEditable("it changed while the script ran") from None
        return _LINE_END.sub("\n", raw)

    def edited(self, splices: Mapping[int | None, list[Splice]]) -> bytes:
        """Every byte outside the splices stays as it is."""
        raw = self._raw
        for cell, own in splices.items():
            raw = _with_own_endings(raw, own) if cell is None else _with_cell(raw, cell, own)
        try:
            return raw.encode(self._encoding)
        except UnicodeError:
            raise NotEditable(f"the new text cannot be written in {self._encoding}") from None


def _belongs_to_a_library(path: str) -> bool:
    caches = find_caches()
    standard = os.path.realpath(os.path.dirname(os.__file__))
    environment = [os.path.realpath(sys.prefix)] * (sys.prefix != sys.base_prefix)
    folders = (*caches.whole, *caches.mixed, standard, *environment)
    foreign = (f for f in folders if not is_within(os.path.realpath(os.getcwd()), f))
    return bool(_INSTALLED.search(path)) or any(is_within(path, folder) for folder in foreign)


def _with_own_endings(raw: str, splices: list[Splice]) -> str:
    pairs = [found.start() - n for n, found in enumerate(re.finditer("\r\n", raw))]

    def placed(splice: Splice) -> Splice:
        start, end = (at + sum(pair < at for pair in pairs) for at in splice[:2])
        ending = _LINE_END.search(raw, start) or _LINE_END.search(raw)
        return Splice(start, end, splice.text.replace("\n", ending[0] if ending else "\n"))

    return spliced(raw, map(placed, splices))


def _with_cell(notebook: str, cell: int, splices: list[Splice]) -> str:
    """The rest of the JSON keeps its layout, and an unchanged line keeps its escapes."""
    strings = source_strings(notebook, cell)
    start, end = strings[0].start, strings[-1].end
    source = _with_own_endings("".join(strings), splices)
    literals = {str(string): notebook[string.start : string.end] for string in strings}
    lead = notebook[:start].rstrip()
    lines = re.findall(r"[^\n]*\n|[^\n]+", source) if lead.endswith("[") else [source]
    gap = notebook[strings[0].end : strings[1].start] if strings[1:] else None
    written = (literals.get(s) or json.dumps(s, ensure_ascii=notebook.isascii()) for s in lines)
    return spliced(
        notebook, [Splice(start, end, (gap or f",{notebook[len(lead) : start]}").join(written))]
    )
