"""The edits made so far. They are kept against the user's own text, however many rounds it took."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from dryfit.evidence import cells
from dryfit.findings import Edit, Location
from dryfit.fixing.arguments import has_flag, in_shell_script, with_flag
from dryfit.fixing.change import Change, Replacement
from dryfit.fixing.documents import Document, NotEditable, Splice, spliced
from dryfit.system import paths

Unit = tuple[str, int | None]  # a real path, and the cell if it is a notebook's


class Piece(NamedTuple):
    splice: Splice
    rounds: frozenset[int]  # those that wrote it


@dataclass(frozen=True)
class Draft:
    args: tuple[str, ...]
    shell_script: str | None = None  # the real path of the one that starts Python
    pieces: Mapping[Unit, tuple[Piece, ...]] = field(default_factory=dict)
    rounds: int = 0
    # Each file is read once, and all drafts share what was read.
    documents: dict[str, Document] = field(default_factory=dict)

    def changed(self, change: Change, seen: Mapping[str, str]) -> Draft:
        """`seen` has the files as the run of this draft saw them. Raises `NotEditable`."""
        pieces, args = dict(self.pieces), self.args
        placed = [self._placed(one, seen[one.at.file]) for one in change.replacements]
        for flag, value in change.flags:
            if found := self._in_shell_script(flag, value):
                placed.append(found)
            else:
                args = with_flag(args, flag, value)
        for unit, splice in sorted(placed, key=lambda pair: pair[1], reverse=True):
            pieces[unit] = compose(self._original(unit), pieces.get(unit, ()), splice, self.rounds)
        return replace(self, args=args, pieces=pieces, rounds=self.rounds + 1)

    def contents(self) -> dict[str, bytes]:
        """The new bytes of each file that changes, by its real path."""
        splices: dict[str, dict[int | None, list[Splice]]] = {}
        for (path, cell), pieces in self.pieces.items():
            splices.setdefault(path, {})[cell] = [piece.splice for piece in pieces]
        edited = {path: self.documents[path].edited(own) for path, own in sorted(splices.items())}
        return {path: new for path, new in edited.items() if new != self.documents[path].content}

    def text(self, unit: Unit) -> str:
        return spliced(self._original(unit), (p.splice for p in self.pieces.get(unit, ())))

    def of_round(self, number: int) -> Draft:
        """With only the edits that one round had a hand in."""
        own = {u: tuple(p for p in ps if number in p.rounds) for u, ps in self.pieces.items()}
        return replace(self, pieces={unit: pieces for unit, pieces in own.items() if pieces})

    def undoes(self, earlier: Draft) -> bool:
        """Whether text that an earlier round wrote has been replaced, and not only wrapped."""
        return any(
            not any(
                old.splice.text in new.splice.text
                for new in self.pieces[unit]
                if old.rounds <= new.rounds
            )
            for unit, pieces in earlier.pieces.items()
            for old in pieces
        )

    def edits(self) -> Iterator[Edit]:
        for (path, cell), pieces in self.pieces.items():
            text = self._original((path, cell))
            for (start, end, new), _ in pieces:
                yield Edit(shown(path), *_position(text, start), *_position(text, end), new, cell)

    def file_edits(self) -> Iterator[Edit]:
        """The same, but with one edit of its JSON for each notebook."""
        yield from (edit for edit in self.edits() if edit.cell is None)
        for path, content in self.contents().items():
            if path.endswith(cells.SUFFIX):
                old, new = (
                    data.decode("utf-8-sig") for data in (self.documents[path].content, content)
                )
                start = _shared_length(old, new)
                kept = _shared_length(old[start:][::-1], new[start:][::-1])
                ends = *_position(old, start), *_position(old, len(old) - kept)
                yield Edit(shown(path), *ends, new[start : len(new) - kept])

    def in_original(self, at: Location) -> Location:
        """The user's own line for one that this draft's run names."""
        unit = (self._real_path(at.file), at.cell)
        if unit not in self.pieces:
            return at
        text, original = self.text(unit), self._original(unit)
        offset = len("\n".join(text.split("\n")[: at.line]))  # the line's end
        for (start, end, new), _ in self.pieces[unit]:
            if offset >= start + len(new):
                offset += end - start - len(new)
            elif offset >= start:
                offset = start
                break
            else:
                break
        return Location(shown(unit[0]), _position(original, offset)[0], at.cell)

    def _real_path(self, file: str) -> str:
        """Under the portable guard, a run may name an edited file by its copy."""
        copied = (
            p for p, _ in self.pieces if file.endswith(paths.slashed(paths.under("copies", p)))
        )
        return next(copied, None) or os.path.realpath(file)

    def _original(self, unit: Unit) -> str:
        path, cell = unit
        if path not in self.documents:
            self.documents[path] = Document.read(path)
        return self.documents[path].text(cell)

    def _in_shell_script(self, flag: str, value: str) -> tuple[Unit, Splice] | None:
        if self.shell_script is None or has_flag(self.args, flag):
            return None
        unit = (self.shell_script, None)
        splice = in_shell_script(self.text(unit), flag, value)
        return (unit, splice) if splice else None

    def _placed(self, replacement: Replacement, seen: str) -> tuple[Unit, Splice]:
        span = replacement.at
        cell, line = cells.spot_of(seen, span.line)
        unit = (self._real_path(span.file), cell)
        text, last = self.text(unit), line + span.end_line - span.line
        if cell is None and text != seen:
            raise NotEditable("it changed while the script ran")
        lines = text.split("\n")
        if lines[line - 1 : last] != seen.split("\n")[span.line - 1 : span.end_line]:
            raise NotEditable("its cell does not hold that line as plain Python")
        start, end = (sum(len(row) + 1 for row in lines[: n - 1]) for n in (line, last))
        return unit, Splice(start + span.column, end + span.end_column, replacement.text)


def compose(original: str, pieces: tuple[Piece, ...], new: Splice, round: int) -> tuple[Piece, ...]:
    """Add a splice that counts in the edited text. It swallows the pieces that it overlaps."""
    edited = spliced(original, (piece.splice for piece in pieces))
    before, after, rounds = [], [], {round}
    low, high, shift, shift_before, swallowed = new.start, new.end, 0, 0, 0
    for piece in pieces:
        start, end, text = piece.splice
        left, growth = start + shift, len(text) - (end - start)
        shift += growth
        if left + len(text) <= new.start:
            before.append(piece)
            shift_before = shift
        elif left >= new.end:
            after.append(piece)
        else:
            low, high = min(low, left), max(high, left + len(text))
            swallowed += growth
            rounds |= piece.rounds
    text = edited[low : new.start] + new.text + edited[new.end : high]
    splice = Splice(low - shift_before, high - shift_before - swallowed, text)
    return (*before, Piece(splice, frozenset(rounds)), *after)


def shown(path: str) -> str:
    return paths.shown(path, os.path.realpath(os.getcwd()))


def _shared_length(first: str, second: str) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((n for n, (a, b) in pairs if a != b), min(len(first), len(second)))


def _position(text: str, offset: int) -> tuple[int, int]:
    return text.count("\n", 0, offset) + 1, offset - text.rfind("\n", 0, offset) - 1
