"""The few Linux system calls that the standard library lacks, and the mount table."""

from __future__ import annotations

import contextlib
import ctypes
import os
import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

_CLONE_NEWNS, _CLONE_NEWUSER = 0x20000, 0x10000000
_MS_BIND, _MS_MOVE, _MS_REC, _MS_PRIVATE = 0x1000, 0x2000, 0x4000, 0x40000
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER, _PR_SET_NO_NEW_PRIVS = 1, 36, 38
_SYS_FSCONFIG, _SYS_FSPICK, _FSPICK_CLOEXEC, _FSCONFIG_RECONFIGURE = 431, 433, 1, 7
_IN_ATTRIB, _IN_CLOSE_WRITE, _IN_MASK_ADD, _IN_ONESHOT = 0x4, 0x8, 0x20000000, 0x80000000
_SYS_MOUNT_SETATTR, _AT_FDCWD, _AT_RECURSIVE, _MOUNT_ATTR_RDONLY = 442, -100, 0x8000, 1

_libc = ctypes.CDLL(None, use_errno=True)


class Mount(NamedTuple):
    path: str
    filesystem: str
    read_only: bool


def call(name: str, *args: int | str | bytes | None) -> int:
    """Call a function of the C library that fails with -1."""
    converted = [
        ctypes.c_long(arg) if isinstance(arg, int) else arg if arg is None else os.fsencode(arg)
        for arg in args
    ]
    result: int = getattr(_libc, name)(*converted)
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{name}: {os.strerror(number)}")
    return result


def mount_table() -> dict[str, Mount]:
    """The topmost mount at each mount point."""
    table = {}
    with open("/proc/self/mountinfo", "rb") as file:
        for line in file:
            fields = line.split()
            path = os.fsdecode(re.sub(rb"\\(\d{3})", lambda m: bytes([int(m[1], 8)]), fields[4]))
            filesystem = fields[fields.index(b"-") + 1].decode()
            table[path] = Mount(path, filesystem, b"ro" in fields[5].split(b","))
    return table


def socket_files() -> set[str]:
    with open("/proc/net/unix", "rb") as file:
        rows = [line.rstrip(b"\n").split(None, 7) for line in file]
    return {os.fsdecode(row[7]) for row in rows if len(row) == 8 and row[7].startswith(b"/")}


def enter_private_mounts() -> bool:
    """Leave the machine's mount namespace. Returns whether that needed no user namespace.

    Root avoids one where it can: inside, it would lose its access to other users' files.
    """
    try:
        call("unshare", _CLONE_NEWNS)
        privileged = True
    except PermissionError:
        _enter_user_namespace()
        privileged = False
    call("mount", None, "/", None, _MS_REC | _MS_PRIVATE, None)
    return privileged


def _enter_user_namespace() -> None:
    user, group = os.geteuid(), os.getegid()
    call("unshare", _CLONE_NEWUSER | _CLONE_NEWNS)
    maps = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
    for name, text in maps.items():
        with open(f"/proc/self/{name}", "w") as file:
            file.write(text)


def mount(filesystem: str, target: str, options: str) -> None:
    call("mount", "dryfit", target, filesystem, 0, options)


def bind(source: str, target: str) -> None:
    call("mount", source, target, None, _MS_BIND | _MS_REC, None)


def bind_read_only(source: str, target: str) -> None:
    """Everything mounted beneath `source` comes along, and is read-only too."""
    bind(source, target)
    attributes = bytes((ctypes.c_uint64 * 4)(_MOUNT_ATTR_RDONLY))
    arguments = (_AT_FDCWD, target, _AT_RECURSIVE, attributes, len(attributes))
    call("syscall", _SYS_MOUNT_SETATTR, *arguments)


def handle_of_mount(path: str) -> int:
    return call("syscall", _SYS_FSPICK, _AT_FDCWD, path, _FSPICK_CLOEXEC)


def forget_lookups(handle: int) -> None:
    """A remount that changes no option makes the kernel drop what it remembers of the names."""
    call("syscall", _SYS_FSCONFIG, handle, _FSCONFIG_RECONFIGURE, None, None, 0)


def switch_root(root: str) -> None:
    os.chdir(root)
    call("mount", ".", "/", None, _MS_MOVE, None)
    os.chroot(".")


def adopt_orphans() -> None:
    call("prctl", _PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def signal_when_parent_dies(number: int) -> None:
    call("prctl", _PR_SET_PDEATHSIG, number, 0, 0, 0)


def forgo_new_privileges() -> None:
    call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)


class FileWatcher:
    """Tells once of each awaited event, through inotify. Past the user's quota it tells nothing."""

    def __init__(self) -> None:
        self.descriptor = call("inotify_init1", os.O_NONBLOCK | os.O_CLOEXEC)
        self._awaited: dict[int, list[str]] = {}

    def await_close(self, path: str) -> None:
        self._await(path, _IN_CLOSE_WRITE)

    def await_adjustment(self, path: str) -> None:
        self._await(path, _IN_ATTRIB)

    def news(self) -> Iterator[str]:
        with contextlib.suppress(BlockingIOError):
            while True:
                for watch, *_ in struct.iter_unpack("iIII", os.read(self.descriptor, 4096)):
                    yield from self._awaited.pop(watch, ())

    def _await(self, path: str, event: int) -> None:
        with contextlib.suppress(OSError):
            mask = event | _IN_MASK_ADD | _IN_ONESHOT
            watch = call("inotify_add_watch", self.descriptor, path, mask)
            self._awaited.setdefault(watch, []).append(path)
