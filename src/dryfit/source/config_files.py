"""Find the numbers in YAML, JSON, TOML and INI files, with their lines.

Only `key: number` and `key: [numbers]` matter. PyYAML gives the lines for YAML. The parsers of the
other formats drop them, so those are searched as text, and so is YAML that does not parse.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

_YAML = (".yaml", ".yml")
_SUFFIXES = (*_YAML, ".json", ".toml", ".ini", ".cfg")
_LONGEST_LIST = 200
_KEY = r"(?<![\w-])(?P<key>[A-Za-z_][\w-]{0,80})"
_NUMBER = r"-?\d{1,18}(?:\.\d{1,18})?"
_ENTRY = re.compile(
    rf"""{_KEY}["']?[ \t]*[:=][ \t]*(?P<value>{_NUMBER}(?![\w.-])|\[[\s\d,.-]{{1,400}}\])"""
)
_COMMENT = re.compile(r"(?:^|(?<=\s))[#;].*", re.MULTILINE)


def entries_of(path: str, text: str) -> list[tuple[str, ast.expr]] | None:
    """Each key with its value as a syntax node; None if this is no settings file."""
    if not path.lower().endswith(_SUFFIXES):
        return None
    entries = _in_text(_COMMENT.sub("", text))
    if path.lower().endswith(_YAML):
        import yaml

        # Composing builds no object, whatever the tags say. The C parser can overflow its stack.
        with suppress(yaml.YAMLError, RecursionError, ValueError, OverflowError):
            entries = _in_yaml(list(yaml.compose_all(text, yaml.SafeLoader)), text)
    return [(key.replace("-", "_"), value) for key, value in entries]


def _in_text(text: str) -> Iterator[tuple[str, ast.expr]]:
    for match in _ENTRY.finditer(text):
        line = text.count("\n", 0, match.start()) + 1
        numbers = [_constant(number, line) for number in re.findall(_NUMBER, match["value"])]
        is_list = match["value"].startswith("[")
        yield match["key"], ast.List(numbers, ast.Load(), lineno=line) if is_list else numbers[0]


def _in_yaml(documents: list[Any], text: str) -> Iterator[tuple[str, ast.expr]]:
    """An alias gets the line of its anchor, which is where the number can be changed."""

    def line(*nodes: Any) -> int:  # PyYAML's own count takes more characters for line breaks
        return text.count("\n", 0, min(node.start_mark.index for node in nodes)) + 1

    for key, value in sorted(_pairs(documents), key=lambda pair: pair[0].start_mark.index):
        name = re.search(f"{_KEY}$", key.value) if key.id == "scalar" else None
        if name and _is_number(value):
            yield name["key"], _constant(value.value, line(value))
        elif name and value.id == "sequence" and 0 < len(value.value) <= _LONGEST_LIST:
            numbers = [
                _constant(item.value, line(item)) for item in value.value if _is_number(item)
            ]
            if len(numbers) == len(value.value):
                yield name["key"], ast.List(numbers, ast.Load(), lineno=line(key, value))


def _pairs(waiting: list[Any]) -> Iterator[tuple[Any, Any]]:
    """Each node is visited once, however many aliases lead to it."""
    seen = set()
    while waiting:
        node = waiting.pop()
        if node not in seen and node.id != "scalar":
            seen.add(node)
            if node.id == "mapping":
                yield from node.value
            waiting += [value for _, value in node.value] if node.id == "mapping" else node.value


def _is_number(node: Any) -> bool:
    return (
        node.id == "scalar"
        and node.tag.endswith((":int", ":float"))
        and bool(re.fullmatch(_NUMBER, node.value))
    )


def _constant(number: str, line: int) -> ast.expr:
    return ast.Constant(float(number) if "." in number else int(number), lineno=line)
