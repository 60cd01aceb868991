"""The kernel's guard: a private view of every file system, in which writes go to scratch.

The view starts empty and only overlays, copies and read-only mounts are put in it, so whatever
is overlooked is missing rather than writable.
"""

from __future__ import annotations

import contextlib
import errno
import itertools
import json
import os
import stat
from collections import deque
from collections.abc import Iterator, Sequence

from dryfit.guard.config import RunConfig, is_within
from dryfit.system import linux

_KERNEL_FOLDERS = ("/proc", "/sys", "/dev")
_SHARED_MEMORY = "/dev/shm"
_LARGEST_COPY = 16 << 20
_ALL_COPIES = 64 << 20
_REMOTE = ("nfs", "lustre", "gpfs", "beegfs", "ceph", "cifs", "smb")
_FOLDERS_SEARCHED, _ENTRIES_SEARCHED = 100, 1000


class UnfitScratch(OSError):
    """The scratch folder's file system cannot be an overlay's upper layer, as NFS cannot."""


def enter(run: RunConfig) -> View:
    """Move this process into the guarded view."""
    folder = os.getcwd()
    view = View(run, privileged=linux.enter_private_mounts())
    view.build()
    with open(os.path.join(run.layers, "kept.json"), "w", encoding="utf-8") as file:
        json.dump(view.kept, file)
    with open(os.path.join(run.layers, "uppers.json"), "w", encoding="utf-8") as file:
        json.dump(view.uppers, file)
    linux.switch_root(view.root)
    os.chdir(folder)
    return view


