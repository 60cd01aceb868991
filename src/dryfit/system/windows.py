"""The few Windows system calls that the standard library lacks."""

from __future__ import annotations

import _winapi
import ctypes
import msvcrt
import os
import sys

assert sys.platform == "win32"  # which also tells mypy to skip the rest elsewhere

_GENERIC_READ, _FILE_APPEND_DATA = 0x80000000, 4
_SHARE_EVERYTHING, _OPEN_ALWAYS = 7, 4

_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_create_file = _kernel.CreateFileW
_create_file.restype = ctypes.c_ssize_t


def open_to_append(path: str) -> int:
    """`O_APPEND` only seeks before it writes here, so two processes can overwrite each other."""
    access = ctypes.c_ulong(_GENERIC_READ | _FILE_APPEND_DATA)
    handle = _create_file(path, access, _SHARE_EVERYTHING, None, _OPEN_ALWAYS, 0, None)
    if handle == -1:
        raise ctypes.WinError(ctypes.get_last_error())
    return msvcrt.open_osfhandle(handle, os.O_NOINHERIT)


def path_of(descriptor: int) -> str:
    handle = ctypes.c_ssize_t(msvcrt.get_osfhandle(descriptor))
    path = ctypes.create_unicode_buffer(1 << 15)
    if not _kernel.GetFinalPathNameByHandleW(handle, path, len(path), 0):
        raise ctypes.WinError(ctypes.get_last_error())
    return str(path.value)


def is_readable(pipe: int) -> bool:
    try:
        return bool(_winapi.PeekNamedPipe(msvcrt.get_osfhandle(pipe))[0])
    except OSError:  # the other end is closed
        return True
