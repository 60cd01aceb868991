"""Send `open` and the `os` functions through the portable guard's view of the files."""

from __future__ import annotations

import builtins
import functools
import genericpath
import io
import os
import stat
import sys
import weakref
from typing import Any

from dryfit.guard.portable import listing
from dryfit.guard.portable.files import NOT_FOLLOWING, WRITING, Files, mode_of
from dryfit.patching import auditing
from dryfit.patching.patches import Function, wrap
from dryfit.system import processes

_MODE_FLAGS = {
    "w": os.O_WRONLY | os.O_CREAT | os.O_TRUNC,
    "x": os.O_WRONLY | os.O_CREAT | os.O_EXCL,
    "a": os.O_WRONLY | os.O_CREAT,
    "+": os.O_WRONLY,
}
_INSPECTORS = ("stat", "lstat", "access", "readlink", "getxattr", "listxattr", "chdir")
_ADJUSTERS = ("chmod", "chown", "lchown", "utime", "chflags", "setxattr", "removexattr")
_CLASSES_WITH_ORIGINALS = (  # in Python 3.10, and in 3.13
    ("pathlib", "_NormalAccessor"),
    ("glob", "_Globber"),
    ("glob", "_StringGlobber"),
)
_NEVER_FOLLOW = ("lstat", "readlink", "lchown")


def install(files: Files) -> None:
    guard = _Guard(files)
    wrappers: dict[str, Function] = {
        **dict.fromkeys(_INSPECTORS, guard.inspect),
        **dict.fromkeys(_ADJUSTERS, guard.adjust),
        **dict.fromkeys(("remove", "unlink"), guard.remove),
        **dict.fromkeys(("rename", "replace"), guard.rename),
        "open": guard.open_descriptor,
        "close": guard.close_descriptor,
        "mkdir": guard.make_folder,
        "rmdir": guard.remove_folder,
        "symlink": guard.make_symlink,
        "link": guard.make_link,
        "truncate": guard.truncate,
        "listdir": functools.partial(listing.list_names, files),
        "scandir": functools.partial(listing.list_entries, files),
    }
    for name, wrapper in wrappers.items():
        if hasattr(os, name):
            wrap(os, name, wrapper)
    wrap(builtins, "open", guard.open_file)
    _rebind_early_imports()
    if os.name == "nt":
        _avoid_windows_shortcuts()
    auditing.listen(("open", "tempfile.mkdtemp", "mmap.__new__"), guard.audit)
    sys.dont_write_bytecode = True  # the import system writes below all of these patches


def _rebind_early_imports() -> None:
    """Modules imported so far kept the originals, as in `from builtins import open as _open`."""
    replaced: list[Any] = [*vars(os).values(), builtins.open]
    patched = {id(new.__wrapped__): new for new in replaced if hasattr(new, "__wrapped__")}
    # The guard itself calls `ntpath.realpath`.
    untouched = [sys.modules.get(name) for name in ("posix", "nt", "_io", "ntpath")]
    owners: list[Any] = [
        module
        for name, module in list(sys.modules.items())
        if name.partition(".")[0] in sys.stdlib_module_names and module not in untouched
    ]
    for module, holder in _CLASSES_WITH_ORIGINALS:
        if hasattr(sys.modules.get(module), holder):
            owners.append(getattr(sys.modules[module], holder))
    for owner in owners:
        for name, value in list(getattr(owner, "__dict__", {}).items()):
            function = value.__func__ if type(value) is staticmethod else value
            if id(function) in patched:
                setattr(owner, name, patched[id(function)])


def _avoid_windows_shortcuts() -> None:
    """On Windows, these call the system directly. Their plain forms go through the patches."""
    vars(sys.modules["_winapi"]).pop("CopyFile2", None)  # `shutil.copy2` uses it if it is there
    for name in ("exists", "lexists", "isdir", "isfile", "islink"):
        if hasattr(genericpath, name):
            setattr(os.path, name, getattr(genericpath, name))


