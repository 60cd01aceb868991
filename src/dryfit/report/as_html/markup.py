"""Build HTML so that every string is text unless `tag` made it."""

from __future__ import annotations

import html
import re
from collections.abc import Iterable, Sequence
from typing import Union

from dryfit.findings import Location
from dryfit.report.text import printable
from dryfit.wording import size_text

_VOID = ("img", "meta", "link")
_CODE_OR_SHAPE = re.compile(r"`([^`]+)`|(\[[\d?, -]{1,60}\])")


class Markup(str):
    """Already escaped."""


Content = Union[str, None, Iterable["Content"]]  # noqa: UP007  # `|` takes no forward reference


def tag(selector: str, /, *content: Content, **attributes: str) -> Markup:
    """`selector` is the element's name and its classes, as in `p.note.dim`."""
    name, *classes = selector.split(".")
    named = {"class": " ".join(filter(None, classes)), **attributes}
    written = "".join(f' {k.replace("_", "-")}="{_text(v)}"' for k, v in named.items() if v)
    return Markup(f"<{name}{written}>" + ("" if name in _VOID else f"{_text(content)}</{name}>"))


def _text(content: Content) -> str:
    if isinstance(content, str):
        return content if isinstance(content, Markup) else html.escape(printable(content))
    return "".join(map(_text, content or ()))


def prose(text: str) -> list[Content]:
    """Names in backquotes are set as code, and shapes are kept on one line."""
    parts = _CODE_OR_SHAPE.split(text)
    styles = (None, "code", "span.whole")
    return [tag(s, p) if p and (s := styles[n % 3]) else p for n, p in enumerate(parts)]


def shape(sizes: Sequence[int | None], axis: int | None = None) -> Markup:
    items = [tag("b" if n == axis else "span", size_text(size)) for n, size in enumerate(sizes)]
    return tag("span.shape", "[", [(", " * (n > 0), item) for n, item in enumerate(items)], "]")


def place(location: Location | None) -> Markup | None:
    return None if location is None else tag("span.place", str(location))


def bar(share: float) -> Markup:
    return tag("span.bar", tag("span", style=f"width:{100 * max(share, 0):.2f}%"))
