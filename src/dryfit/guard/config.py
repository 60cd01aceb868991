"""What the supervisor tells the keeper and the script's interpreters about one run."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

NO_GUARD = "none"  # real training


class RunConfig(NamedTuple):
    """One run. Not a dataclass, since importing those would double the keeper's start-up."""

    folder: str
    guard: str
    kind: str
    target: str
    args: list[str]
    allowed: Sequence[str] = ()  # real paths that the user lets the script write
    allowed_urls: Sequence[str] = ()
    caches: Sequence[str] = ()  # real paths that belong wholly to a library
    # Folders that also hold other things, with the patterns of the library's own names in them.
    mixed_caches: Mapping[str, Sequence[str]] = {}
    likely: Sequence[str] = ()  # real paths at which the script is likely to write
    # The rest is for the portable guard.
    catches_native_writes: bool = False
    hides_new_files: bool = False  # from a real run that is at work in the same folder
    # For either guard, in a trial: the real paths of the files that it sees with other content.
    edited: Sequence[str] = ()

    @property
    def is_real(self) -> bool:
        return self.guard == NO_GUARD

    @property
    def evidence(self) -> str:
        return os.path.join(self.folder, "evidence")

    @property
    def shared(self) -> str:
        """What the guarded processes share with each other and with the supervisor."""
        return os.path.join(self.folder, "shared")

    @property
    def layers(self) -> str:
        return os.path.join(self.folder, "layers")

    @property
    def copies(self) -> str:
        """Holds the files that stand for the user's, each under its whole path."""
        return os.path.join(self.shared, "copies")

    def cache_entry(self, path: str) -> str | None:
        """The library's own file or folder in a mixed cache that `path` is, or lies under."""
        for folder, patterns in self.mixed_caches.items():
            if is_within(path, folder):
                name = path[len(folder) :].lstrip(os.sep).partition(os.sep)[0]
                if any(fnmatchcase(name, pattern) for pattern in patterns):
                    return os.path.join(folder, name)
        return None

    def entries_of_mixed_caches(self) -> Iterator[str]:
        for folder in filter(os.path.isdir, self.mixed_caches):
            with contextlib.suppress(OSError):
                paths = [os.path.join(folder, name) for name in os.listdir(folder)]
                yield from filter(self.cache_entry, paths)

    def leads_to_open_place(self, folder: str) -> bool:
        places = (*self.allowed, *self.caches, *self.mixed_caches)
        return any(is_within(place, folder) for place in places)

    def save(self) -> None:
        with open(os.path.join(self.shared, "settings.json"), "w", encoding="utf-8") as file:
            json.dump(self, file)


def load(folder: str) -> RunConfig:
    with open(os.path.join(folder, "shared", "settings.json"), encoding="utf-8") as file:
        return RunConfig(*json.load(file))


def is_within(path: str, folder: str) -> bool:
    """Whether `path` is `folder` or lies under it. Both must be normalised."""
    return os.path.normcase(path + os.sep).startswith(os.path.normcase(os.path.join(folder, "")))
