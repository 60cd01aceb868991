"""The file system as the script sees it under the portable guard.

Paths here are canonical: absolute, with links resolved by `Files.resolve`.
"""

from __future__ import annotations

import contextlib
import errno
import os
import stat
from collections.abc import Callable
from io import FileIO

# Bound before the guard patches `os`.
from os import (
    access,
    chmod,
    listdir,
    lstat,
    mkdir,
    readlink,
    replace,
    rmdir,
    unlink,
    utime,
)
from os import stat as follow_stat
from typing import Any, NoReturn

from dryfit.guard import notes
from dryfit.guard.config import RunConfig, is_within
from dryfit.guard.portable.journal import Journal, stamp_of
from dryfit.system import paths

link: Any = getattr(os, "link", None)  # needed only by a script that makes or moves links
symlink: Any = getattr(os, "symlink", None)

WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | getattr(os, "O_TEMPORARY", 0)
NOT_FOLLOWING = getattr(os, "O_NOFOLLOW", 0) | os.O_EXCL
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
        self.temporary_names: set[str] = (
            set()
        )  # the names that `tempfile` is about to make folders of
        self.excused: set[int] = set()  # the ids of names that an opener is about to handle
        self.run = run
        self._copies = run.copies
        self._nowhere = os.path.join(run.shared, "nowhere")
        free = (run.folder, *run.allowed, *run.caches, "/proc", "/sys")
        self._free = tuple(os.path.normcase(os.path.join(path, "")) for path in free)

    def has_changes(self) -> bool:
        self.journal.catch_up()
        return bool(self.journal.changed)

    def resolve(self, path: str | int, folder: int | None = None, *, follow: bool = True) -> str:
        """Like `realpath`, but through the links that the script made or removed."""
        self.journal.catch_up()
        if isinstance(path, int):
            return paths.of_descriptor(path)
        if not path:
            fail(errno.ENOENT, path)
        real = (
            self._follow_on_windows(path, follow)
            if os.name == "nt"
            else self._walk(path, folder, follow)
        )
        return self.copy_of(real) if _lies_under(real, self.journal.private) else real

    def _follow_on_windows(self, path: str, follow: bool) -> str:
        """One file has many spellings there, so the system is asked for the true one."""
        for _ in range(_MOST_LINKS):
            path = paths.true_spelling(path)
            if not follow or (target := self._link_target(path)) is None:
                return path
            path = os.path.join(os.path.dirname(path), target)
        fail(errno.ELOOP, path)

    def _walk(self, path: str, folder: int | None, follow: bool) -> str:
        done = (
            "" if path[0] == "/" else os.getcwd() if folder is None else paths.of_descriptor(folder)
        )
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
        except (OSError, ValueError):
            return None

    def locate(self, path: str) -> str:
        """Where the content of `path` really is."""
        state = "copied" if _lies_under(path, self.journal.private) else self.journal.state(path)
        if state is None:
            return path
        return self.copy_of(path) if state == "copied" else paths.under(self._nowhere, path)

    def copy_of(self, path: str) -> str:
        """The place in scratch that stands for `path`."""
        return paths.under(self._copies, path)

    def agrees(self, name: str, place: str) -> bool:
        """Whether the real file system takes `name` to `place` as well."""
        try:
            return os.path.samestat(follow_stat(name), lstat(place))
        except OSError:
            return False

    def refuse(self, path: str, reason: str) -> NoReturn:
        notes.add(self.run.shared, f"Refused to change {path}: {reason}.")
        raise PermissionError(errno.EPERM, reason, path)

    def restamp(self, path: str) -> None:
        self.journal.record("made", path, stamp_of(path))

    def is_free(self, path: str) -> bool:
        """Whether the guard has no business with `path`."""
        if os.path.normcase(path + os.sep).startswith(self._free) or paths.is_device(path):
            return True
        return _lies_under(path, self.journal.temporary) or bool(self.run.cache_entry(path))

    def is_foreign(self, path: str) -> bool:
        """Whether something is really at `path` that must not change."""
        return bool(mode_of(path)) and not self.is_free(path) and not self.journal.is_ours(path)

    def names_in(self, folder: str) -> list[str]:
        changes = dict(self.journal.changed.get(folder, {}))
        names = [name for name in listdir(self.locate(folder)) if name not in changes]
        return names + [
            name for name in changes if mode_of(self.locate(os.path.join(folder, name)))
        ]

    def start_opening(self, path: str, flags: int) -> str:
        """`start_writing` for the flags of `os.open`."""
        exists = mode_of(self.locate(path))
        if exists and flags & os.O_EXCL and flags & os.O_CREAT:
            fail(errno.EEXIST, path)
        if not exists and not flags & os.O_CREAT:
            fail(errno.ENOENT, path)
        return self.start_writing(path, keep=not flags & os.O_TRUNC)

    def start_writing(self, path: str, *, keep: bool, private: bool = False) -> str:
        """Returns where to write, with the old content if `keep`. Call `finish_writing` after.

        A `private` file is kept in scratch even if it is new.
        """
        place = self.locate(path)
        mode = mode_of(place)
        if mode and not stat.S_ISREG(mode):
            return place
        if mode and not access(place, os.W_OK):
            fail(errno.EACCES, path)
        new_place = self._claim(path, private)
        if mode and new_place != place:
            _copy(place, new_place, content=keep)
        self._publish(path, new_place)
        return new_place

    def finish_writing(self, path: str) -> None:
        """From now on, any change to the file is someone else's."""
        with contextlib.suppress(OSError):  # on a full disk it just stays open
            self.journal.catch_up()
            path = self.journal.renamed.get(path, path)
            if path in self.journal.made:
                stamp = stamp_of(path)
                self.journal.record("closed" if stamp else "removed", path, stamp)

    def _claim(self, path: str, private: bool = False) -> str:
        """Choose where a new version of `path` goes."""
        if self.is_free(path):
            return path
        self._require_parent(path)
        if private or self.run.hides_new_files or self.journal.state(path) or self.is_foreign(path):
            _make_parents(self.copy_of(path))
            return self.copy_of(path)
        self.journal.record("opened", path)
        return path

    def _require_parent(self, path: str) -> None:
        """A copy in scratch must fail where the real file would."""
        parent = self.locate(os.path.dirname(path))
        if not stat.S_ISDIR(lstat(parent).st_mode):
            fail(errno.ENOTDIR, path)

    def _publish(self, path: str, place: str) -> None:
        if place != path and self.journal.state(path) != "copied":
            self.journal.record("copied", path)

    def make_special(self, path: str, make: Callable[[str], object]) -> None:
        """Have `make` create a link or a pipe."""
        place = self.start_opening(path, os.O_CREAT | os.O_EXCL)
        try:
            make(place)
        finally:
            self.finish_writing(path)

    def link(self, source: str, target: str) -> None:
        """A write through a hard link would reach the original, so it becomes a copy."""
        if self.is_free(source) and self.is_free(target):
            link(source, target)
        elif mode_of(self.locate(target)):
            fail(errno.EEXIST, target)
        else:
            self._put(source, target, move=False)

    def make_folder(self, path: str, mode: int) -> None:
        if mode_of(self.locate(path)):
            if path not in self.journal.used and not self.is_free(path):
                self.journal.record("used", path)
            fail(errno.EEXIST, path)
        if self.is_free(path):
            mkdir(path, mode)
            return
        self._require_parent(path)
        name = os.path.basename(path)
        is_temporary = name in self.temporary_names or _ORBAX_STAGING in name
        is_a_file = mode_of(path) and not stat.S_ISDIR(mode_of(path))  # one that the script removed
        must_be_real = is_temporary or self.run.leads_to_open_place(path)
        if is_a_file or (self.run.hides_new_files and not must_be_real):
            _make_parents(self.copy_of(path) + os.sep)
            self.journal.record("private", path)
            return
        if self.journal.state(path):
            self.journal.record("shown", path)
            if mode_of(path):
                return
        self.journal.record("opened", path)
        try:
            mkdir(path, mode)
        except OSError:
            self._forget(path)
            raise
        self.journal.record("temporary" if is_temporary else "made", path, stamp_of(path))

    def remove_folder(self, path: str) -> None:
        if stat.S_ISLNK(mode_of(self.locate(path))):
            fail(errno.ENOTDIR, path)
        if self.names_in(path):
            fail(errno.ENOTEMPTY, path)
        if path in self.journal.private or self.is_foreign(path) or listdir(path):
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

    def rename(self, source: str, target: str) -> None:
        mode = lstat(self.locate(source)).st_mode
        if self.is_free(source) and self.is_free(target):
            replace(source, target)
        elif source != target and not stat.S_ISDIR(mode):
            self._put(source, target, move=True)
        elif source != target:
            self._move_folder(source, target)

    def _move_folder(self, source: str, target: str) -> None:
        if is_within(target, source):
            fail(errno.EINVAL, source)
        if mode_of(self.locate(target)):
            self.remove_folder(target)  # refuses as a rename would, unless it is an empty folder
        self.make_folder(target, 0o777)
        for name in self.names_in(source):
            self.rename(*(self.resolve(f"{end}/{name}", follow=False) for end in (source, target)))
        self.remove_folder(source)

    def _put(self, source: str, target: str, *, move: bool) -> None:
        """Rename or copy a file or a link."""
        old = self.locate(source)
        lstat(old)
        if stat.S_ISDIR(mode_of(self.locate(target))):
            fail(errno.EISDIR, target)
        new, renamed = self._claim(target), False
        try:
            renamed = move and not self.is_foreign(old) and _try_rename(old, new)
            if not renamed:
                _copy(old, new, content=True)
            self._publish(target, new)
        finally:
            self.journal.catch_up()
            if renamed and self.journal.writers.get(source):
                self.journal.record("renamed", source, target)
            else:
                self.finish_writing(target)
        if renamed and old == source:
            self._forget(source)
        elif renamed:
            self.journal.record("hidden", source)
        elif move:
            self.remove(source)


def _lies_under(path: str, folders: set[str]) -> bool:
    while folders and (path := path.rpartition(os.sep)[0]):
        if path in folders:
            return True
    return False


def _make_parents(path: str) -> None:
    parent = os.path.dirname(path)
    if not mode_of(parent):
        _make_parents(parent)
        with contextlib.suppress(FileExistsError):
            mkdir(parent)


def _try_rename(old: str, new: str) -> bool:
    try:
        replace(old, new)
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
