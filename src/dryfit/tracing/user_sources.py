"""Collect the user's source and settings as this process sees them."""

from __future__ import annotations

import linecache
import os
import sys
import tokenize
from collections.abc import Iterable, Iterator

from dryfit.evidence import cells
from dryfit.tracing import frames

_MOST_FILES = 400
_LARGEST_SOURCE = 1_000_000
_LARGEST_SETTINGS = 50_000


def read_sources(settings: Iterable[str], known: set[str]) -> dict[str, str]:
    """The text of the files that are not in `known`, which grows to hold them."""
    wanted = [(path, _LARGEST_SOURCE) for path in _user_modules()]
    wanted += [(path, _LARGEST_SETTINGS) for path in settings]
    # A notebook's code is only in this cache, and what `%run` ran is in no module.
    cached = {file for file in list(linecache.cache) if frames.owner_of(file) == "user"}
    notebooks = {file for file in cached - known if file.endswith(cells.SUFFIX)}
    wanted += [(os.path.abspath(file), _LARGEST_SOURCE) for file in sorted(cached - notebooks)]
    texts = {file: "".join(linecache.getlines(file)) for file in notebooks}
    known |= notebooks
    for path, largest in wanted:
        if path not in known and len(known) < _MOST_FILES:
            known.add(path)
            try:
                if os.path.getsize(path) <= largest:
                    with tokenize.open(path) as file:
                        texts[path] = file.read()
            except (OSError, SyntaxError, UnicodeError):
                continue
    return texts


def _user_modules() -> Iterator[str]:
    for module in list(sys.modules.values()):
        # Lazy modules import things when asked for an attribute that they lack.
        try:
            file = object.__getattribute__(module, "__dict__").get("__file__")
        except AttributeError:
            continue
        if isinstance(file, str) and "-packages/" not in file and frames.owner_of(file) == "user":
            yield os.path.abspath(file)
