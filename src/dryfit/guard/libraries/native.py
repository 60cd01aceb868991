"""The native readers and writers that take one path."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

from dryfit.guard.imports import when_imported
from dryfit.guard.routes import Routes, name_of
from dryfit.patching.arguments import Argument
from dryfit.patching.patches import Function, wrap

# Module, function, and the position and keyword of its path.
_READERS = (
    ("cv2", "imread", 0, "filename"),
    ("safetensors", "safe_open", 0, "filename"),
    ("torch.serialization", "load", 0, "f"),
    ("torch.jit._serialization", "load", 0, "f"),
    ("soundfile", "read", 0, "file"),
)
_WRITERS = (
    ("cv2", "imwrite", 0, "filename"),
    ("safetensors._safetensors_rust", "serialize_file", 1, "filename"),
    ("torch", "_C.ScriptModule.save", 1, "filename"),
    ("torch", "_C.ScriptFunction.save", 1, "filename"),
    ("tokenizers", "Tokenizer.save", 1, "path"),
    ("soundfile", "write", 0, "file"),
    ("xgboost.core", "Booster.save_model", 1, "fname"),
)
# Module, class, the keyword of its constructor's first argument, and the method that ends it.
_WRITER_CLASSES = (("torch.serialization", "_open_zipfile_writer_file", "name", "__exit__"),)


def install(routes: Routes) -> None:
    def later(module: str, patch: Function, *args: Any) -> None:
        when_imported(module, routes.shared, lambda imported: patch(routes, imported, *args))

    for module, name, position, keyword in _READERS:
        later(module, route_reader, name, Argument(position, keyword))
    for module, name, position, keyword in _WRITERS:
        later(module, route_writer, name, Argument(position, keyword))
    for module, name, keyword, closer in _WRITER_CLASSES:
        later(module, route_writer_class, name, keyword, closer)
    later("cv2", _route_video)


def route_reader(routes: Routes, module: Any, name: str, path: Argument) -> None:
    def read(original: Function, /, *given: Any, **kwargs: Any) -> Any:
        args = list(given)
        if name_of(asked := path.get(args, kwargs)):
            path.set(args, kwargs, routes.for_reading(asked))
        return original(*args, **kwargs)

    wrap(module, name, read)


def route_writer(routes: Routes, module: Any, name: str, path: Argument) -> None:
    def write(original: Function, /, *given: Any, **kwargs: Any) -> Any:
        args = list(given)
        finish = _divert(routes, path, args, kwargs)
        try:
            return original(*args, **kwargs)
        finally:
            finish()

    wrap(module, name, write)


def route_writer_class(
    routes: Routes,
    module: Any,
    name: str,
    keyword: str,
    closer: str,
    mode: Argument | None = None,
) -> None:
    """The file is ours from the constructor until `closer`. With a `mode`, it may only read."""
    path = Argument(1, keyword)
    finishers: dict[int, Callable[[], None]] = {}

    def construct(original: Function, /, *given: Any, **kwargs: Any) -> None:
        args = list(given)
        letters = os.fsdecode(mode.get(args, kwargs) or "r") if mode else "w"
        finish = _divert(routes, path, args, kwargs, letters)
        try:
            original(*args, **kwargs)
        except BaseException:
            finish()
            raise
        finishers[id(args[0])] = finish

    def close(original: Function, writer: Any, /, *args: Any, **kwargs: Any) -> Any:
        try:
            return original(writer, *args, **kwargs)
        finally:
            finishers.pop(id(writer), lambda: None)()

    wrap(module, f"{name}.__init__", construct)
    wrap(module, f"{name}.{closer}", close)


def route_opener(
    routes: Routes, module: Any, name: str, path: Argument, mode: Argument | None = None
) -> None:
    """For a handle whose closing cannot be seen from here. With no `mode`, it always writes.

    Its file stays in scratch, or a real run's later changes to it could pass for the script's.
    """

    def open_handle(original: Function, /, *given: Any, **kwargs: Any) -> Any:
        args = list(given)
        letters = mode.get(args, kwargs, "r") if mode else "w"
        keeper_sees_close = routes.files is not None and routes.files.run.catches_native_writes
        if letters in ("r", "rb") or not keeper_sees_close:
            _divert(routes, path, args, kwargs, letters, private=True)
        return original(*args, **kwargs)

    wrap(module, name, open_handle)


def _divert(
    routes: Routes,
    path: Argument,
    args: list[Any],
    kwargs: dict[str, Any],
    mode: str = "w",
    *,
    private: bool = False,
) -> Callable[[], None]:
    """Point the call's path at its real place. Returns what to call when the file is complete."""
    asked = path.get(args, kwargs)
    if name_of(asked) is None:
        return lambda: None
    if mode in ("r", "rb"):
        path.set(args, kwargs, routes.for_reading(asked))
        return lambda: None
    place, finish = routes.for_writing(asked, keep=not mode.startswith("w"), private=private)
    path.set(args, kwargs, place)
    return finish


def _route_video(routes: Routes, cv2: Any) -> None:
    """`VideoWriter` is a native class, which cannot be given a `release` of ours."""
    route_opener(routes, cv2, "VideoWriter", Argument(0, "filename"))
