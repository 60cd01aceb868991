"""Watch which files the script reads, to tie samples to them."""

from __future__ import annotations

import os
import re
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from dryfit.evidence.graph import Stack
from dryfit.patching import auditing
from dryfit.system.paths import slashed
from dryfit.tracing import frames

_MOST_RECENT, _FEW_RECENT = 200_000, 4096
_MOST_SETTINGS = 30
_SETTINGS = (".yaml", ".yml", ".json", ".toml", ".ini", ".cfg")
_DOWNLOADED = re.compile(
    r"/(models|datasets|spaces)--[^/]+/"
    r"|/(\.cache/(huggingface|kagglehub|modelscope)|transformers_modules|torch/hub|\.keras)/"
)
_WEIGHTS = ("model.safetensors", "model.safetensors.index.json", "pytorch_model.bin")
_STREAMED = (".csv", ".tsv", ".jsonl", ".ndjson")
_TABLES = (*_STREAMED, ".json", ".txt")
_NOT_DATA = (".py", ".pyc", ".so", ".pyd", ".dll", ".pth", ".lock", ".journal", ".ttf")
_COPIERS = ("shutil.py", "tempfile.py")
_STANDARD_ZIP = slashed(os.path.dirname(os.path.dirname(os.__file__))) + "/python3"
_SYSTEM = ("/proc/", "/sys/", "/dev/", "/etc/", "/usr/lib/", "/usr/share/", _STANDARD_ZIP)


class _Thread(threading.local):
    collected: list[str] | None = None
    located = False  # `read_at` is known for this collection


class OpenedFiles:
    """Files opened for reading: by one thread while it collects, or else by any, lately."""

    def __init__(self, *, counts: bool = True) -> None:
        """Without `counts`, files are soon forgotten, so that memory stays flat."""
        self._counts = counts
        self.recent: deque[str] = deque(maxlen=_MOST_RECENT if counts else _FEW_RECENT)
        self.settings: dict[str, None] = {}
        self.tables: dict[str, None] = {}  # those that may hold many samples
        self.read_at: Stack = ()
        self.distinct = 0  # grows only with the data: files written during training don't count
        self.training = False
        self.folders: set[str] = set()
        self._thread = _Thread()
        self._seen: set[int] = set()
        self._folder = ""  # the working one; asking for it at every file is slow

    def watch(self) -> Callable[[], None]:
        """Returns the function that stops it."""
        return auditing.listen(("open", "os.chdir"), self._audit)

    @property
    def is_collecting(self) -> bool:
        return self._thread.collected is not None

    @contextmanager
    def collecting(self) -> Iterator[list[str]]:
        thread = self._thread
        before, thread.located = thread.collected, False
        try:
            yield self.collect_anew()
        finally:
            thread.collected = before

    def collect_anew(self) -> list[str]:
        """Inside `collecting`: a new list for the files of the next sample."""
        files: list[str] = []
        self._thread.collected = files
        return files

    def take_recent(self) -> tuple[str, ...]:
        return tuple(self.recent.popleft() for _ in range(len(self.recent)))

    def note(self, path: object) -> None:
        """Also called for native readers, which raise no audit event."""
        if not isinstance(path, (str, bytes, os.PathLike)):
            return
        name = slashed(path if type(path) is str else os.fsdecode(path))
        if name.endswith(_NOT_DATA) or name.startswith(_SYSTEM) or "-packages/" in name:
            return
        name, thread = self._absolute(name), self._thread
        collected = thread.collected
        files = self.recent if collected is None else collected
        if files and files[-1] == name:
            return
        if collected is None or not thread.located:
            self.read_at, thread.located = frames.user_stack(), True
        files.append(name)
        if collected is None and not self.training and name.endswith(_SETTINGS):
            self._note_settings(name)
        if (
            name.endswith(_TABLES if collected is None else _STREAMED)
            and len(self.tables) < _MOST_SETTINGS
        ):
            self.tables[name] = None
        if self._counts and hash(name) not in self._seen:
            self._seen.add(hash(name))
            self.distinct += 1
            self.folders.add(name.rpartition("/")[0] or "/")

    def _absolute(self, name: str) -> str:
        if "./" in name or "//" in name or os.name == "nt":
            return slashed(os.path.abspath(name))
        if name.startswith("/"):
            return name
        self._folder = self._folder or os.path.join(os.getcwd(), "")
        return self._folder + name

    def _note_settings(self, name: str) -> None:
        if len(self.settings) < _MOST_SETTINGS and not _is_not_to_edit(name):
            self.settings[name] = None

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "os.chdir":
            self._folder = ""
            return
        path, _, flags = arguments
        try:
            if not flags & (os.O_WRONLY | os.O_RDWR | getattr(os, "O_DIRECTORY", 0)):
                loading = self._thread.collected is not None
                if loading or not sys._getframe(2).f_code.co_filename.endswith(_COPIERS):
                    self.note(path)
            elif self._counts and self.training and not isinstance(path, int):
                self._seen.add(hash(slashed(os.path.abspath(os.fsdecode(path)))))
        except (OSError, ValueError, TypeError):
            return  # raising here would fail the script's own `open`


def _is_not_to_edit(settings: str) -> bool:
    """Those in a cache are a copy of someone else's, and those of a checkpoint fit its weights."""
    folder, _, name = settings.rpartition("/")
    weights = (f"{folder}/{file}" for file in _WEIGHTS if name == "config.json")
    return bool(_DOWNLOADED.search(settings)) or any(map(os.path.exists, weights))
