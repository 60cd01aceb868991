"""What the supervisor tells the keeper and the script's interpreters about one run."""

from __future__ import annotations

import json
import os
from typing import NamedTuple

NO_GUARD = "none"  # real training


class RunConfig(NamedTuple):
    """One run. Not a dataclass, since importing those would double the keeper's start-up."""

    folder: str
    guard: str
    kind: str
    target: str
    args: list[str]
    allowed: list[str]  # real paths that the user lets the script write
    allowed_urls: list[str]
    caches: list[str]
    likely: list[str]  # real paths at which the script is likely to write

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

    def save(self) -> None:
        with open(os.path.join(self.shared, "settings.json"), "w", encoding="utf-8") as file:
            json.dump(self, file)


def load(folder: str) -> RunConfig:
    with open(os.path.join(folder, "shared", "settings.json"), encoding="utf-8") as file:
        return RunConfig(*json.load(file))


def is_within(path: str, folder: str) -> bool:
    """Whether `path` is `folder` or lies under it. Both must be normalised."""
    return path == folder or path.startswith(folder.rstrip("/") + "/")
