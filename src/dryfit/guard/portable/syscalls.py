"""On Linux, catch the writes that no patch sees: those of native code and shell commands.

The kernel hands each system call that would change a file to the keeper, which carries it out on
the portable guard's view. Reads are not caught, so loading data costs nothing more.

Landlock cannot do this. Its rules cover whole folders, so it cannot let a script make a new file
beside an old one that must not change.
"""

from __future__ import annotations

import errno
import os
import re
import select
import stat
from collections.abc import Callable

from dryfit.guard import notes
from dryfit.guard.config import RunConfig
from dryfit.guard.portable.files import NOT_FOLLOWING, WRITING, Files, fail, mode_of
from dryfit.system import linux, seccomp

# What each call does, and its arguments: a path, a link (a path whose last link is not followed),
# something opened (either, as its flags say), the folder that the next of those starts from,
# an open file, a text or a number.
_CALLS = {
    "open": ("open", "opened number number"),
    "openat": ("open", "folder opened number number"),
    "creat": ("create", "path number"),
    "truncate": ("truncate", "path number"),
    "mkdir": ("make_folder", "link number"),
    "mkdirat": ("make_folder", "folder link number"),
    "mknod": ("make_node", "link number"),
    "mknodat": ("make_node", "folder link number"),
    "symlink": ("make_symlink", "text link"),
    "symlinkat": ("make_symlink", "text folder link"),
    "link": ("make_link", "link link"),
    "linkat": ("make_link", "folder link folder link"),
    "rmdir": ("remove_folder", "link"),
    "unlink": ("remove", "link"),
    "unlinkat": ("remove", "folder link number"),
    "rename": ("rename", "link link"),
    "renameat": ("rename", "folder link folder link"),
    "renameat2": ("rename", "folder link folder link number"),
    **dict.fromkeys("chmod chown utime utimes setxattr removexattr".split(), ("adjust", "path")),
    **dict.fromkeys("lchown lsetxattr lremovexattr".split(), ("adjust", "link")),
    **dict.fromkeys("fchmod fchown fsetxattr fremovexattr".split(), ("adjust", "file")),
    **dict.fromkeys("fchmodat fchownat futimesat utimensat".split(), ("adjust", "folder path")),
}
# Libraries fall back from these to the calls above.
_MISSING = "openat2 io_uring_setup open_by_handle_at fchmodat2 setxattrat removexattrat".split()
_WORKING_FOLDER, _REMOVE_FOLDER, _NO_REPLACE = -100, 0x200, 1
_PROC_LINK = re.compile(r"/proc/(self|thread-self|\d+)/(fd/\d+|cwd|root)(/.*|$)")
# Not files but shared memory, of which a DataLoader makes some for every batch.
_SHARED_MEMORY = re.compile(r"/dev/shm/(torch_|sem\.|psm_|nccl|cuda|__KMP)[^/]*")


def catch() -> int:
    """Call in the script's process. Returns the descriptor for `serve`."""
    return seccomp.listen(_CALLS, {"open": (1, WRITING), "openat": (2, WRITING)}, _MISSING)


def serve(run: RunConfig, listener: int) -> None:
    """Answer calls until every process of the run has ended."""
    server, events = _Server(run), select.poll()
    events.register(listener, select.POLLIN)
    events.register(server.watcher.descriptor, select.POLLIN)
    while not (ready := dict(events.poll())).get(listener, 0) & select.POLLHUP:
        server.finish_closed_files()
        if listener in ready and (request := seccomp.receive(listener)):
            request.answer(server.handle(request))


class _Path(str):
    """A resolved path. It is `direct` if the kernel, left to itself, would reach its content."""

    direct: bool