class _Guard:
    def __init__(self, files: Files) -> None:
        self._files = files
        self._being_written: dict[int, str] = {}
        processes.after_fork(self._being_written.clear)

    def _resolve(self, path: Any, folder: int | None = None, *, follow: bool = False) -> str:
        name = path if isinstance(path, int) else os.fsdecode(path)
        return self._files.resolve(name, folder, follow=follow)

    def inspect(self, original: Function, path: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(path, int) or not path or not self._files.has_changes():
            return original(path, *args, **kwargs)
        follow = kwargs.get("follow_symlinks", original.__name__ not in _NEVER_FOLLOW)
        place = self._files.locate(self._resolve(path, kwargs.get("dir_fd"), follow=follow))
        return _as_named(path, original, place, *args, **kwargs)

    def adjust(self, original: Function, path: Any, *args: Any, **kwargs: Any) -> None:
        """The rights and times of other people's files stay as they are."""
        follow = kwargs.get("follow_symlinks", original.__name__ not in _NEVER_FOLLOW)
        place = self._files.locate(self._resolve(path, kwargs.get("dir_fd"), follow=follow))
        if not self._files.is_foreign(place):
            _as_named(path, original, path if isinstance(path, int) else place, *args, **kwargs)
            if place in self._files.journal.made:
                self._files.restamp(place)

    def open_file(
        self, original: Function, file: Any, mode: str = "r", *args: Any, **kw: Any
    ) -> Any:
        # An opener goes through `os.open` by itself.
        if isinstance(file, int) or kw.get("opener") or not isinstance(mode, str):
            self._files.excused.add(id(file))
            try:
                opened = original(file, mode, *args, **kw)
            finally:
                self._files.excused.discard(id(file))
        else:
            flags = functools.reduce(int.__or__, (_MODE_FLAGS.get(letter, 0) for letter in mode), 0)
            opened = self._open(lambda place: original(place, mode, *args, **kw), file, flags)
            _raw(opened).name = os.fspath(file)
        if _raw(opened).closefd and opened.fileno() in self._being_written:
            self._watch_close(_raw(opened))
        return opened

    def open_descriptor(
        self, original: Function, path: Any, flags: int, mode: int = 0o777, *, dir_fd: Any = None
    ) -> Any:
        return self._open(lambda at: original(at, flags, mode, dir_fd=dir_fd), path, flags, dir_fd)

    def _open(self, call: Function, name: Any, flags: int, folder: int | None = None) -> Any:
        files = self._files
        if not flags & WRITING and not files.has_changes():
            return call(name)
        path = self._resolve(name, folder, follow=not flags & NOT_FOLLOWING)
        place = files.locate(path)
        if not flags & WRITING:  # keep the name where possible: tracing records it
            unchanged = folder is None and files.agrees(os.fsdecode(name), place)
            return _as_named(name, call, name if unchanged else place)
        place = _as_named(name, files.start_opening, path, flags)
        try:
            opened = _as_named(name, call, place)
        except BaseException:
            files.finish_writing(path)
            raise
        self._being_written[opened if isinstance(opened, int) else opened.fileno()] = path
        return opened

    def _watch_close(self, raw: Any) -> None:
        reference, descriptor = weakref.ref(raw), raw.fileno()

        def close() -> None:
            if (file := reference()) is not None and not file.closed:
                self.close_descriptor(lambda _: io.FileIO.close(file), descriptor)

        raw.close = close

    def close_descriptor(self, original: Function, fd: int) -> None:
        path = self._being_written.pop(fd, None)
        original(fd)
        if path:
            self._files.finish_writing(path)

    def truncate(self, original: Function, path: Any, length: int) -> None:
        if isinstance(path, int):
            original(path, length)
        else:
            with open(path, "r+b") as file:
                file.truncate(length)

    def make_folder(self, _: Function, path: Any, mode: int = 0o777, *, dir_fd: Any = None) -> None:
        _as_named(path, self._files.make_folder, self._resolve(path, dir_fd), mode)

    def remove_folder(self, _: Function, path: Any, *, dir_fd: Any = None) -> None:
        _as_named(path, self._files.remove_folder, self._resolve(path, dir_fd))

    def remove(self, _: Function, path: Any, *, dir_fd: Any = None) -> None:
        _as_named(path, self._files.remove, self._resolve(path, dir_fd))

    def rename(
        self, _: Function, src: Any, dst: Any, src_dir_fd: Any = None, dst_dir_fd: Any = None
    ) -> None:
        source, target = self._resolve(src, src_dir_fd), self._resolve(dst, dst_dir_fd)
        _as_named(src, self._files.rename, source, target)

    def make_symlink(
        self, original: Function, src: Any, dst: Any, *args: Any, dir_fd: Any = None, **kwargs: Any
    ) -> None:
        path = self._resolve(dst, dir_fd)
        _as_named(
            dst, self._files.make_special, path, lambda at: original(src, at, *args, **kwargs)
        )

    def make_link(self, _: Function, src: Any, dst: Any, **kwargs: Any) -> None:
        source = self._resolve(src, kwargs.get("src_dir_fd"))
        _as_named(dst, self._files.link, source, self._resolve(dst, kwargs.get("dst_dir_fd")))

    def audit(self, event: str, args: tuple[Any, ...]) -> None:
        if event == "open":
            if args[2] & WRITING and not isinstance(args[0], int):
                self._refuse_unrouted(args[0])
        elif event == "tempfile.mkdtemp":
            self._files.temporary_names.add(os.path.basename(os.fsdecode(args[0])))
        elif event == "mmap.__new__":  # it can be written long after it is closed
            self._being_written.pop(args[0], None)

    def _refuse_unrouted(self, name: Any) -> None:
        """`io.FileIO` and references kept by extensions get round the patches."""
        if id(name) in self._files.excused or self._files.run.catches_native_writes:
            return
        path = self._resolve(name, follow=True)
        if stat.S_ISREG(mode_of(path)) and self._files.is_foreign(path):
            self._files.refuse(path, "dryfit cannot redirect this kind of write")
        if not mode_of(path) and not self._files.is_free(path):
            if not self._files.journal.is_ours(path):
                self._files.journal.record("opened", path)


def _raw(file: Any) -> Any:
    file = getattr(file, "buffer", file)
    return getattr(file, "raw", file)


def _as_named(name: Any, call: Function, /, *args: Any, **kwargs: Any) -> Any:
    """Errors name the path as the script spelled it."""
    try:
        return call(*args, **kwargs)
    except InterruptedError:  # a signal came while the call waited for the keeper
        return _as_named(name, call, *args, **kwargs)
    except OSError as error:
        if error.filename is not None and not isinstance(name, int):
            error.filename = os.fspath(name)
        raise
