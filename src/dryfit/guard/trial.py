"""Try each guard's kernel part with nothing in it. This runs in a process of its own."""

from __future__ import annotations

import contextlib
import errno
import os
import stat

from dryfit.guard import overlay
from dryfit.guard.config import RunConfig, is_within
from dryfit.guard.kernel import KernelGuard
from dryfit.system import linux

_ADMIN = "an administrator can allow them with"
# A kernel setting, the value that forbids user namespaces, and what to do about it.
_RESTRICTIONS = (
    (
        "kernel/apparmor_restrict_unprivileged_userns",
        "1",
        f"AppArmor restricts user namespaces; {_ADMIN} a profile for this Python that has the"
        " `userns` rule, or with `sysctl kernel.apparmor_restrict_unprivileged_userns=0`",
    ),
    (
        "kernel/unprivileged_userns_clone",
        "0",
        f"user namespaces are switched off; {_ADMIN} `sysctl kernel.unprivileged_userns_clone=1`",
    ),
)
_NONE_LEFT = f"no user namespace is left; {_ADMIN} a higher `sysctl user.max_user_namespaces`"
_IN_A_CONTAINER = "this container forbids mounts; start it with `--cap-add SYS_ADMIN` to allow them"


def try_overlay(run: RunConfig) -> dict[str, list[str]]:
    """Returns the `obstacles` that a script would soon meet, and lesser `caveats`.

    Raises OSError, with a reason that a person can act on, if there can be no overlay at all.
    """
    folder, mounts = os.getcwd(), linux.mount_table()
    wanted = [path for path in map(_folder_of, (folder, *run.likely)) if os.access(path, os.W_OK)]
    is_shared = _is_shared(folder)

    def kind_of(path: str) -> str:
        return mounts[max((top for top in mounts if is_within(path, top)), key=len)].filesystem

    try:
        view = overlay.enter(run)
    except overlay.UnfitScratch:
        disk = os.path.dirname(os.path.dirname(run.folder))
        problem = f"the file system of {disk} ({kind_of(disk)}) cannot hold an overlay's copies"
        raise OSError(0, f"{problem}; point TMPDIR at a local disk") from None
    except OSError as error:
        raise OSError(0, _restriction(error) or error.strerror) from None
    frozen = [path for path in wanted if _is_read_only(path)]
    obstacles = [
        f"the file system of {path} ({kind_of(path)}) cannot be overlaid; work on a local disk"
        for path in frozen[:1]
    ]
    if frozen[:1] == [folder]:
        raise OSError(0, obstacles[0])
    if is_shared and not view.privileged:
        obstacles.append(
            "the working folder belongs to another user or group, so writes would fail"
        )
    listed = ", ".join(view.read_only[:3]) + " and more" * (len(view.read_only) > 3)
    caveats = [f"Read-only during the check, as no overlay fits: {listed}."] if listed else []
    return {"obstacles": obstacles, "caveats": caveats}


def try_catching(run: RunConfig) -> dict[str, list[str]]:
    """Raises OSError unless a write that no patch sees leaves its file as it was."""
    path = os.path.join(os.path.dirname(run.folder), "trial")
    with open(path, "wb") as file:
        file.write(b"kept")
    guard = KernelGuard(run)
    if (child := os.fork()) == 0:
        try:
            guard.enter()
            os.write(os.open(path, os.O_WRONLY | os.O_TRUNC), b"lost")
            os._exit(0)
        finally:
            os._exit(1)
    guard.serve()
    status = os.waitpid(child, 0)[1]
    with open(path, "rb") as file:
        if status or file.read() != b"kept":
            raise OSError(0, "this kernel does not let one process answer another's system calls")
    return {}


def _folder_of(path: str) -> str:
    """The path itself, or the folder in which it lies or would be made."""
    return path if os.path.isdir(path) or path == "/" else _folder_of(os.path.dirname(path))


def _is_read_only(path: str) -> bool:
    return os.path.exists(path) and bool(os.statvfs(path).f_flag & os.ST_RDONLY)


def _is_shared(folder: str) -> bool:
    """Whether files here are likely to have an owner or group that a user namespace lacks."""
    status = os.stat(folder)
    is_ours = (status.st_uid, status.st_gid) == (os.geteuid(), os.getegid())
    return not is_ours and os.access(folder, os.W_OK) and not status.st_mode & stat.S_ISVTX


def _restriction(error: OSError) -> str | None:
    if error.errno == errno.ENOSPC and str(error.strerror).startswith("unshare"):
        return _NONE_LEFT
    if not isinstance(error, PermissionError):
        return None
    in_a_container = os.path.exists("/.dockerenv") or os.path.exists("/run/.containerenv")
    advice = [_IN_A_CONTAINER] * in_a_container
    for name, forbidding, remedy in _RESTRICTIONS:
        with contextlib.suppress(OSError), open(f"/proc/sys/{name}", encoding="ascii") as file:
            if file.read().strip() == forbidding:
                advice.append(remedy)
    return ". Also, ".join(advice) or None
