"""Defaults for the options, from `[tool.dryfit]` in the nearest pyproject.toml."""

from __future__ import annotations

import functools
import inspect
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from dryfit.diagnosis.names import require_known
from dryfit.errors import UsageError


class _Kind(NamedTuple):
    wanted: str
    accepts: Callable[[Any], bool]


def _is_text(value: object) -> bool:
    return isinstance(value, str) and value != "" and "\0" not in value


_SWITCH = _Kind("true or false", lambda value: isinstance(value, bool))
_TEXTS = _Kind("a list of strings", lambda v: isinstance(v, list) and all(map(_is_text, v)))
_KEYS = {
    "report": _TEXTS,
    "strict": _SWITCH,
    "json": _SWITCH,
    "quiet": _SWITCH,
    "ignore": _TEXTS,
    "time-limit": _Kind(
        "a positive number of seconds", lambda v: type(v) in (int, float) and v > 0
    ),
    "full": _SWITCH,
    "seed": _Kind("a whole number, 0 or more", lambda value: type(value) is int and value >= 0),
    "device-memory": _Kind('a size such as "24GB"', _is_text),
    "allow-write": _TEXTS,
    "guard": _Kind(
        '"auto", "overlay" or "portable"', lambda v: v in ("auto", "overlay", "portable")
    ),
    "classes": _Kind("a positive whole number", lambda value: type(value) is int and value > 0),
    "decode": _SWITCH,
    "list": _SWITCH,
    "cluster": _Kind("an address, as a string", _is_text),
}
_PATHS = ("report", "allow-write")


def defaults() -> dict[str, Any]:
    """Each option that is set, by the name of its flag without the leading dashes."""
    folder = Path.cwd()
    candidates = (parent / "pyproject.toml" for parent in (folder, *folder.parents))
    path = next(filter(os.path.isfile, candidates), None)
    if path is None:
        return {}
    try:
        return _checked(_table(path), path.parent)
    except UsageError as error:
        raise UsageError(f"{os.path.relpath(path)}: {error}") from None


def with_defaults(function: Callable[..., Any]) -> Callable[..., Any]:
    """Fill in the options that a call leaves out."""

    @functools.wraps(function)
    def configured(*args: Any, **given: Any) -> Any:
        keywords = inspect.signature(function).parameters
        chosen = {key.replace("-", "_"): value for key, value in defaults().items()}
        return function(*args, **{k: v for k, v in chosen.items() if k in keywords} | given)

    configured.__module__ = "dryfit"  # where pickle finds this, and not the bare function
    return configured


def _table(path: Path) -> object:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise UsageError(f"cannot be read: {error.strerror}") from None
    if b"dryfit" not in content:  # spares the parser's import, and other tools' mistakes
        return {}
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib
    try:
        tools = tomllib.loads(content.decode("utf-8-sig")).get("tool", {})
    except ValueError as error:
        raise UsageError(f"not valid TOML: {error}") from None
    return tools.get("dryfit", {}) if isinstance(tools, dict) else {}


def _checked(table: object, folder: Path) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise UsageError("[tool.dryfit] must be a table")
    chosen = {}
    for written, value in table.items():
        key = written.replace("_", "-")
        if key not in _KEYS:
            raise UsageError(f"unknown key {written!r} in [tool.dryfit]; {_suggestion(key)}")
        if key in chosen:
            raise UsageError(f"`{key}` is set twice in [tool.dryfit]")
        if _KEYS[key] is _TEXTS and _is_text(value):
            value = [value]
        if not _KEYS[key].accepts(value):
            wanted = _KEYS[key].wanted
            raise UsageError(f"`{written}` in [tool.dryfit] must be {wanted}, not {value!r}")
        chosen[key] = [_anchored(name, folder) for name in value] if key in _PATHS else value
    require_known(chosen.get("ignore", ()))
    return chosen


def _suggestion(key: str) -> str:
    import difflib

    close = difflib.get_close_matches(key, _KEYS, n=1)
    return f"did you mean `{close[0]}`?" if close else f"the keys are {', '.join(_KEYS)}"


def _anchored(name: str, folder: Path) -> str:
    """A path means the same from whichever subfolder the command is run."""
    return name if "://" in name else os.path.join(folder, os.path.expanduser(name))
