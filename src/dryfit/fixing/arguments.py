"""Change one flag of the script's command line."""

from __future__ import annotations

from collections.abc import Sequence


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
