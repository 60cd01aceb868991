"""Find what a key was set to: on the command line, in a settings file, or in the code."""

from __future__ import annotations

import ast
import functools
import re
from collections.abc import Iterator, Sequence
from pathlib import PurePath

from dryfit.source.config_files import Entry, KeyPath, key_path
from dryfit.source.project import Project, option_key, text_of
from dryfit.source.sizes import Setting, Size

EACH = "*"  # in a path, any item or key

_OVERRIDE = re.compile(r"(?P<flag>[-+]{0,2}[A-Za-z][\w.-]*)(?:=(?P<value>.*))?")
_NUMBERS = re.compile(r"[\[(]?\d{1,18}(?:, ?\d{1,18})*[\])]?")
_MOST_REFERENCES = 5


@functools.lru_cache(maxsize=1_000)
def from_outside(project: Project, path: KeyPath) -> Sequence[Size]:
    """The numbers that the command line and the settings files give a key, likeliest first."""
    return [*_from_flags(project, path), *_from_files(project, path, _MOST_REFERENCES)]


def _from_flags(project: Project, path: KeyPath) -> Iterator[Size]:
    for flag, own, numbers in _given_flags(project):
        is_list = len(numbers) > 1
        for n, number in enumerate(numbers):
            paths = [(*own, n)] if is_list else [own, (*own, n)]
            if any(_likeness(project, path, given) for given in paths):
                yield Size(number, (Setting(None, flag, number, flag, is_list),))


@functools.lru_cache(maxsize=1)
def _given_flags(project: Project) -> Sequence[tuple[str, KeyPath, list[int]]]:
    """The last comes first, since that one counts."""
    given = reversed(list(_flags(project.arguments)))
    return [(flag, _destination(project, flag), numbers) for flag, numbers in given if numbers]


def _flags(arguments: Sequence[str]) -> Iterator[tuple[str, list[int]]]:
    """As in `--width 8`, `--width=8`, `model.width=8`, `MODEL.WIDTH 8` and `--widths 8 4`."""
    for at, word in enumerate(arguments):
        if match := _OVERRIDE.fullmatch(word):
            numbers: list[int] = []
            for value in arguments[at + 1 :] if match["value"] is None else [match["value"]]:
                if not _NUMBERS.fullmatch(value):
                    break
                numbers += map(int, re.findall(r"\d+", value))
            yield match["flag"], numbers


def _destination(project: Project, flag: str) -> KeyPath:
    declared = (*project.calls.get("add_argument", ()), *project.calls.get("option", ()))
    own = (option_key(call) for call in declared if flag in map(text_of, call.args))
    return key_path(next(own, None) or flag.lstrip("-+"))


def _from_files(project: Project, path: KeyPath, references: int) -> Iterator[Size]:
    names = {str(key).lower().replace("-", "_") for key in path[-2:]}
    near = (e for e in project.entries if any(str(key).lower() in names for key in e.path[-2:]))
    scored = [(_likeness(project, path, entry.path, _groups(entry)), entry) for entry in near]
    # Of two files that fit equally well, the one that was read later overrides the other.
    order = {file: n for n, file in enumerate(project.files)}
    scored.sort(key=lambda item: (-item[0], -order[item[1].span.file]))
    for entry in (entry for likeness, entry in scored if likeness):
        if isinstance(entry.value, int):
            name = ".".join(str(key) for key in entry.path if isinstance(key, str))
            in_list = isinstance(entry.path[-1], int)
            yield Size(entry.value, (Setting(entry.span, "", entry.value, name, in_list),))
        elif references:
            yield from _from_flags(project, entry.value)
            yield from _from_files(project, entry.value, references - 1)


def _groups(entry: Entry) -> tuple[str, ...]:
    """A file's keys may be mounted under its name or its folder's, as Hydra's groups are."""
    file = PurePath(entry.span.file)
    return file.stem, file.parent.name


def from_code(project: Project, path: KeyPath) -> Iterator[tuple[ast.expr, KeyPath]]:
    """The expressions that are stored under a path's last name, with the rest of that path."""
    names = [n for n, key in enumerate(path) if isinstance(key, str) and key != EACH]
    for last in names[-1:]:
        for value in project.keyed.get(str(path[last]), ()):
            own = (*_sections(project, value), path[last])
            if _likeness(project, path[: last + 1], own):
                yield value, path[last + 1 :]


def _sections(project: Project, value: ast.AST) -> KeyPath:
    """The keys of the dictionaries that lie around the one which holds a value."""
    keys = []
    while isinstance(table := project.parent(value), ast.Dict) and value in table.values:
        keys.append(text_of(table.keys[table.values.index(value)]) or EACH)
        value = table
    return tuple(keys[:0:-1])


def _likeness(project: Project, asked: KeyPath, own: KeyPath, groups: Sequence[str] = ()) -> int:
    """How many of their last keys two paths share; 0 if they lead to different things."""
    shared = named = 0
    for mine, theirs in zip(reversed(asked), reversed(own), strict=False):
        if not same_key(mine, theirs):
            # The code may keep all its settings under a name of its own, such as `self.config`.
            if mine in project.sections or isinstance(mine, int) or isinstance(theirs, int):
                return 0
            return named and shared
        shared, named = shared + 1, named + (isinstance(mine, str) and mine != EACH)
    above = asked[: len(asked) - shared]
    return named and shared + (len(asked) == len(own) or (bool(above) and above[-1] in groups))


def same_key(asked: str | int, own: str | int) -> bool:
    if isinstance(asked, int) and isinstance(own, int):
        return asked == own or asked < 0  # the length of a list is not known here
    return EACH in (asked, own) or str(asked).lower().replace("-", "_") == str(own).lower()
