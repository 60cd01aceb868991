"""Find the user's functions that never ran, at no cost to those that do."""

from __future__ import annotations

import functools
import inspect
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from types import CodeType
from typing import Any

from dryfit.evidence.run import Gap
from dryfit.patching import auditing
from dryfit.patching.patches import Function, Patches
from dryfit.system import files
from dryfit.system.paths import shown
from dryfit.tracing import frames

_MOST_NAMED, _MOST_FOLLOWED = 3, 1000
_OBJECT_HEADER = 24  # bytes, which hold the reference count


class FunctionCalls:
    """The processes of a run tell each other what has run through one file, a fact to a line."""

    def __init__(self, folder: str) -> None:
        self._path = os.path.join(folder, "calls.txt")
        self._waiting: dict[int, tuple[str, CodeType]] = {}  # by id: code compares by value
        self._calls = _Monitored() if sys.version_info >= (3, 12) else _Counted()
        self._has_shared = False

    def watch(self, patches: Patches) -> None:
        patches.on_undo(auditing.listen(("exec", "code.__new__"), self._audit))
        patches.wrap(inspect, "findsource", self._read_as_source)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._join)

    def share(self) -> None:
        """Call it wherever this process may be ended without warning."""
        ran = [code for _, code in list(self._waiting.values()) if self._calls.has_run(code)]
        for code in ran:
            self._waiting.pop(id(code), None)
        if ran or (self._waiting and not self._has_shared):
            self._has_shared = True
            self._post(f"shared {os.getpid()}", *map(_key, ran))

    def gap(self) -> Gap | None:
        """None also where a function may have run unseen: compiled, or in a silent process."""
        self.share()
        if not self._waiting or "numba" in sys.modules:
            return None
        with open(self._path, encoding="utf-8", errors="replace") as file:
            facts = set(file.read().splitlines())
        joined = (fact.removeprefix("joined ") for fact in facts if fact.startswith("joined "))
        if any(f"shared {process}" not in facts for process in joined):
            return None
        names = {
            f"`{name}` ({shown(code.co_filename, os.getcwd())}:{code.co_firstlineno})": None
            for name, code in self._waiting.values()
            if not facts & {_key(code), f"copied {code.co_filename} {code.co_name}"}
        }
        more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
        listed = ", ".join(list(names)[:_MOST_NAMED])
        return Gap(f"functions that never ran: {listed}{more}") if names else None

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "code.__new__":  # as when a function is pickled by value
            if frames.owner_of(arguments[1]) == "user":
                self._post(f"copied {arguments[1]} {arguments[2]}")
        elif isinstance(module := arguments[0], CodeType) and _is_users_module(module):
            if not self._waiting:
                self._post(f"joined {os.getpid()}")
            for name, code in _functions(module):
                if len(self._waiting) < _MOST_FOLLOWED and self._calls.follow(code):
                    self._waiting[id(code)] = (name, code)

    def _read_as_source(self, original: Function, value: Any) -> Any:
        """TorchScript and AutoGraph run a translation of a function, and never the function."""
        if inspect.isfunction(value) or inspect.ismethod(value):
            if found := self._waiting.pop(id(getattr(value, "__code__", None)), None):
                self._post(_key(found[1]))
        return original(value)

    def _join(self) -> None:
        self._has_shared = False
        if self._waiting:
            self._post(f"joined {os.getpid()}")

    def _post(self, *facts: str) -> None:
        with suppress(OSError), open(files.open_to_append(self._path), "wb", buffering=0) as file:
            file.write("".join(f"{fact}\n" for fact in facts).encode(errors="replace"))


class _Monitored:
    """Python 3.12 reports each function's first call, and is then told to be quiet."""

    def __init__(self) -> None:
        self._api: Any = vars(sys)["monitoring"]
        self._started: set[int] = set()
        self._tool = next((n for n in (4, 3) if self._api.get_tool(n) is None), None)
        if self._tool is not None:
            self._api.use_tool_id(self._tool, "dryfit")
            self._api.register_callback(self._tool, self._api.events.PY_START, self._start)

    def _start(self, code: CodeType, _: int) -> Any:
        self._started.add(id(code))
        return self._api.DISABLE

    def follow(self, code: CodeType) -> bool:
        self._started.discard(id(code))
        if self._tool is not None:
            self._api.set_local_events(self._tool, code, self._api.events.PY_START)
        return self._tool is not None

    def has_run(self, code: CodeType) -> bool:
        return id(code) in self._started


class _Counted:
    """Older Pythons count a function's calls in its code object, to know when to optimise it."""

    def follow(self, code: CodeType) -> bool:
        return True

    def has_run(self, code: CodeType) -> bool:
        unused, memory = _counter_bytes(), _memory_of(code)
        return not unused or any(memory[at] != byte for at, byte in unused)


@functools.cache
def _counter_bytes() -> list[tuple[int, int]]:
    """The bytes that a first call changes, found by trying, with their values before it."""
    function = eval("lambda: None")  # one that is sure not to have run
    before = _memory_of(function.__code__)
    function()
    after = _memory_of(function.__code__)
    return [
        (at, before[at]) for at in range(_OBJECT_HEADER, len(before)) if before[at] != after[at]
    ]


def _memory_of(code: CodeType) -> bytes:
    import ctypes

    return ctypes.string_at(id(code), CodeType.__basicsize__)


def _is_users_module(code: CodeType) -> bool:
    file = code.co_filename
    return code.co_name == "<module>" and file.endswith(".py") and frames.owner_of(file) == "user"


def _functions(scope: CodeType, prefix: str = "") -> Iterator[tuple[str, CodeType]]:
    """Functions and methods, but not the special ones, nor those inside others."""
    for code in scope.co_consts:
        if isinstance(code, CodeType) and not code.co_name.startswith(("<", "__")):
            if code.co_flags & inspect.CO_OPTIMIZED:
                yield prefix + code.co_name, code
            else:
                yield from _functions(code, f"{prefix}{code.co_name}.")


def _key(code: CodeType) -> str:
    return f"ran {os.path.normpath(code.co_filename)} {code.co_firstlineno}"
