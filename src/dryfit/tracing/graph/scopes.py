"""Keep the whole numbers that the running frames hold, so that a size can be traced to its setting.

Values are read from dictionaries alone, so none of the script's code runs.
"""

from __future__ import annotations

import dis
import functools
import inspect
import itertools
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from types import CodeType, FrameType, ModuleType
from typing import Any

from dryfit.errors import show_if_debugging
from dryfit.evidence.graph import Scope, Scopes, Stack
from dryfit.tracing import frames
from dryfit.tracing.side_table import SideTable

_MOST_SCOPES = 8
_MOST_PER_SITE = 48  # a line that builds a layer in every step must not slow the run
_SITE_FRAMES = 8  # a library builds all its layers under one line of the user's
_MOST_LIBRARY_FRAMES = 4
_LONGEST_LIST = 12
_LONGEST_KEY = 24
_DEEPEST = 3
_UNSHARED = 3  # references to a frame's locals: its own, ours, and that of `getrefcount`

_Values = dict[str, int | str]


class Constructions:
    """Where each layer was constructed, and with what."""

    def __init__(self) -> None:
        self._known: SideTable[tuple[Stack, Scopes]] = SideTable()
        self._counts: Counter[object] = Counter()

    def note(self, layer: Any) -> None:
        running = [(f, line, f.f_lasti) for f, line in frames.callers(sys._getframe(1))]
        stack = frames.locate((frame, line) for frame, line, _ in running)[0]
        site = (stack, *(instruction for _, _, instruction in running[:_SITE_FRAMES]))
        self._counts[site] += 1
        is_kept = stack and self._counts[site] <= _MOST_PER_SITE
        self._known.set(layer, (stack, scopes_of(running) if is_kept else ()))

    def inherit(self, layer: Any, owner: Any) -> None:
        if self._known.get(layer) is None:
            self._known.set(layer, self.of(owner))

    def of(self, layer: Any) -> tuple[Stack, Scopes]:
        return self._known.get(layer) or ((), ())


def scopes_of(running: Iterable[tuple[FrameType, int, int]]) -> Scopes:
    """From frames with their lines and instructions, innermost first."""
    try:
        return _scopes(running)
    except Exception:  # the source alone still leads to most settings
        show_if_debugging()
        return ()


def _scopes(running: Iterable[tuple[FrameType, int, int]]) -> Scopes:
    found: list[Scope] = []
    called: list[tuple[FrameType, int]] = []
    calls_library = False
    for frame, line, instruction in running:
        code = frame.f_code
        owner, (stack, _) = frames.owner_of(code.co_filename), frames.locate([(frame, line)])
        if not stack:
            calls_library |= owner == "library"
            builds = owner == "engine" and code.co_name == "__init__"
            called += [(frame, instruction)] * (not found and (owner == "library" or builds))
            continue
        values = _values(frame, _names(code))
        if found and found[-1].at == stack[0]:  # a comprehension, and the function around it
            inner = found.pop()
            values |= inner.values
            found.append(Scope(inner.at, inner.call_end, values, inner.inside, inner.calls_library))
        else:
            end = _call_end(code, instruction) if owner == "user" else None
            end = end and (end[0] + stack[0].line - line, end[1])
            found.append(Scope(stack[0], end, values, _inside(called), calls_library))
        called, calls_library = [], False
        if len(found) == _MOST_SCOPES:
            break
    return tuple(found)


def _inside(called: Sequence[tuple[FrameType, int]]) -> _Values:
    found: _Values = {}
    for frame, instruction in called[:_MOST_LIBRARY_FRAMES]:
        order = _latest_names(frame.f_code, instruction)
        values = _values(frame, order)
        paths = (path for path, value in values.items() if type(value) is int)
        for path in sorted(paths, key=lambda path: order.get(_last_name(path), 0)):
            found.setdefault(path, values[path])
    return found


def _last_name(path: str) -> str:
    return next(part for part in reversed(path.split(".")) if not part.isdigit())


@functools.lru_cache(maxsize=2_000)
def _names(code: CodeType) -> Mapping[str, int]:
    texts = (constant for constant in code.co_consts if type(constant) is str)
    names = (*code.co_varnames, *code.co_cellvars, *code.co_freevars, *code.co_names, *texts)
    return dict.fromkeys(names, 0)


@functools.lru_cache(maxsize=2_000)
def _latest_names(code: CodeType, instruction: int) -> Mapping[str, int]:
    """The code's names, numbered from the last that was used before an instruction."""
    steps = [step.argval for step in dis.get_instructions(code) if step.offset <= instruction]
    used = (name for step in steps[::-1] for name in (step if type(step) is tuple else [step]))
    names = [*(name for name in used if type(name) is str), *_names(code)]
    return {name: n for n, name in enumerate(dict.fromkeys(names))}


def _call_end(code: CodeType, instruction: int) -> tuple[int, int] | None:
    if not hasattr(code, "co_positions"):  # Python 3.10
        return None
    _, line, _, column = next(itertools.islice(code.co_positions(), instruction // 2, None))
    return None if line is None or column is None else (line, column)


def _values(frame: FrameType, names: Mapping[str, int]) -> _Values:
    # Before Python 3.13, `f_locals` refills the very dictionary that `locals()` gave the script.
    is_function = frame.f_code.co_flags & inspect.CO_OPTIMIZED
    if is_function and "locals" in frame.f_code.co_names:
        return {}
    own, found = frame.f_locals, _Values()
    for name in names:
        found.update(_numbers(name, own[name] if name in own else frame.f_globals.get(name), names))
    if (
        is_function
        and type(own) is dict
        and frame.f_trace is None
        and sys.getrefcount(own) <= _UNSHARED
    ):
        own.clear()  # this copy would keep alive what the function deletes later
    return found


def _numbers(
    path: str, value: Any, names: Mapping[str, int], depth: int = 0
) -> Iterator[tuple[str, int | str]]:
    kind = type(value)
    if kind is int or (kind.__name__ in ("int64", "int32") and kind.__module__ == "numpy"):
        if abs(value) < 1 << 40:
            yield path, int(value)
    elif kind is str:
        if depth == 0 and len(value) <= _LONGEST_KEY and value.isidentifier():
            yield path, value
    elif kind in (list, tuple):
        if len(value) <= _LONGEST_LIST:
            yield from ((f"{path}.{n}", item) for n, item in enumerate(value) if type(item) is int)
    elif value is not None and depth < _DEEPEST and not issubclass(kind, (type, ModuleType)):
        held = _entries(value)
        # Hugging Face's configurations answer to other names than those that they store.
        aliases = kind.__dict__.get("attribute_map")
        for name in names if held else ():
            key = aliases.get(name, name) if type(aliases) is dict else name
            if (item := dict.get(held, key)) is not None:
                yield from _numbers(f"{path}.{key}", item, names, depth + 1)


def _entries(value: Any) -> dict[str, Any]:
    if issubclass(type(value), dict):
        return value  # type: ignore[no-any-return]
    slot = next(
        (c.__dict__["__dict__"] for c in type(value).__mro__ if "__dict__" in c.__dict__), 0
    )
    held = slot.__get__(value) if inspect.isgetsetdescriptor(slot) else None
    return held if type(held) is dict else {}