class _Server:
    """Each action returns the call's result, or None to let the kernel carry it out."""

    def __init__(self, run: RunConfig) -> None:
        self.watcher = linux.FileWatcher()
        self._files = Files(run)
        self._shared = run.shared
        self._names = {number: name for name, number in seccomp.numbers(os.uname().machine).items()}
        self._request: seccomp.Request

    def finish_closed_files(self) -> None:
        for path in self.watcher.news():
            self._files.finish_writing(path)

    def handle(self, request: seccomp.Request) -> int | None:
        self._request = request
        name, layout = _CALLS[self._names[request.number]]
        action: Callable[..., int | None] = getattr(self, name)
        try:
            arguments = self._decode(layout)
            paths = [argument for argument in arguments if isinstance(argument, _Path)]
            return None if all(map(self._is_settled, paths)) else action(*arguments)
        except OSError as error:
            return -(error.errno or errno.EIO)

    def _decode(self, layout: str) -> list[object]:
        request, folder, decoded = self._request, _WORKING_FOLDER, list[object]()
        for position, kind in enumerate(layout.split()):
            value = request.arguments[position]
            if kind == "opened":
                kind = "link" if request.arguments[position + 1] & NOT_FOLLOWING else "path"
            if kind == "number":
                decoded.append(value)
            elif kind == "text":
                decoded.append(request.text_at(value))
            elif kind == "folder":
                folder = _as_descriptor(value)
            elif kind == "file":
                decoded.append(self._resolve("", _as_descriptor(value), follow=False))
            else:  # with no name, these calls mean the file that `folder` has open
                name = request.text_at(value) if value else ""
                decoded.append(self._resolve(name, folder, follow=kind == "path"))
        return decoded

    def _resolve(self, name: str, folder: int, *, follow: bool) -> _Path:
        process = f"/proc/{self._request.thread}"
        if not name and folder == _WORKING_FOLDER:
            fail(errno.ENOENT, name)
        if not name.startswith("/"):
            start = os.readlink(
                process + ("/cwd" if folder == _WORKING_FOLDER else f"/fd/{folder}")
            )
            name = f"{start}/{name}" if start.startswith("/") else process  # a pipe has no path
        path = _Path(self._files.resolve(name, follow=follow))
        if (link := _PROC_LINK.match(path)) and (follow or link[3]):
            owner = f"/proc/{link[1]}" if link[1].isdigit() else process
            if os.path.exists(behind := os.readlink(f"{owner}/{link[2]}")):
                return self._resolve(behind + link[3], folder, follow=follow)
        head, last = (name, "") if follow else os.path.split(name.rstrip("/"))
        real = os.path.normpath(os.path.join(os.path.realpath(head), last))
        path.direct = real == self._files.locate(path) or path.startswith("/proc/")
        return path

    def _is_settled(self, path: _Path) -> bool:
        """Whether it needs no guard, or the patches have dealt with it already."""
        files = self._files
        is_claimed = files.journal.writers.get(path, 0) > 0
        is_open = is_claimed or files.is_free(path) or bool(_SHARED_MEMORY.fullmatch(path))
        return path.direct and is_open

    def create(self, path: _Path, mode: int) -> int | None:
        return self.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, mode)

    def open(self, path: _Path, flags: int, mode: int) -> int | None:
        files, flags = self._files, flags & 0x7FFFFFFF
        kind = mode_of(files.locate(path))
        if path.direct and kind and not stat.S_ISREG(kind):
            return None
        if files.is_foreign(files.locate(path)):
            text = f"Other native code sees {path} as it was, since a write to it went to a copy."
            notes.add(self._shared, text)
        place = files.start_opening(path, flags)
        try:
            descriptor = os.open(place, flags | os.O_NONBLOCK, mode & 0o7777)
        except OSError:
            files.finish_writing(path)
            raise
        try:
            os.set_blocking(descriptor, not flags & os.O_NONBLOCK)
            if path in files.journal.made and place == path:
                self.watcher.await_close(path)
            return self._request.give(descriptor, inheritable=not flags & os.O_CLOEXEC)
        finally:
            os.close(descriptor)

    def truncate(self, path: _Path, length: int) -> int:
        try:
            os.truncate(self._files.start_opening(path, os.O_WRONLY), length)
        finally:
            self._files.finish_writing(path)
        return 0

    def adjust(self, path: _Path) -> int | None:
        """The rights and times of other people's files stay as they are."""
        if not path.direct or self._files.is_foreign(path):
            return 0
        if stat.S_ISREG(mode_of(path)):
            self._files.journal.record("opened", path)  # its stamp is about to change
            self.watcher.await_adjustment(path)
        return None

    def make_folder(self, path: _Path, mode: int) -> int:
        self._files.make_folder(path, mode & 0o7777)
        return 0

    def make_node(self, path: _Path, mode: int) -> int:
        self._files.make_special(path, lambda place: os.mknod(place, mode & 0o177777))
        return 0

    def make_symlink(self, target: str, path: _Path) -> int:
        self._files.make_special(path, lambda place: os.symlink(target, place))
        return 0

    def make_link(self, source: _Path, target: _Path) -> int:
        self._files.link(source, target)
        return 0

    def remove_folder(self, path: _Path) -> int:
        self._files.remove_folder(path)
        return 0

    def remove(self, path: _Path, flags: int = 0) -> int:
        (self._files.remove_folder if flags & _REMOVE_FOLDER else self._files.remove)(path)
        return 0

    def rename(self, source: _Path, target: _Path, flags: int = 0) -> int | None:
        if flags & 0xFFFFFFFF & ~_NO_REPLACE:
            fail(errno.EINVAL, source)
        if source.direct and not self._files.is_foreign(source) and self._is_settled(target):
            if not stat.S_ISDIR(mode_of(source)):
                return None
        if flags & _NO_REPLACE and mode_of(self._files.locate(target)):
            fail(errno.EEXIST, target)
        self._files.rename(source, target)
        return 0


def _as_descriptor(value: int) -> int:
    return int.from_bytes(value.to_bytes(8, "little")[:4], "little", signed=True)
