"""Decide what becomes of a notebook's shell commands."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import sys

NO_OP = "echo skipped" if os.name == "nt" else "true"  # cmd.exe has no `true`
_PYTHON = r"(?:[^\s;&|]*/)?python[\d.]*"
_START = r"(?m)((?:^|[;&|(]|\b(?:then|do|else)\s)[ \t]*)"
_INSTALLER = re.compile(
    rf"{_START}(?:(?:sudo|env|time|\w+=\S*|-\S+)[ \t]+)*"
    rf"""(?:["']?{_PYTHON}["']?[ \t]+(?:-\w[ \t]+)*?-m[ \t]*|[^\s;&|]*/)?"""
    r"(?:pip[\d.x]*|uv(?:[ \t]+pip)?|conda(?:[ \t]+env)?|(?:micro)?mamba|poetry|apt(?:-get)?|brew)"
    r"(?:[ \t]+-\S+)*[ \t]+(?:install|uninstall|remove|update|upgrade|add|sync|create)\b"
)
_STARTS_PYTHON = re.compile(
    rf"""{_START}(?:\w+=\S*[ \t]+)*["']?(?:{_PYTHON}|torchrun|accelerate)["']?(?:\s|$)"""
)
_READERS = frozenset(
    "basename cat cd cut df dirname du echo free grep head ls lscpu nproc nvidia-smi "
    "printenv pwd stat tail tr true uname wc which whoami".split()
)


def without_installers(command: str) -> str:
    """Each installer becomes `NO_OP`, so that the rest of a compound command still runs."""
    return _INSTALLER.sub(rf"\1{NO_OP}", command)


def starts_python(command: str) -> bool:
    return bool(_STARTS_PYTHON.search(command))


def is_guarded_in_python(command: str) -> bool:
    """Whether a command only reads, or is Python, which carries the portable guard with it."""
    plain = re.sub(r"[\d&]?>[ \t]*(?:/dev/null|&\d)(?![^\s;&|])", " ", command)
    if re.search(r"[<>`(]", plain):
        return False
    try:
        parts = [shlex.split(part) for part in re.split(r"[;&|\n]+", plain)]
    except ValueError:
        return False
    return all(_is_harmless(words) for words in parts if words and words[0][:1] != "#")


def _is_harmless(words: list[str]) -> bool:
    if words[0] == "nvidia-smi":  # with options, it changes the device's settings or writes a log
        return words[1:] in ([], ["-L"])
    if re.fullmatch(_PYTHON, os.path.basename(words[0])):
        # Another environment's Python, or one that skips `site`, would not take the guard along.
        return _is_this_python(words[0]) and not re.fullmatch(r"-\w*[IES]\w*", "".join(words[1:2]))
    return words[0] in _READERS


def _is_this_python(name: str) -> bool:
    return os.path.dirname(shutil.which(name) or "") == os.path.dirname(sys.executable)
