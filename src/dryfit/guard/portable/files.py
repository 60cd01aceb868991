"""The file system as the script sees it under the portable guard.

Paths here are canonical: absolute, with links resolved by `Files.resolve`.
"""

from __future__ import annotations

import contextlib
import errno
import fcntl
import os
import stat
import sys
from io import FileIO

# Bound before the guard patches `os`.
from os import access, chmod, listdir, lstat, mkdir, readlink, rename, rmdir, symlink, unlink, utime
from os import stat as follow_stat
from typing import NoReturn

from dryfit.guard import notes
from dryfit.guard.config import RunConfig
from dryfit.guard.portable.journal import Journal, stamp_of

_MOST_LINKS = 40
_ORBAX_STAGING = ".orbax-checkpoint-tmp"  # TensorStore fills these folders natively


def fail(number: int, path: str) -> NoReturn:
    raise OSError(number, os.strerror(number), path)


def mode_of(path: str) -> int:
    """Zero where there is nothing."""
    try:
        return lstat(path).st_mode
    except OSError:
        return 0


class Files:
    def __init__(self, run: RunConfig) -> None:
        self.journal = Journal(run.shared)
        self.journal.follow_into_forks()
        self.temporary: set[str] = set()  # the names that `tempfile` is about to make folders of
        self.excused: set[int] = set()  # the ids of names that an opener is about to handle
        self._shared = run.shared
        self._copies = os.path.join(run.shared, "copies")
        self._nowhere = os.path.join(run.shared, "nowhere")
        free = (run.folder, *run.allowed, *run.caches, "/proc", "/sys")
        self._free = tuple(path.rstrip("/") + "/" for path in free)

    def has_changes(self) -> bool:
        self.journal.catch_up()
        return bool(self.journal.changed)

    def resolve(self, path: str | int, folder: int | None = None, *, follow: bool = True) -> str:
        """Like `realpath`, but through the links that the script made or removed."""
        self.journal.catch_up()
        if isinstance(path, int):
            return _path_of(path)
        if not path:
            fail(errno.ENOENT, path)
        done = "" if path[0] == "/" else os.getcwd() if folder is None else _path_of(folder)
        done, left, links = done.rstrip("/"), path.rstrip("/").split("/")[::-1], 0
        while left:
            name = left.pop()
            if name == "..":
                done = done.rpartition("/")[0]
            elif name not in ("", "."):
                step = f"{done}/{name}"
                target = self._link_target(step) if left or follow else None
                if target is None:
                    done = step
                    continue
                if (links := links + 1) > _MOST_LINKS:
                    fail(errno.ELOOP, path)
                done = "" if target[0] == "/" else done
                left += target.split("/")[::-1]
        return done or "/"

    def _link_target(self, path: str) -> str | None:
        if path.startswith("/proc/"):  # these links name pipes and deleted files
            return None
        try:
            return readlink(self.locate(path))
        except OSError:
            return None

    def locate(self, path: str) -> str:
        """Where the content of `path` really is."""
        state = self.journal.state(path)
        if state is None:
            return path
        return (self._copies if state == "copied" else self._nowhere) + path

    def agrees(self, name: str, place: str) -> bool:
        """Whether the real file system takes `name` to `place` as well."""
        try:
            return os.path.samestat(follow_stat(name), lstat(place))
        except OSError:
            return False

    def refuse(self, path: str, reason: str) -> NoReturn:
        notes.add(self._shared, f"Refused to change {path}: {reason}.")
        raise PermissionError(errno.EPERM, reason, path)

    def restamp(self, path: str) -> None:
        self.journal.record("made", path, stamp_of(path))

    def is_free(self, path: str) -> bool:
        """Whether the guard has no business with `path`."""
        if (path + "/").startswith(self._free):
            return True
        if path.startswith("/dev/") and not path.startswith("/dev/shm/"):
            return True
        while self.journal.private and (path := path.rpartition("/")[0]):
            if path in self.journal.private:
                return True
        return False

    def is_foreign(self, path: str) -> bool:
        """Whether something is really at `path` that must not change."""
        return bool(mode_of(path)) and not self.is_free(path) and not self.journal.is_ours(path)

    def names_in(self, folder: str) -> list[str]:
        changes = dict(self.journal.changed.get(folder, {}))
        names = [name for name in listdir(self.locate(folder)) if name not in changes]
        return names + [name for name, state in changes.items() if state == "copied"]

    def start_writing(self, path: str, *, keep: bool) -> str:
        """Returns where to write, with the old content if `keep`. Call `finish_writing` after."""
        place = self.locate(path)
        mode = mode_of(place)
        if mode and not stat.S_ISREG(mode):
            return place
        if mode and not access(place, os.W_OK):
            fail(errno.EACCES, path)
        new_place = self._claim(path)
        if mode and new_place != place:
            _copy(place, new_place, content=keep)
        self._publish(path, new_place)
        return new_place

    def finish_writing(self, path: str) -> None:
        with contextlib.suppress(OSError):  # on a full disk it just stays open
            if path in self.journal.made:
                stamp = stamp_of(path)
                self.journal.record("closed" if stamp else "removed", path, stamp)

    def _claim(self, path: str) -> str:
        """Choose where a new version of `path` goes."""
        if self.is_free(path):
            return path
        if self.journal.state(os.path.dirname(path)) == "hidden":
            fail(errno.ENOENT, path)
        if self.journal.state(path) or self.is_foreign(path):
            _make_parents(self._copies + path)
            return self._copies + path
        self.journal.record("opened", path)
        return path

    def _publish(self, path: str, place: str) -> None:
        if place != path and self.journal.state(path) != "copied":
            self.journal.record("copied", path)

    def make_folder(self, path: str, mode: int) -> None:
        if mode_of(self.locate(path)):
            if path not in self.journal.used and not self.is_free(path):
                self.journal.record("used", path)
            fail(errno.EEXIST, path)
        if self.journal.state(os.path.dirname(path)) == "hidden":
            fail(errno.ENOENT, path)
        if self.journal.state(path):
            if mode_of(path) and not stat.S_ISDIR(mode_of(path)):
                self.refuse(path, "dryfit cannot turn a file into a folder")
            self.journal.record("shown", path)
            if mode_of(path):
                return
        mkdir(path, mode)
        if not self.is_free(path):
            name = os.path.basename(path)
            private = name in self.temporary or _ORBAX_STAGING in name
            self.journal.record("private" if private else "made", path, stamp_of(path))

    def remove_folder(self, path: str) -> None:
        if stat.S_ISLNK(mode_of(self.locate(path))):
            fail(errno.ENOTDIR, path)
        if self.names_in(path):
            fail(errno.ENOTEMPTY, path)
        if self.is_foreign(path) or listdir(path):
            self.journal.record("hidden", path)
        else:
            rmdir(path)
            self._forget(path)

    def remove(self, path: str) -> None:
        place = self.locate(path)
        if stat.S_ISDIR(lstat(place).st_mode):
            fail(errno.EISDIR, path)
        if place != path or self.is_foreign(path):
            self.journal.record("hidden", path)
        if not self.is_foreign(place):
            unlink(place)
            self._forget(place)

    def _forget(self, path: str) -> None:
        if path in self.journal.made:
            self.journal.record("removed", path)

    def put(self, source: str, target: str, *, move: bool) -> None:
        """Rename or copy a file or a link."""
        old = self.locate(source)
        lstat(old)
        if stat.S_ISDIR(mode_of(self.locate(target))):
            fail(errno.EISDIR, target)
        still_open = move and self.journal.writers.get(source, 0) > 0
        new = self._claim(target)
        try:
            renamed = move and not self.is_foreign(old) and _try_rename(old, new)
            if not renamed:
                _copy(old, new, content=True)
            self._publish(target, new)
        finally:
            if not still_open:
                self.finish_writing(target)
        if renamed and old == source:
            self._forget(source)
        elif renamed:
            self.journal.record("hidden", source)
        elif move:
            self.remove(source)