class View:
    def __init__(self, run: RunConfig, *, privileged: bool) -> None:
        self.root = os.path.join(run.layers, "root")
        self.uppers: dict[str, str] = {}  # for each covered path, where its changes land
        self.read_only: list[str] = []  # what the user may be able to write, but no overlay fits
        self.handles: list[int] = []  # one for each overlay, with which to refresh it
        self.kept: dict[str, str] = {}  # allowed paths to copy out afterwards, and from where
        self._run = run
        self.privileged = privileged
        self._mounts = linux.mount_table()
        self._layer_count = 0
        disk = os.statvfs(run.layers)
        self._copy_budget = min(_ALL_COPIES, disk.f_bavail * disk.f_frsize // 10)

    def build(self) -> None:
        os.makedirs(self.root)
        self._test_scratch()
        for path in sorted({"/", _SHARED_MEMORY, *_KERNEL_FOLDERS, *self._mounts}):
            if self._is_reachable(path):
                self._add(path)
        self._pass_sockets_and_pipes()
        self._open_allowed()
        for path in self._run.edited:  # a mount, since a write might land in an open folder
            linux.bind(self._run.copies + path, self.root + path)

    def _test_scratch(self) -> None:
        """Otherwise every folder would fail to be overlaid, and end up read-only."""
        empty = self._new_layer()
        try:
            self._mount(empty, empty, self._new_layer())
        except OSError as error:
            if error.errno in (errno.EPERM, errno.ENODEV):
                raise OSError(
                    0, "this kernel has no overlays for users; 5.13 or later has"
                ) from None
            raise UnfitScratch(*error.args) from None

    def _open_allowed(self) -> None:
        """A mounted file could not be replaced, and a script may test whether a folder exists."""
        run = self._run
        caches = (*run.caches, *run.entries_of_mixed_caches())
        allowed = sorted({*caches, *run.allowed, run.evidence, run.shared})
        folders = [path for path in allowed if os.path.isdir(path)]
        for path in allowed:
            if path in folders:
                linux.bind(path, self.root + path)
            elif not any(is_within(path, folder) for folder in folders):
                self._keep_later(path)
        for folder in run.mixed_caches:
            self._keep_later(folder)

    def _keep_later(self, path: str) -> None:
        top = max((top for top in self.uppers if is_within(path, top)), key=len, default=None)
        if top is not None:
            written = os.path.join(self.uppers[top], os.path.relpath(path, top))
            self.kept[path] = os.path.normpath(written)

    def _is_reachable(self, path: str) -> bool:
        return os.path.exists(self.root + path) and not os.path.islink(path)

    def _add(self, path: str) -> None:
        mount = self._mounts.get(path)
        if path in _KERNEL_FOLDERS:
            linux.bind(path, self.root + path)
        elif _belongs_to_kernel(path):
            return
        elif mount and mount.read_only:
            linux.bind_read_only(path, self.root + path)
        elif os.path.isdir(path):
            self._cover_folder(path)
        elif os.path.exists(path):
            self._cover_mounted_file(path)

    def _cover_folder(self, path: str) -> None:
        try:
            self._overlay(path)
        except OSError:
            if os.access(path, os.R_OK | os.X_OK) and self._has_mounts_beneath(path):
                self._rebuild(path)
            else:
                self._freeze(path)

    def _has_mounts_beneath(self, path: str) -> bool:
        return any(other != path and is_within(other, path) for other in self._mounts)

    def _new_layer(self) -> str:
        self._layer_count += 1
        layer = os.path.join(self._run.layers, str(self._layer_count))
        os.mkdir(layer)
        return layer

    def _overlay(self, path: str) -> None:
        layer = self._new_layer()
        if path == _SHARED_MEMORY:  # batches pass through here, and must not go to disk
            linux.mount("tmpfs", layer, "mode=700")
        self.uppers[path] = self._mount(path, self.root + path, layer)
        with contextlib.suppress(OSError):
            self.handles.append(linux.handle_of_mount(self.root + path))

    def _mount(self, lower: str, target: str, layer: str) -> str:
        """Returns the folder in `layer` where the changes land."""
        upper, work = os.path.join(layer, "upper"), os.path.join(layer, "work")
        os.mkdir(upper)
        os.mkdir(work)
        self._prepare_upper(lower, upper)
        # Without `volatile`, unmounting would flush the whole disk.
        options = f"lowerdir={_escape(lower)},upperdir={_escape(upper)},workdir={_escape(work)}"
        options += ",volatile,index=off,metacopy=off"
        try:
            renames = "redirect_dir=on" if self.privileged else "userxattr"
            linux.mount("overlay", target, f"{options},{renames}")
        except PermissionError:  # root, but only of a container's user namespace
            linux.mount("overlay", target, f"{options},userxattr")
        if os.statvfs(target).f_flag & os.ST_RDONLY:  # how the kernel makes do with a poor layer
            raise OSError(errno.EROFS, os.strerror(errno.EROFS))
        return upper

    def _prepare_upper(self, path: str, upper: str) -> None:
        """Make the folders on the way to likely outputs.

        In a user namespace the kernel cannot copy up a folder that someone else owns, as the
        `/scratch/team` of `/scratch/team/me` is, and then nothing under it can be written.
        """
        folders = {path}
        for likely in [] if self.privileged else self._run.likely:
            while likely != path and is_within(likely, path):
                folders.add(likely)
                likely = os.path.dirname(likely)
        copies = {
            real: os.path.join(upper, os.path.relpath(real, path))
            for real in sorted(folders)
            if os.path.isdir(real)
        }
        for copy in copies.values():
            os.makedirs(copy, exist_ok=True)
        for real, copy in copies.items():
            _imitate(real, copy)

    def _rebuild(self, path: str) -> None:
        """Cover a folder entry by entry, since the mounts beneath it forbid one overlay."""
        copy = self._new_layer()
        linux.bind(copy, self.root + path)
        self.uppers[path] = copy
        for name in os.listdir(path):
            with contextlib.suppress(FileNotFoundError, PermissionError):
                self._rebuild_entry(os.path.join(path, name), os.path.join(copy, name))
        _imitate(path, copy)

    def _rebuild_entry(self, path: str, copy: str) -> None:
        mode = os.lstat(path).st_mode
        covered_later = path in self._mounts or path in _KERNEL_FOLDERS
        if stat.S_ISLNK(mode):
            os.symlink(os.readlink(path), copy)
        elif stat.S_ISDIR(mode):
            os.mkdir(copy)
            if not covered_later:
                self._cover_folder(path)
        elif covered_later or not self._copy_file(path, copy):
            open(copy, "wb").close()
            if not covered_later:
                self._freeze(path)

    def _cover_mounted_file(self, path: str) -> None:
        copy = os.path.join(self._new_layer(), "file")
        if self._copy_file(path, copy):
            linux.bind(copy, self.root + path)
            self.uppers[path] = copy
        else:
            self._freeze(path)

    def _copy_file(self, path: str, copy: str) -> bool:
        status = os.stat(path)
        affordable = status.st_size <= min(_LARGEST_COPY, self._copy_budget)
        if not (stat.S_ISREG(status.st_mode) and affordable and os.access(path, os.R_OK | os.W_OK)):
            return False
        with open(path, "rb") as source, open(copy, "wb") as target:
            self._copy_budget -= target.write(source.read())
        _imitate(path, copy)
        return True

    def _freeze(self, path: str) -> None:
        linux.bind_read_only(path, self.root + path)
        is_remote = path in self._mounts and self._mounts[path].filesystem.startswith(_REMOTE)
        is_writable = os.access(path, os.W_OK) and (os.path.isdir(path) or os.path.isfile(path))
        if is_remote or is_writable:
            self.read_only.append(path)

    def _pass_sockets_and_pipes(self) -> None:
        """An overlay shows these, but not what is behind them. Name lookups and CUDA need some."""
        for path in map(os.path.realpath, (*linux.socket_files(), *_pipes_near(self._run.likely))):
            with contextlib.suppress(OSError):
                if stat.S_ISSOCK(mode := os.stat(path).st_mode) or stat.S_ISFIFO(mode):
                    linux.bind(path, self.root + path)


def _pipes_near(paths: Sequence[str]) -> Iterator[str]:
    """What may be a named pipe: the paths, and the special files in them and near the script."""
    yield from paths
    here = os.getcwd()
    waiting = deque([here, *(path for path in paths if path != here and os.path.isdir(path))])
    for _ in range(_FOLDERS_SEARCHED):
        folder = waiting.popleft() if waiting else ""
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            for entry in itertools.islice(entries, _ENTRIES_SEARCHED):
                if entry.is_dir(follow_symlinks=False):
                    if is_within(folder, here) and entry.name[0] != ".":
                        waiting.append(entry.path)
                elif not entry.is_file(follow_symlinks=False) and not entry.is_symlink():
                    yield entry.path


def _belongs_to_kernel(path: str) -> bool:
    within = any(is_within(path, folder) for folder in _KERNEL_FOLDERS)
    return within and not is_within(path, _SHARED_MEMORY)


def _escape(path: str) -> str:
    return path.replace("\\", "\\\\").replace(",", "\\,").replace(":", "\\:")


def _imitate(real: str, copy: str) -> None:
    """Give `copy` the times of `real`, and the same rights for this user."""
    status = os.stat(real)
    mode = stat.S_IMODE(status.st_mode)
    try:
        os.chown(copy, status.st_uid, status.st_gid)
    except OSError:
        rights = sum(right for right in (os.R_OK, os.W_OK, os.X_OK) if os.access(real, right))
        mode = mode & ~stat.S_IRWXU | rights << 6
    os.chmod(copy, mode)
    os.utime(copy, ns=(status.st_atime_ns, status.st_mtime_ns))
