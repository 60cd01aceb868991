"""Tell the user's frames from those of frameworks and other libraries."""

from __future__ import annotations

import functools
import glob
import itertools
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from types import FrameType, TracebackType
from typing import Any, Literal

from dryfit.evidence import cells
from dryfit.evidence.graph import Library, Place, Stack
from dryfit.system.paths import shown, slashed

Owner = Literal["user", "library", "engine", "runtime"]

_DEEPEST_STACK = 8
_OWN_FOLDER = os.path.dirname(os.path.dirname(os.path.abspath(__file__))) + os.sep
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
# Code that a hub has downloaded is no more the user's than an installed package is.
_INSTALLED = re.compile(r".*/(?:(?:site|dist)-packages|transformers_modules|torch/hub)/(.*)")
# Code that carries operations out, as opposed to choosing them.
_ENGINE = re.compile(
    r"(torch|tensorflow|jax|jaxlib|numpy|wrapt|einops|optree|opt_einsum)/"
    r"|(tf_)?keras/src/(ops|backend|utils|tree|random|models|engine|trainers)(/|\.py)"
    r"|keras/src/layers/layer\.py|flax/(core|linen/module|nnx/transforms)"
)

# Lines of generated code, such as AutoGraph's, and the lines that they were made from.
generated_lines: dict[tuple[str, int], tuple[str, int]] = {}
# The files under which a live kernel compiles its cells, and their headings in the whole text.
_cell_places: dict[str, Place] = {}


@functools.cache
def owner_of(file: str) -> Owner:
    if file in _cell_places:
        return "user"
    if file.startswith(("<", _OWN_FOLDER)) or "__autograph_generated_" in file:
        return "runtime"
    installed = _INSTALLED.match(slashed(file))
    if installed:
        return "engine" if _ENGINE.match(installed[1]) else "library"
    if file.endswith(cells.SUFFIX):
        return "user"
    if file.startswith(_STANDARD_LIBRARY) or not file.endswith(".py"):
        return "user" if file == _script() and not _is_console_command(file) else "runtime"
    return "library" if _installed_beside(file) else "user"


def alias_cell(file: str, heading: Place) -> None:
    """A cell that is run again keeps its file's name, and gets a new place."""
    _cell_places[file] = heading
    owner_of.cache_clear()
    _place.cache_clear()


def callers(frame: FrameType | None = None) -> Iterator[tuple[FrameType, int]]:
    """The running frames with their lines, innermost first."""
    frame = frame or sys._getframe(1)
    while frame is not None:
        yield frame, frame.f_lineno
        frame = frame.f_back


def frames_of(error: BaseException) -> list[tuple[FrameType, int, int]]:
    """The frames of a traceback with their lines and instructions, innermost first."""
    found = []
    entry = error.__traceback__
    while entry is not None:
        found.append((entry.tb_frame, entry.tb_lineno, entry.tb_lasti))
        entry = entry.tb_next
    return found[::-1]


def locate(frames: Iterable[tuple[FrameType, int]]) -> tuple[Stack, Library | None]:
    """The user's frames, and the library function that stands below the first of them."""
    places: list[Place] = []
    library = None
    for frame, running in frames:
        file, line = frame.f_code.co_filename, running or 0
        owner = owner_of(file)
        if owner == "runtime" and (file, line) in generated_lines:
            file, line = generated_lines[file, line]
            owner = owner_of(file)
        if owner == "user":
            place = _place(file, line)
            if place not in places[-1:]:
                places.append(place)
            if len(places) == _DEEPEST_STACK:
                break
        elif owner == "library" and library is None and not places:
            library = _library(file, line, frame.f_code.co_name.removeprefix("tf__"))
    return tuple(places), library


def origin_of(error: BaseException) -> object:
    """Equal for two errors of one type that were raised at the same place."""
    return type(error), locate((frame, line) for frame, line, _ in frames_of(error))


