"""Make text fit for a terminal. Rich is not imported here, so that `explain` starts quickly."""

from __future__ import annotations

import re
import sys
import textwrap
from collections.abc import Iterable
from typing import TextIO

WIDEST = 100
_SHAPE = re.compile(r"\[[^\[\]]*\]")


def printable(text: str) -> str:
    """Control characters and undecodable bytes are shown as escapes."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def encodable(text: str, stream: TextIO) -> str:
    encoding = stream.encoding or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


def wrap(
    label: str, text: str, width: int, whole: re.Pattern[str] = _SHAPE
) -> list[tuple[str, str]]:
    """Each row with what leads it: the label, or as many spaces.

    Paths, and what matches `whole`, are not broken, so that they can be copied and searched for.
    """
    glued = whole.sub(lambda match: match[0].replace(" ", "\0"), printable(text))
    room = max(width - len(label), 30)
    rows = textwrap.wrap(glued, room, break_long_words=False, break_on_hyphens=False) or [""]
    return [
        (" " * len(label) if n else label, row.replace("\0", " ")) for n, row in enumerate(rows)
    ]


def tell(remarks: Iterable[str]) -> None:
    for remark in remarks:
        print(f"dryfit: {printable(remark)}", file=sys.stderr)
