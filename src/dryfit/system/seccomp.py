"""Linux's seccomp notifications: one process answers the system calls of others."""

from __future__ import annotations

import contextlib
import ctypes
import errno
import os
import struct
from collections.abc import Collection, Mapping
from typing import NamedTuple

from dryfit.system import linux

# Each call's number on x86-64 and on 64-bit Arm, which has only the newer forms.
_NUMBERS: dict[str, tuple[int, int | None]] = {
    "chmod": (90, None),
    "chown": (92, None),
    "creat": (85, None),
    "fchmod": (91, 52),
    "fchmodat": (268, 53),
    "fchmodat2": (452, 452),
    "fchown": (93, 55),
    "fchownat": (260, 54),
    "fremovexattr": (199, 16),
    "fsetxattr": (190, 7),
    "futimesat": (261, None),
    "io_uring_setup": (425, 425),
    "lchown": (94, None),
    "link": (86, None),
    "linkat": (265, 37),
    "lremovexattr": (198, 15),
    "lsetxattr": (189, 6),
    "mkdir": (83, None),
    "mkdirat": (258, 34),
    "mknod": (133, None),
    "mknodat": (259, 33),
    "open": (2, None),
    "open_by_handle_at": (304, 265),
    "openat": (257, 56),
    "openat2": (437, 437),
    "removexattr": (197, 14),
    "removexattrat": (466, 466),
    "rename": (82, None),
    "renameat": (264, 38),
    "renameat2": (316, 276),
    "rmdir": (84, None),
    "seccomp": (317, 277),
    "setxattr": (188, 5),
    "setxattrat": (463, 463),
    "symlink": (88, None),
    "symlinkat": (266, 36),
    "truncate": (76, 45),
    "unlink": (87, None),
    "unlinkat": (263, 35),
    "utime": (132, None),
    "utimensat": (280, 88),
    "utimes": (235, None),
}
_MACHINES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}  # column, and audit code

_LOAD, _IF_EQUAL, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x45, 0x06
_NUMBER_AT, _MACHINE_AT, _ARGUMENTS_AT = 0, 4, 16
_ALLOW, _NOTIFY, _FAIL = 0x7FFF0000, 0x7FC00000, 0x00050000
_SET_FILTER, _KEEP_SPEED, _NEW_LISTENER, _IGNORE_SIGNALS = 1, 4, 8, 32
_RECEIVE, _SEND, _ADD_DESCRIPTOR = 0xC0502100, 0xC0182101, 0x40182103
_LET_THROUGH = 1
_LONGEST_PATH = 4096


def numbers(machine: str) -> dict[str, int]:
    if machine not in _MACHINES:
        raise OSError(errno.ENOSYS, f"dryfit does not know the system calls of {machine}")
    column = _MACHINES[machine][0]
    return {name: number for name, row in _NUMBERS.items() if (number := row[column]) is not None}


def listen(
    calls: Collection[str], only_if: Mapping[str, tuple[int, int]], missing: Collection[str]
) -> int:
    """Send this process's `calls`, and those of its children, to the descriptor that is returned.

    `only_if` gives an argument's position and some bits, one of which it must have.
    The `missing` calls fail as they do on an older kernel.
    """
    machine = os.uname().machine
    known = numbers(machine)
    steps = [(_LOAD, 0, 0, _MACHINE_AT), (_IF_EQUAL, 1, 0, _MACHINES[machine][1])]
    steps += [(_RETURN, 0, 0, _FAIL | errno.ENOSYS), (_LOAD, 0, 0, _NUMBER_AT)]
    for name in sorted(known.keys() & {*calls, *missing}):
        body = [(_RETURN, 0, 0, _NOTIFY if name in calls else _FAIL | errno.ENOSYS)]
        if name in only_if:
            position, bits = only_if[name]
            test = [(_LOAD, 0, 0, _ARGUMENTS_AT + 8 * position), (_IF_ANY_BIT, 0, 1, bits)]
            body = [*test, *body, (_RETURN, 0, 0, _ALLOW)]
        steps += [(_IF_EQUAL, 0, len(body), known[name]), *body]
    steps.append((_RETURN, 0, 0, _ALLOW))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    linux.forgo_new_privileges()
    flags = _NEW_LISTENER | _KEEP_SPEED
    with contextlib.suppress(OSError):  # the last flag came with Linux 5.19
        return linux.call(
            "syscall", known["seccomp"], _SET_FILTER, flags | _IGNORE_SIGNALS, program
        )
    return linux.call("syscall", known["seccomp"], _SET_FILTER, flags, program)


class Request(NamedTuple):
    """A system call that waits for its answer."""

    listener: int
    serial: int
    thread: int
    number: int
    arguments: tuple[int, ...]

    def text_at(self, address: int) -> str:
        memory = os.open(f"/proc/{self.thread}/mem", os.O_RDONLY)
        try:
            return os.fsdecode(os.pread(memory, _LONGEST_PATH, address).partition(b"\0")[0])
        finally:
            os.close(memory)

    def give(self, descriptor: int, *, inheritable: bool) -> int:
        """Copy a descriptor into the caller. Returns its number there."""
        flags = 0 if inheritable else os.O_CLOEXEC
        fields = struct.pack("QIIII", self.serial, 0, descriptor, 0, flags)
        return linux.call("ioctl", self.listener, _ADD_DESCRIPTOR, fields)

    def answer(self, result: int | None) -> None:
        """A negative result is an error's number. With None, the kernel carries the call out."""
        value, error = max(result or 0, 0), min(result or 0, 0)
        fields = struct.pack("QqiI", self.serial, value, error, _LET_THROUGH * (result is None))
        with contextlib.suppress(OSError):  # the caller was killed meanwhile
            linux.call("ioctl", self.listener, _SEND, fields)


def receive(listener: int) -> Request | None:
    """None if the caller was killed meanwhile."""
    fields = ctypes.create_string_buffer(80)
    try:
        linux.call("ioctl", listener, _RECEIVE, ctypes.addressof(fields))
    except OSError:
        return None
    serial, thread, _, number, _, _, *arguments = struct.unpack("QIIiIQ6Q", fields.raw)
    return Request(listener, serial, thread, number, tuple(arguments))
