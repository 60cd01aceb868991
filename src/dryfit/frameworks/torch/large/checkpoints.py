"""`torch.save` and `torch.load`, without the bytes of a large model's weights."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from typing import Any

import torch

from dryfit.frameworks.torch.hollow import marks
from dryfit.frameworks.torch.large import arena, private
from dryfit.patching.patches import Patches

_STUBS = "dryfit_hollow"  # a record that lists those that were left empty
_NAMES_WEIGHTS = re.compile(rb"\.weight|\x06\x00\x00\x00weight|_parameters|exp_avg|momentum_buffer")
_MOST_BYTES_A_PARAMETER = 12  # in float32, with Adam's two averages


class Checkpoints:
    def __init__(self, is_too_many: Callable[[int], bool], stand_in: Callable[[], None]) -> None:
        self._is_too_many, self._stand_in = is_too_many, stand_in

    def install(self, patches: Patches) -> None:
        patches.wrap(torch.serialization, private.SAVE, self._save)
        patches.wrap(torch.serialization, private.LOAD, self._load)
        patches.wrap(torch, "load", self._unmapped)

    def _save(self, original: Any, value: Any, archive: Any, /, *args: Any, **kwargs: Any) -> None:
        writer = _Writer(archive)
        original(value, writer, *args, **kwargs)
        if listing := "\n".join(writer.stubs):
            archive.write_record(_STUBS, listing, len(listing))

    def _unmapped(self, original: Any, /, *args: Any, **kwargs: Any) -> Any:
        """A file that is larger than the machine's memory may not be mapped."""
        if kwargs.get("mmap") and self._is_too_many(0):
            kwargs["mmap"] = False
        return original(*args, **kwargs)

    def _load(self, original: Any, archive: Any, /, *args: Any, **kwargs: Any) -> Any:
        if archive.has_record(_STUBS):
            stubs = set(os.fsdecode(archive.get_record(_STUBS)).split("\n"))
        elif self._holds_a_large_model(archive):
            stubs = None
        else:
            return original(archive, *args, **kwargs)
        self._stand_in()
        return original(_Reader(archive, stubs), *args, **{**kwargs, "overall_storage": None})

    def _holds_a_large_model(self, archive: Any) -> bool:
        """A file of data keeps its values, however large it is."""
        last = archive.get_record_offset(archive.get_all_records()[-1])
        if not self._is_too_many(last // _MOST_BYTES_A_PARAMETER):
            return False
        return archive.has_record("data.pkl") and bool(
            _NAMES_WEIGHTS.search(archive.get_record("data.pkl"))
        )


class _Archive:
    def __init__(self, archive: Any) -> None:
        self._archive = archive

    def __getattr__(self, name: str) -> Any:
        return getattr(self._archive, name)


class _Writer(_Archive):
    def __init__(self, archive: Any) -> None:
        super().__init__(archive)
        self.stubs: list[str] = []

    def write_record(self, name: str, data: Any, size: int) -> None:
        if getattr(data, "dryfit_in_arena", False):
            self.stubs.append(name)
            data, size = "", 0
        self._archive.write_record(name, data, size)


class _Reader(_Archive):
    def __init__(self, archive: Any, stubs: set[str] | None) -> None:
        """With no `stubs`, it is a real checkpoint."""
        super().__init__(archive)
        self._stubs = stubs

    def get_storage_from_record(self, name: str, size: int, kind: Any) -> Any:
        dtype = private.dtype_being_loaded()
        is_large = dtype is not None and arena.takes(size // dtype.itemsize, dtype)
        if not (is_large if self._stubs is None else name in self._stubs):
            return self._archive.get_storage_from_record(name, size, kind)
        memory = arena.storage(size, dtype if is_large else torch.float32, marks.WEIGHT)
        return arena.on(memory, torch.uint8, 0, (size,), (1,))
