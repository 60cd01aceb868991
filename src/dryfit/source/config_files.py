"""Find the numbers in YAML, JSON, TOML and INI files, with their lines.

The formats' own parsers drop line numbers, and only `key: number` and `key = [numbers]` matter.
"""

from __future__ import annotations

import ast
import re

_SUFFIXES = (".yaml", ".yml", ".json", ".toml", ".ini", ".cfg")
_NUMBER = r"-?\d{1,18}(?:\.\d{1,18})?"
_ENTRY = re.compile(
    rf"""(?<![\w-])(?P<key>[A-Za-z_][\w-]{{0,80}})["']?[ \t]*[:=][ \t]*"""
    rf"(?P<value>{_NUMBER}(?![\w.-])|\[[\s\d,.-]{{1,400}}\])"
)
_COMMENT = re.compile(r"(?:^|(?<=\s))[#;].*", re.MULTILINE)


def entries_of(path: str, text: str) -> list[tuple[str, ast.expr]] | None:
    """Each key with its value as a syntax node; None if this is no settings file."""
    if not path.lower().endswith(_SUFFIXES):
        return None
    text = _COMMENT.sub("", text)
    entries: list[tuple[str, ast.expr]] = []
    for match in _ENTRY.finditer(text):
        line = text.count("\n", 0, match.start()) + 1
        numbers: list[ast.expr] = [
            ast.Constant(float(number) if "." in number else int(number), lineno=line)
            for number in re.findall(_NUMBER, match["value"])
        ]
        is_list = match["value"].startswith("[")
        value = ast.List(numbers, ast.Load(), lineno=line) if is_list else numbers[0]
        entries.append((match["key"].replace("-", "_"), value))
    return entries
