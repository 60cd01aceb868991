"""A unified diff that `git apply` and `patch -p1` take, in the folder where the command ran."""

from __future__ import annotations

import difflib
import io
import os
from contextlib import suppress

from dryfit.fixing.draft import Draft, shown
from dryfit.system import paths

_NO_LAST_NEWLINE = b"\n\\ No newline at end of file\n"


def of_draft(draft: Draft) -> bytes:
    """Bytes, since each file keeps its own encoding and line endings."""
    contents = draft.contents().items()
    return b"".join(unified(_name(p), draft.documents[p].content, new) for p, new in contents)


def unified(name: str, old: bytes, new: bytes) -> bytes:
    """There is no `diff --git` line, with which git would start at the repository's root."""
    before, after = (_quoted(os.fsencode(f"{side}/{name}")) for side in "ab")
    sides = (io.BytesIO(content).readlines() for content in (old, new))
    lines = difflib.diff_bytes(difflib.unified_diff, next(sides), next(sides), before, after)
    return b"".join(line if line.endswith(b"\n") else line + _NO_LAST_NEWLINE for line in lines)


def readable(draft: Draft) -> str:
    """For a person: a notebook's edits are shown in their cells, and not in its JSON."""
    lines = []
    for path, cell in draft.pieces:
        old, new = draft.documents[path].text(cell), draft.text((path, cell))
        hunks = difflib.unified_diff(old.split("\n"), new.split("\n"), n=0, lineterm="")
        unit = shown(path) + ("" if cell is None else f":cell {cell}")
        for line in list(hunks)[2:]:
            is_heading = line.startswith("@@")
            lines.append(f"@ {unit}:{line.split()[1][1:].split(',')[0]}" if is_heading else line)
    return "\n".join(lines).replace(":0\n", ":1\n")


def _name(path: str) -> str:
    with suppress(ValueError):  # on another drive
        path = os.path.relpath(path, os.path.realpath(os.getcwd()))
    return paths.slashed(path)


def _quoted(name: bytes) -> bytes:
    special = [byte < 32 or byte in b'"\\' for byte in name]
    if not any(special):
        return name + b"\t" * (b" " in name)  # the tab ends a name that has spaces
    pairs = zip(name, special, strict=True)
    return b'"%s"' % b"".join(b"\\%03o" % byte if odd else bytes([byte]) for byte, odd in pairs)
