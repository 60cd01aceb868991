"""Where native code should really read and write a path or a URL that the script gives it."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from dryfit.guard.config import RunConfig, is_within
from dryfit.guard.remote.mirror import Mirror
from dryfit.guard.renames import merge_into

if TYPE_CHECKING:
    from dryfit.guard.portable.files import Files


def name_of(path: Any) -> str | None:
    """None for what is not a path, such as a file object or a tensor."""
    if not isinstance(path, str | bytes | os.PathLike):
        return None
    return os.fsdecode(path).removeprefix("file://") or None


class Routes:
    """Under the overlay guard there is no `files`, and only URLs need another place."""

    def __init__(self, run: RunConfig, files: Files | None) -> None:
        self._run = run
        self.shared = run.shared
        self.mirror = Mirror(run)
        self.files = files

    def for_reading(self, path: Any) -> Any:
        """Returns `path` itself where nothing has changed."""
        name = name_of(path)
        if name and "://" in name:
            return self.mirror.find(name) or path
        if name and self.files and self.files.has_changes():
            place = self.files.locate(self.files.resolve(name))
            return path if self.files.agrees(name, place) else place
        return path

    def for_writing(
        self, path: Any, *, keep: bool = False, private: bool = False
    ) -> tuple[Any, Callable[[], None]]:
        """Returns the place, and what to call once the file is complete."""
        name = name_of(path)
        if name and not self.mirror.lets_through(name):
            return self.mirror.place_for(name), lambda: None
        if name is None or "://" in name or self.files is None:
            return path, lambda: None
        real = self.files.resolve(name)
        place = self.files.start_writing(real, keep=keep, private=private)
        return place, functools.partial(self.files.finish_writing, real)

    def diverts(self, name: str) -> bool:
        """Whether the guard must see to a write at `name`."""
        return not self.mirror.lets_through(name) if "://" in name else self.files is not None

    def is_really_kept(self, place: str) -> bool:
        return any(is_within(place, path) for path in (*self._run.allowed, *self._run.caches))

    def new_folder(self) -> str:
        folder = os.path.join(self.shared, f"staging-{os.urandom(8).hex()}")
        os.mkdir(folder)
        return folder

    @contextlib.contextmanager
    def staged(self, folder: str) -> Iterator[str]:
        """For writers that choose their own file names: they fill a folder in scratch."""
        staging = self.new_folder()
        yield staging
        target = self.mirror.place_for(folder) if "://" in folder else folder
        os.makedirs(target, exist_ok=True)
        merge_into(staging, target)
        os.rmdir(staging)
