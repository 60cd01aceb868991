"""Find the errors in a stream of text, each with the text around it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import cached_property

from dryfit.logs import cleaning

# The longest traceback that is read whole, and the most that is read after an error's name.
BEFORE, AFTER = 48_000, 24_000
_LONGEST_MESSAGE = 2_000
_MOST_LINES = 400
_SHORTEST_WRAPPED = 40
_LONGEST_LEAD = 160
# An error's traceback never reaches further back than this many other errors.
_MOST_WRAPPERS = 8
# Each starts with a fixed word, which `re` finds ten times faster than one of several.
_ENDINGS = [
    re.compile(pattern)
    for pattern in (
        r"Error(?:(?: \(see above for traceback\))?:|(?:(?<=AssertionError)|(?<=EOFError))(?!\S))",
        r"Exception:",
        r"cv2\.error:",
        r"BadZipFile:",
        r"INVALID_ARGUMENT:",
        r"Invalid argument:",
        r"Assertion (?=`)",
    )
]
Span = tuple[int, int]
# What stands before an error's name on a line of source that a traceback quotes.
_IN_SOURCE = re.compile(
    r"\b(?:except|class) [\w.]{0,80}$"
    r"|^(?:-+> ?|[\s│❱])[\s\d│❱]{0,80}(?:#|raise \w|assert |print\(|(?:logg\w+|warnings)\.\w+\()"
)
_NAME = re.compile(r"\w*")
_FRAME = re.compile(r'\s*(?:File ["“]|Detected at node|Node: |[~^]+\s*$)')
_REST_OF_FRAME = re.compile(r'^[^"]{0,400}", line \d{1,7}, in \S{0,120}')
_INTRODUCTION = re.compile(
    r"(?::|\bfound\.)\s*$|Exception encountered|could not be loaded|Error when computing"
)
_END_OF_MESSAGE = re.compile(
    r"Traceback \(most|Caused by op|\[\[ ?(?:\{\{node|[Nn]ode)|\[Op:|=== Source Location"
    r"|[Aa]rguments received|During handling of|The above exception|-{20}|Errors may have orig"
)


class Error:
    """An error's name in a log. What stands around it is worked out only when it is asked for."""

    def __init__(self, text: str, span: Span, reach: Span) -> None:
        start, end = span
        self._text, self._end = text, end
        self._earliest, self._following = max(reach[0], start - BEFORE), reach[1]
        lead = text[max(start - 60, 0) : start]
        self._start = start - _word_length(lead[::-1])
        self.name = text[self._start : start + _word_length(text[start:end])]
        if text.startswith(("cv2", "Invalid "), start):
            self.name = text[start : end - 1]

    @cached_property
    def rank(self) -> int | None:
        lead = self._text[max(self._start - 200, 0) : self._start]
        return cleaning.rank_of(lead.rpartition("\n")[2])

    @cached_property
    def message(self) -> str:
        """Its text, without the frames that TensorFlow puts first and the dumps that follow."""
        kept: list[str] = []
        in_frame, size = False, 0
        for line in self._lines():
            is_code = in_frame and line.startswith("    ")
            in_frame = bool(_FRAME.match(line)) or is_code
            if in_frame:
                continue
            if kept and not _goes_on(kept[-1], line):
                break
            line, *ending = _END_OF_MESSAGE.split(line, maxsplit=1)
            kept += filter(None, [line.strip()[:_LONGEST_MESSAGE]])
            size += len(line)
            if ending or size > _LONGEST_MESSAGE:
                break
        return "\n".join(kept)[:_LONGEST_MESSAGE]

    def _lines(self) -> Iterator[str]:
        text = self._text[self._end : min(self._following, self._end + AFTER)]
        first, *others = text.split("\n", _MOST_LINES)
        # Where line breaks were lost, frames stand on the same line.
        if "Detected at node" in first:
            first = _REST_OF_FRAME.sub("", first.rpartition('File "')[2])
        elif "in user code:" in first:
            first = "in user code:"
        yield first
        if others and self._following - self._end < AFTER and self._following < len(self._text):
            others.pop()  # the start of the next error's line
        for line in others[:_MOST_LINES]:
            if self.rank is None or cleaning.rank_of(line) in (self.rank, None):
                yield cleaning.bare(line)

    @cached_property
    def before(self) -> str:
        return cleaning.of_rank(self._text[self._earliest : self._start], self.rank)

    @cached_property
    def after(self) -> str:
        """All that follows, up to the next error."""
        end = min(self._following, self._end + AFTER)
        return cleaning.of_rank(self._text[self._end : end], self.rank)

    @property
    def lead(self) -> str:
        """The last of what stands before it, which is quick to get."""
        return self._text[max(self._earliest, self._start - 2_000) : self._start]


def _goes_on(last: str, line: str) -> bool:
    """Whether a line belongs to the message above it. Rich wraps long ones with no indent."""
    if is_introduction(last):
        return True
    return bool(line.strip()) and (line[0].isspace() or len(last) >= _SHORTEST_WRAPPED)


def is_introduction(line: str) -> bool:
    return bool(_INTRODUCTION.search(line))


def _word_length(text: str) -> int:
    word = _NAME.match(text)
    return word.end() if word else 0


def name_ends(text: str, start: int = 0) -> list[Span]:
    """The span of the last word of each error's name."""
    spans = (match.span() for ending in _ENDINGS for match in ending.finditer(text, start))
    return sorted(span for span in spans if not _is_in_source(text, span[0]))


def _is_in_source(text: str, position: int) -> bool:
    lead = text[max(position - _LONGEST_LEAD, 0) : position]
    _, line_break, line = lead.rpartition("\n")
    return bool(line and _IN_SOURCE.search(line if line_break else line.lstrip()))


def errors_in(blocks: Iterable[str]) -> Iterator[Error]:
    """Only a window of the text is held: a block, and what an error in it may need around it."""
    text, done = "", 0
    for block in blocks:
        dropped = max(done - BEFORE, 0)
        text, done = text[dropped:] + cleaning.without_codes(block), done - dropped
        limit = max(len(text) - AFTER, done)
        yield from _between(text, done, limit)
        done = limit
    yield from _between(text, done, len(text))


def _between(text: str, first: int, limit: int) -> Iterator[Error]:
    spans = name_ends(text, first)
    starts = [0] * _MOST_WRAPPERS + [start for start, _ in spans] + [len(text)]
    for number, span in enumerate(spans):
        if span[0] < limit:
            yield Error(text, span, (starts[number], starts[number + _MOST_WRAPPERS + 1]))
