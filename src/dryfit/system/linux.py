"""The few Linux system calls that the standard library lacks, and the mount table."""

from __future__ import annotations

import ctypes
import os
import re
from typing import NamedTuple

_CLONE_NEWNS, _CLONE_NEWUSER = 0x20000, 0x10000000
_MS_BIND, _MS_MOVE, _MS_REC, _MS_PRIVATE = 0x1000, 0x2000, 0x4000, 0x40000
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_SYS_MOUNT_SETATTR, _AT_FDCWD, _AT_RECURSIVE, _MOUNT_ATTR_RDONLY = 442, -100, 0x8000, 1

_libc = ctypes.CDLL(None, use_errno=True)


class Mount(NamedTuple):
    path: str
    filesystem: str
    read_only: bool


def _call(name: str, *args: int | str | bytes | None) -> None:
    converted = [
        ctypes.c_long(arg) if isinstance(arg, int) else arg and os.fsencode(arg) for arg in args
    ]
    if getattr(_libc, name)(*converted) < 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{name}: {os.strerror(number)}")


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
        _call("unshare", _CLONE_NEWNS)
        privileged = True
    except PermissionError:
        _enter_user_namespace()
        privileged = False
    _call("mount", None, "/", None, _MS_REC | _MS_PRIVATE, None)
    return privileged


def _enter_user_namespace() -> None:
    user, group = os.geteuid(), os.getegid()
    _call("unshare", _CLONE_NEWUSER | _CLONE_NEWNS)
    maps = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
    for name, text in maps.items():
        with open(f"/proc/self/{name}", "w") as file:
            file.write(text)


def mount(filesystem: str, target: str, options: str) -> None:
    _call("mount", "dryfit", target, filesystem, 0, options)


def bind(source: str, target: str) -> None:
    _call("mount", source, target, None, _MS_BIND | _MS_REC, None)


def bind_read_only(source: str, target: str) -> None:
    """Everything mounted beneath `source` comes along, and is read-only too."""
    bind(source, target)
    attributes = bytes((ctypes.c_uint64 * 4)(_MOUNT_ATTR_RDONLY))
    arguments = (_AT_FDCWD, target, _AT_RECURSIVE, attributes, len(attributes))
    _call("syscall", _SYS_MOUNT_SETATTR, *arguments)


def switch_root(root: str) -> None:
    os.chdir(root)
    _call("mount", ".", "/", None, _MS_MOVE, None)
    os.chroot(".")


def adopt_orphans() -> None:
    _call("prctl", _PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def signal_when_parent_dies(number: int) -> None:
    _call("prctl", _PR_SET_PDEATHSIG, number, 0, 0, 0)
