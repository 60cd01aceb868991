"""Work out what the user asked to run, without running any of it."""

from __future__ import annotations

import importlib.util
import os
import re
import shutil
import sys
import sysconfig
import warnings
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.machinery import ModuleSpec, PathFinder
from typing import Literal

from dryfit.errors import ScriptSyntaxError, UsageError
from dryfit.evidence import cells
from dryfit.launch.notebook.reading import code_cells
from dryfit.system import paths

# The second form is what installers write when the interpreter's path is long or has spaces.
_SHEBANG = re.compile(rb"""#!(?:/bin/sh\n'''exec' |\s*\S*/env\s+(?:-\S+\s+)*|\s*)["']?([^\n]*)""")
_INTERPRETER = re.compile(r"(.*?(?:python|pypy)[\d.]*t?)(?:[\"'\s]|$)")
_SHELL = re.compile(r"(?:^|[/\\.])(?:(?:ba|da|z)?sh|bat|cmd|ps1)$")


@dataclass(frozen=True)
class Command:
    """What to run, and its arguments.

    An archive is a folder or zip with a `__main__.py`. A program is any other command, which is
    expected to start Python.
    """

    kind: Literal["script", "archive", "module", "notebook", "program"]
    target: str  # as Python's own command line would have it
    args: tuple[str, ...]
    file: str | None  # the absolute path of the code that runs as `__main__`, where it has one

    @property
    def may_run_a_shell(self) -> bool:
        """Whether it may do more than prepare an environment and start Python in it."""
        starts_python = _runs_in_an_environment(self.args) or _is_python(self.target)
        words = (self.target, *self.args)
        return self.kind == "program" and (not starts_python or any(map(_SHELL.search, words)))


def resolve(target: str, args: Sequence[str], *, module: bool = False) -> Command:
    """Find `target` as Python would, or else look for a command of that name on PATH."""
    if module:
        return Command("module", target, tuple(args), _module_file(target))
    if target.endswith(cells.SUFFIX):
        _check_notebook(target)
        return Command("notebook", target, tuple(args), os.path.abspath(target))
    if not os.path.exists(target):
        on_path = None if os.sep in target else shutil.which(target)
        if on_path is None:
            raise UsageError(f"no such script or command: {target}")
        ours = None if _runs_in_an_environment(args) else _console_command(target, on_path)
        if ours is None:
            return Command("program", on_path, tuple(args), None)
        target = ours
    if os.path.isdir(target) or zipfile.is_zipfile(target):
        return Command("archive", target, tuple(args), _archive_file(target))
    if _is_a_program(target):
        if not os.access(target, os.X_OK):
            how = f"; to run it with a shell, say `bash {target}`" * bool(_SHELL.search(target))
            raise UsageError(f"{target} is not a Python script, and is not executable{how}")
        return Command("program", os.path.abspath(target), tuple(args), None)
    _check_syntax(target)
    return Command("script", target, tuple(args), os.path.abspath(target))


def _read(path: str, size: int = -1) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read(size)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None


def _check_notebook(path: str) -> None:
    code_cells(path)
    if importlib.util.find_spec("IPython") is None:
        raise UsageError(f"{path} needs IPython to run its cells: pip install ipython")


def _is_a_program(path: str) -> bool:
    start = _read(path, 4096)
    if path.endswith(".py") or _interpreter_of(start):
        return False
    return b"\0" in start or start.startswith(b"#!") or bool(_SHELL.search(path))


def _runs_in_an_environment(args: Sequence[str]) -> bool:
    """As `uv run`, `poetry run` and `conda run` do. The environment may not be dryfit's."""
    return "run" in args[:1]


def _is_python(path: str) -> bool:
    return bool(_INTERPRETER.fullmatch(os.path.basename(path).lower().removesuffix(".exe")))


def _check_syntax(path: str) -> None:
    source = _read(path)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the script's own interpreter will give them
            compile(source, path, "exec", dont_inherit=True)
    except SyntaxError as error:
        raise ScriptSyntaxError(path, error.lineno or 1, error.msg) from None
    except ValueError as error:
        raise ScriptSyntaxError(path, 1, str(error)) from None


def _interpreter_of(source: bytes) -> str | None:
    shebang = _SHEBANG.match(source)
    found = shebang and _INTERPRETER.match(os.fsdecode(shebang[1]))
    return found[1] if found else None


def _console_command(name: str, on_path: str) -> str | None:
    """The command's Python script, if it belongs to this environment."""
    installed = shutil.which(name, path=sysconfig.get_path("scripts"))
    if installed and zipfile.is_zipfile(installed):
        return installed  # on Windows, pip makes each command an .exe that is also a Python zip
    # A version manager puts a shell shim on PATH in front of the real command.
    for path in (on_path, installed):
        interpreter = path and _interpreter_of(_read(path, 4096))
        if path and interpreter:
            return path if _is_this_environment(interpreter) else None
    return None


def _is_this_environment(interpreter: str) -> bool:
    folder = os.path.dirname(interpreter)
    ours = os.path.dirname(sys.executable)
    return not folder or os.path.realpath(folder) == os.path.realpath(ours)


def _archive_file(path: str) -> str | None:
    spec = PathFinder.find_spec("__main__", [os.path.abspath(path)])
    if spec is None:
        raise UsageError(f"{path} has no __main__.py to run")
    return _checked_origin(spec)


def _module_file(name: str) -> str | None:
    spec = _find_module(name)
    if spec is None:
        raise UsageError(f"no module named {name}")
    if spec.submodule_search_locations is not None:
        spec = _find_module(f"{name}.__main__")
        if spec is None:
            raise UsageError(f"{name} is a package with no __main__.py to run")
    return _checked_origin(spec)


def _find_module(name: str) -> ModuleSpec | None:
    """Unlike `importlib.util.find_spec`, this imports no parent package."""
    first, *rest = name.split(".")
    if not all((first, *rest)):
        return None
    spec = PathFinder.find_spec(first, [os.getcwd(), *sys.path])
    for finder in sys.meta_path:  # frozen modules and editable installs
        spec = spec or finder.find_spec(first, None)
    for part in rest:
        if spec is None or spec.submodule_search_locations is None:
            return None
        spec = PathFinder.find_spec(part, list(spec.submodule_search_locations))
    return spec


def _checked_origin(spec: ModuleSpec) -> str | None:
    if not spec.origin or not os.path.isfile(spec.origin):
        return None
    if spec.origin.endswith(".py"):
        _check_syntax(paths.shown(spec.origin, os.getcwd()))
    return spec.origin