def _path_of(descriptor: int) -> str:
    if sys.platform == "darwin":
        return os.fsdecode(fcntl.fcntl(descriptor, fcntl.F_GETPATH, bytes(1024)).rstrip(b"\0"))
    fcntl.fcntl(descriptor, fcntl.F_GETFD)  # the usual error for a closed one
    return readlink(f"/proc/self/fd/{descriptor}")


def _make_parents(path: str) -> None:
    parent = os.path.dirname(path)
    if not mode_of(parent):
        _make_parents(parent)
        with contextlib.suppress(FileExistsError):
            mkdir(parent)


def _try_rename(old: str, new: str) -> bool:
    try:
        rename(old, new)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        return False
    return True


def _copy(old: str, new: str, *, content: bool) -> None:
    status = lstat(old)
    with contextlib.suppress(FileNotFoundError):
        unlink(new)
    if stat.S_ISLNK(status.st_mode):
        symlink(readlink(old), new)
        return
    try:
        with FileIO(new, "w") as target:
            if content:
                _copy_content(old, target)
    except OSError:
        with contextlib.suppress(FileNotFoundError):
            unlink(new)  # give the room back
        raise
    chmod(new, stat.S_IMODE(status.st_mode))
    utime(new, ns=(status.st_atime_ns, status.st_mtime_ns))


def _copy_content(old: str, target: FileIO) -> None:
    with FileIO(old) as source:
        while chunk := source.read(1 << 20):
            if target.write(chunk) < len(chunk):
                fail(errno.ENOSPC, old)