def user_stack(frame: FrameType | None = None) -> Stack:
    return locate(callers(frame or sys._getframe(1)))[0]


def users_places(lines: Iterable[tuple[str, int]]) -> Stack:
    """The user's among some files and lines."""
    return tuple(_place(file, line) for file, line in lines if owner_of(file) == "user")


@functools.cache
def _place(file: str, line: int) -> Place:
    if (start := _cell_places.get(file)) is not None:
        return Place(start.file, start.line + line)
    return Place(os.path.abspath(file), line)


@functools.cache
def _library(file: str, line: int, function: str) -> Library:
    installed = _INSTALLED.match(slashed(file))
    inside = installed[1] if installed else shown(file, _installed_beside(file) or "")
    package = inside.split("/")[0].removesuffix(".py")
    root = file[: -len(inside)]
    version = getattr(sys.modules.get(package), "__version__", "") or _version_in(root, package)
    return Library(package, str(version), function, Place(inside, line))


def _version_in(root: str, package: str) -> str:
    found = glob.glob(os.path.join(glob.escape(root), f"{glob.escape(package)}-*.dist-info"))
    return found[0].removesuffix(".dist-info").rpartition("-")[2] if found else ""


def _installed_beside(file: str) -> str | None:
    """The import folder into which pip put this file's package, as `--target` does."""
    for root in sys.path:
        if root and file.startswith(root + os.sep):
            package = file[len(root) + 1 :].split(os.sep)[0].removesuffix(".py")
            if _version_in(root, package):
                return root
    return None


def _script() -> str | None:
    return getattr(sys.modules.get("__main__"), "__file__", None)


def _is_console_command(file: str) -> bool:
    return os.path.dirname(file) == os.path.dirname(sys.executable)


def is_users(function: Any) -> bool:
    """Whether the user wrote a function, however it has been wrapped since."""
    for _ in range(_DEEPEST_STACK):
        code = getattr(function, "__code__", None)
        if code is not None and owner_of(code.co_filename) == "user":
            return True
        function = getattr(function, "__wrapped__", None) or getattr(function, "func", None)
    return False


def is_of_users_class(value: object) -> bool:
    """Whether even a look at the value could run the user's code."""
    module = type(value).__module__
    file = getattr(sys.modules.get(module), "__dict__", {}).get("__file__")
    return module == "__main__" or (isinstance(file, str) and owner_of(file) == "user")


def is_called_from(package: str, depth: int = 8) -> bool:
    """Whether that package, and not the user, made the running call."""
    for frame, _ in itertools.islice(callers(), depth):
        file = frame.f_code.co_filename
        if f"{package}/src/" in slashed(file) or owner_of(file) == "user":
            return owner_of(file) != "user"
    return False


def is_in_a_collective(frame: FrameType) -> bool:
    files = (running.f_code.co_filename for running, _ in itertools.islice(callers(frame), 4))
    return any(slashed(file).endswith("distributed/distributed_c10d.py") for file in files)


def is_own(file: str) -> bool:
    return file.startswith(_OWN_FOLDER)


def without(entry: TracebackType | None, is_hidden: Callable[[str], bool]) -> TracebackType | None:
    """A traceback less the frames of some files."""
    kept = []
    while entry is not None:
        if not is_hidden(entry.tb_frame.f_code.co_filename):
            kept.append(entry)
        entry = entry.tb_next
    for outer in reversed(kept):
        entry = TracebackType(entry, outer.tb_frame, outer.tb_lasti, outer.tb_lineno)
    return entry


def hide_own(error: BaseException) -> None:
    """The script's traceback is to look as it would under plain Python."""
    seen, pending = set(), [error]
    while pending:
        link = pending.pop()
        if id(link) not in seen:
            seen.add(id(link))
            link.__traceback__ = without(link.__traceback__, is_own)
            pending += filter(None, (link.__cause__, link.__context__))
