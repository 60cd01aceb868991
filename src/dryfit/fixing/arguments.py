"""Change one flag of the script's command line, or of the shell script that starts it."""

from __future__ import annotations

import re
from collections.abc import Sequence

from dryfit.fixing.documents import Splice


def with_flag(args: Sequence[str], flag: str, value: str) -> tuple[str, ...]:
    """The last mention changes, since that one counts. A flag with no dashes is an override."""
    words = list(args)
    for position in reversed(range(len(words))):
        name, equals, _ = words[position].partition("=")
        if equals and name.lstrip("+") == flag.lstrip("+"):
            words[position] = f"{name}={value}"
            return tuple(words)
        if words[position] == flag and position + 1 < len(words):
            words[position + 1] = value
            return tuple(words)
    added = [flag, value] if flag.startswith("-") else [f"{flag}={value}"]
    end = words.index("--") if "--" in words else len(words)
    return (*words[:end], *added, *words[end:])


def has_flag(args: Sequence[str], flag: str) -> bool:
    return any(word.partition("=")[0].lstrip("+") == flag.lstrip("+") for word in args)


def in_shell_script(text: str, flag: str, value: str) -> Splice | None:
    """The number that the flag gets there, or its variable's. None unless there is just one."""
    given = re.findall(rf"""(?m)^[^#\n]*?(?<!\S){re.escape(flag)}[= ]+["']?\$\{{?(\w+)""", text)
    name = f"{given[0]}=" if len(set(given)) == 1 else f"{re.escape(flag)}[= ]+"
    found = list(re.finditer(rf"""(?m)^[^#\n]*?(?<!\S){name}["']?(\d+)(?![\w.])""", text))
    return Splice(*found[0].span(1), value) if len(found) == 1 else None
