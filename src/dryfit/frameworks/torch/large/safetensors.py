"""Read and write safetensors files without the bytes of a large model's weights."""

from __future__ import annotations

import functools
import json
import math
import struct
from collections.abc import Callable
from typing import Any

import torch

from dryfit.frameworks.torch import private as torch_private
from dryfit.frameworks.torch.hollow import marks
from dryfit.frameworks.torch.large import arena
from dryfit.patching.patches import Patches
from dryfit.patching.unbound import constructed_by

_STUBS = "dryfit_hollow"  # in the metadata: the true shapes of the tensors that were cut short
_DTYPES = {
    "BOOL": "bool",
    "BF16": "bfloat16",
    "C64": "complex64",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E5M2": "float8_e5m2",
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}


class SafetensorsFiles:
    def __init__(self, is_too_many: Callable[[int], bool], stand_in: Callable[[], None]) -> None:
        self._is_too_many, self._stand_in = is_too_many, stand_in

    def install(self, patches: Patches) -> None:
        def reading(module: Any) -> None:
            opening = functools.partial(self._open, module.safe_open)
            patches.replace(module, "safe_open", constructed_by(module.safe_open, opening))

        patches.after_import("safetensors", reading)
        patches.after_import("safetensors.torch", lambda m: patches.wrap(m, "save_file", _save))

    def _open(
        self, original: Any, /, filename: Any, framework: str, *args: Any, **more: Any
    ) -> Any:
        file = _File.at(filename) if framework in ("pt", "torch", "pytorch") else None
        if file is None or not (file.has_stubs or self._holds_a_large_model(file)):
            return original(filename, framework, *args, **more)
        # The library judges the file. For NumPy it maps it read-only, which is never refused.
        original(filename, "numpy")
        self._stand_in()
        return file

    def _holds_a_large_model(self, file: _File) -> bool:
        """A file of data keeps its values, however large it is."""
        names = file.keys()
        has_weights = any(name.rpartition(".")[2] == "weight" for name in names)
        return has_weights and self._is_too_many(sum(math.prod(file.shape(n)) for n in names))


def _save(original: Any, /, tensors: Any, filename: Any, metadata: Any = None, **more: Any) -> Any:
    """One element of each hollow tensor is kept, so the library still refuses tied weights."""
    with torch_private.untraced():
        given = tensors.items() if isinstance(tensors, dict) else ()
        hollow = {
            name: tensor
            for name, tensor in given
            if torch.is_tensor(tensor) and arena.holds(tensor) and tensor.is_contiguous()
        }
        if hollow:
            shapes = {name: list(tensor.shape) for name, tensor in hollow.items()}
            tensors = tensors | {name: t.detach().view(-1)[:1] for name, t in hollow.items()}
            metadata = {**(metadata or {}), _STUBS: json.dumps(shapes)}
    return original(tensors, filename, metadata, **more)


class _File:
    """What `safe_open` returns."""

    def __init__(self, path: Any, header: dict[str, Any], start: int) -> None:
        self._metadata = header.pop("__metadata__", None) or {}
        self._stubs = json.loads(self._metadata.pop(_STUBS, "{}"))
        self._path, self._entries, self._start = path, header, start
        self.has_stubs = bool(self._stubs)

    @classmethod
    def at(cls, path: Any) -> _File | None:
        """None where the library should speak for itself."""
        try:
            with open(path, "rb") as source:
                (length,) = struct.unpack("<Q", source.read(8))
                file = cls(path, json.loads(source.read(min(length, 1 << 27))), 8 + length)
            is_known = all(e["dtype"] in _DTYPES and "shape" in e for e in file._entries.values())
        except (OSError, ValueError, TypeError, LookupError, AttributeError, struct.error):
            return None
        return file if is_known else None

    def __enter__(self) -> _File:
        return self

    def __exit__(self, *_: object) -> None:
        """It keeps nothing open."""

    def metadata(self) -> dict[str, str] | None:
        return self._metadata or None

    def keys(self) -> list[str]:
        return sorted(self._entries)

    def offset_keys(self) -> list[str]:
        return sorted(self._entries, key=lambda name: self._entries[name]["data_offsets"])

    def shape(self, name: str) -> list[int]:
        return list(self._stubs.get(name, self._entries[name]["shape"]))

    def get_tensors(self) -> dict[str, Any]:
        return {name: self.get_tensor(name) for name in self.offset_keys()}

    def get_slice(self, name: str) -> _Slice:
        return _Slice(self, name, self._entries[name]["dtype"])

    def get_tensor(self, name: str) -> Any:
        entry, shape = self._entries[name], self.shape(name)
        dtype, (first, end) = getattr(torch, _DTYPES[entry["dtype"]]), entry["data_offsets"]
        if name in self._stubs or arena.takes(math.prod(shape), dtype):
            return arena.tensor(shape, dtype, marks.WEIGHT)
        if first == end:
            return torch.empty(shape, dtype=dtype, device="cpu")
        with open(self._path, "rb") as source:
            source.seek(self._start + first)
            return torch.frombuffer(bytearray(source.read(end - first)), dtype=dtype).view(shape)


class _Slice:
    def __init__(self, file: _File, name: str, dtype: str) -> None:
        self._file, self._name, self._dtype = file, name, dtype

    def get_shape(self) -> list[int]:
        return self._file.shape(self._name)

    def get_dtype(self) -> str:
        return self._dtype

    def __getitem__(self, index: Any) -> Any:
        return self._file.get_tensor(self._name)[index]
