"""Find the whole numbers in YAML, JSON, TOML and INI files, with their key paths and spans."""

from __future__ import annotations

import configparser
import json
import re
import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from dryfit.evidence.spans import Span

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

KeyPath = tuple[str | int, ...]

_YAML = (".yaml", ".yml")
_MOST_NODES = 20_000  # aliases can multiply them without end
_DEEPEST = 12
_WHOLE = re.compile(r"\d[\d_]{0,17}")
_VALUE = re.compile(r"([:=,\[]\s*)(\d[\d_]{0,17})(?=[ \t]*(?:[,\]}#;\r\n]|\Z))")
_LOOSE_ENTRY = re.compile(r"^[ \t]*([A-Za-z_][\w-]{0,80})[ \t]*[:=][ \t]*(\d{1,18})[ \t]*$", re.M)
_REFERENCE = re.compile(r"\$\{([\w.]+)\}")
_FIRST_MARK = 10**15


class Entry(NamedTuple):
    path: KeyPath
    value: int | KeyPath  # a path is that of another entry, as in OmegaConf's `${model.width}`
    span: Span


_Found = Iterator[tuple[KeyPath, str, int]]  # a path, the text of its value, and where that starts


def is_settings_file(path: str) -> bool:
    return path.lower().endswith((*_YAML, *_PARSERS))


def entries_of(path: str, text: str) -> list[Entry]:
    """A file that does not parse, such as a template, is searched for `key: number` lines."""
    import yaml

    parse = _PARSERS.get("." + path.lower().rpartition(".")[2])
    found = [(key_path(m[1]), m[2], m.start(2)) for m in _LOOSE_ENTRY.finditer(text)]
    with suppress(yaml.YAMLError, configparser.Error, RecursionError, ValueError, OverflowError):
        found = list(_by_marks(parse, text) if parse else _in_yaml(text))
    return [
        Entry(keys, _value(written), _span(path, text, start, len(written)))
        for keys, written, start in sorted(found, key=lambda item: item[2])
    ]


def key_path(key: str) -> KeyPath:
    parts = key.replace("-", "_").split(".")
    return tuple(int(part) if part.isdecimal() else part for part in parts if part)


def _value(written: str) -> int | KeyPath:
    return key_path(written[2:-1]) if written[0] == "$" else int(written.replace("_", ""))


def _span(path: str, text: str, start: int, length: int) -> Span:
    line, column = text.count("\n", 0, start) + 1, start - text.rfind("\n", 0, start) - 1
    return Span(path, line, column, line, column + length)


def _in_yaml(text: str) -> _Found:
    """An alias gets the span of its anchor, which is where the number can be changed."""
    import yaml

    # Composing builds no object, whatever the tags say. The C parser can overflow its stack.
    waiting: deque[tuple[KeyPath, Any]] = deque()
    waiting += [((), document) for document in yaml.compose_all(text, yaml.SafeLoader)]
    for _ in range(_MOST_NODES):
        if not waiting:
            return
        path, node = waiting.popleft()
        if node.id != "scalar":
            waiting += _children(path, node) if len(path) < _DEEPEST else ()
        elif _WHOLE.fullmatch(node.value) if node.tag.endswith(":int") else _refers(node.value):
            start = text.rfind(node.value, node.start_mark.index, node.end_mark.index)
            yield from [(path, node.value, start)] if path and start >= 0 else ()


def _refers(text: str) -> bool:
    return bool(_REFERENCE.fullmatch(text))


def _children(path: KeyPath, node: Any) -> list[tuple[KeyPath, Any]]:
    if node.id == "sequence":
        return [((*path, n), item) for n, item in enumerate(node.value)]
    return [((*path, *key_path(key)), value) for key, value in _pairs(node, _DEEPEST).items()]


def _pairs(mapping: Any, depth: int) -> dict[str, Any]:
    """With those that `<<` merges in, unless the mapping overrides them."""
    own = {key.value: value for key, value in mapping.value if key.id == "scalar"}
    merged = own.pop("<<", None)
    bases = merged.value if merged and merged.id == "sequence" else [merged]
    for base in bases if merged and depth else ():
        own = (_pairs(base, depth // len(bases) // 2) if base.id == "mapping" else {}) | own
    return own


def _by_marks(parse: Callable[[str], Any], text: str) -> _Found:
    """These parsers keep no positions, so each number is swapped for one that tells its own."""
    marked = _VALUE.sub(lambda match: f"{match[1]}{_FIRST_MARK + match.start(2)}", text)
    for path, mark in _leaves((), parse(marked)):
        if type(mark) is int and mark >= _FIRST_MARK:
            if written := _WHOLE.match(text, mark - _FIRST_MARK):
                yield path, written[0], written.start()


def _leaves(path: KeyPath, value: Any) -> Iterator[tuple[KeyPath, Any]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _leaves((*path, *key_path(key)), item)
    elif isinstance(value, list):
        for n, item in enumerate(value):
            yield from _leaves((*path, n), item)
    else:
        yield path, value


def _parse_ini(text: str) -> dict[str, dict[str, int]]:
    parser = configparser.RawConfigParser(inline_comment_prefixes=("#", ";"))
    parser.read_string(text)
    return {
        name: {key: int(value) for key, value in section.items() if value.isdecimal()}
        for name, section in parser.items()
    }


_PARSERS: dict[str, Callable[[str], Any]] = {
    ".json": json.loads,
    ".toml": tomllib.loads,
    ".ini": _parse_ini,
    ".cfg": _parse_ini,
}
