"""Run the user's code again after a real crash: briefly, silently and with no writing."""

from __future__ import annotations

import builtins
import io
import os
import re
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType
from typing import Any

from dryfit.errors import show_if_debugging
from dryfit.patching import auditing
from dryfit.patching.patches import Patches
from dryfit.tracing import frames

_CHANGES = (
    "open os.chmod os.link os.mkdir os.remove os.rename os.rmdir os.symlink os.truncate os.utime "
    "os.system os.fork os.posix_spawn subprocess.Popen socket.connect sqlite3.connect"
).split()
# Native writers and files that are already open raise no audit event, so they go by name.
_WRITES = re.compile(
    r"(im|p)?write|save(?!_for_|d)|_?dump$|tofile|serialize_file|create_dataset|send(all|to)?$"
    r"|add_(scalar|histogram|image)|commit$"
)
_SECONDS_TO_INSIST = 0.5  # a bare `except` swallows even a Halt


class Halt(BaseException):
    """Ends a rerun. The script's `except Exception` cannot swallow it."""


def harmlessly(work: Callable[[], object], seconds: float) -> None:
    """Give `work` up when it would change a file, or is late. It must be the main thread's."""
    if threading.current_thread() is not threading.main_thread():
        return  # only the main thread can be interrupted
    try:
        with _restrained(seconds):
            work()
    except Halt:
        show_if_debugging()


@contextmanager
def _restrained(seconds: float) -> Iterator[None]:
    patches = Patches()
    with ExitStack() as cleanup:
        cleanup.callback(patches.undo)
        patches.replace(builtins, "print", lambda *_, **__: None)
        patches.replace(sys, "dont_write_bytecode", True)
        patches.on_undo(auditing.listen(_CHANGES, _refuse_change))
        handler = signal.signal(signal.SIGALRM, _halt)
        cleanup.callback(signal.signal, signal.SIGALRM, handler or signal.SIG_DFL)
        timer = signal.setitimer(signal.ITIMER_REAL, seconds, _SECONDS_TO_INSIST)
        cleanup.callback(signal.setitimer, signal.ITIMER_REAL, *timer)
        cleanup.callback(sys.setprofile, sys.getprofile())
        sys.setprofile(_refuse_writer)
        yield


def _halt(*_: object) -> None:
    raise Halt


def _refuse_change(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR):
        return
    if threading.current_thread() is threading.main_thread():
        raise Halt
    # TensorFlow runs Python functions on native threads. The script's own threads go on freely.
    if isinstance(threading.current_thread(), threading._DummyThread):
        raise PermissionError("dryfit changes no file while it explains a crash")


def _refuse_writer(frame: FrameType, event: str, function: Any) -> None:
    if event == "c_call" and _WRITES.match(function.__name__):
        target = getattr(function, "__self__", None)
    elif event == "call" and _WRITES.match(frame.f_code.co_name):
        if frames.owner_of(frame.f_code.co_filename) in ("user", "runtime"):
            return  # plain Python, whose writes are seen further down
        target = frame.f_locals.get("self")
    else:
        return
    in_memory = (
        isinstance(target, (io.StringIO, io.BytesIO)) or "TensorArray" in type(target).__name__
    )
    is_console = target is sys.stdout or target is sys.stderr
    if not in_memory and not is_console and not frames.is_own(frame.f_code.co_filename):
        raise Halt
