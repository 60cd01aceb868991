"""TensorFlow's writers that go round `gfile`: checkpoints, records and summaries."""

from __future__ import annotations

import functools
import os
import sys
from typing import Any

from dryfit.guard.imports import when_imported
from dryfit.guard.libraries import gfile, native
from dryfit.guard.routes import Routes, name_of
from dryfit.patching.arguments import Argument
from dryfit.patching.patches import Function, wrap


def install(routes: Routes) -> None:
    patches = {
        "lib.io._pywrap_file_io": gfile.route,
        "lib.io.tf_record": _route_records,
        "checkpoint.checkpoint": _stage_checkpoints,
        "training.py_checkpoint_reader": _route_checkpoint_reader,
        "ops.gen_summary_ops": _drop_summaries,
        "ops.gen_io_ops": _route_file_ops,
        "data.ops.readers": _route_datasets,
    }
    for module, patch in patches.items():
        name = f"tensorflow.python.{module}"
        when_imported(name, routes.shared, functools.partial(patch, routes))


def _route_records(routes: Routes, module: Any) -> None:
    native.route_writer_class(routes, module, "TFRecordWriter", "path", "close")


def _route_file_ops(routes: Routes, module: Any) -> None:
    """Only a path given as a Python string is seen, not one computed in a graph."""
    native.route_writer(routes, module, "write_file", Argument(0, "filename"))
    native.route_reader(routes, module, "read_file", Argument(0, "filename"))


def _route_datasets(routes: Routes, module: Any) -> None:
    """The record and text datasets all take their file names through this function."""

    def read(original: Function, filenames: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(filenames, list | tuple):
            return original([routes.for_reading(name) for name in filenames], *args, **kwargs)
        return original(routes.for_reading(filenames), *args, **kwargs)

    wrap(module, "_create_or_validate_filenames_dataset", read)


def _stage_checkpoints(routes: Routes, module: Any) -> None:
    """A checkpoint is several files that share a prefix. SavedModel and Keras 2 come here too."""

    def save(original: Function, saver: Any, file_prefix: Any, *args: Any, **kwargs: Any) -> Any:
        prefix = name_of(file_prefix)
        tensorflow = sys.modules["tensorflow"]
        if not (prefix and routes.diverts(prefix) and tensorflow.executing_eagerly()):
            return original(saver, file_prefix, *args, **kwargs)
        folder, name = os.path.split(prefix)
        with routes.staged(folder or ".") as staging:
            saved = original(saver, os.path.join(staging, name), *args, **kwargs)
        return tensorflow.constant(os.path.join(folder, os.path.basename(saved.numpy().decode())))

    def restore(original: Function, saver: Any, save_path: Any, *args: Any, **kwargs: Any) -> Any:
        return original(saver, _prefix_for_reading(routes, save_path), *args, **kwargs)

    wrap(module, "TrackableSaver.save", save)
    wrap(module, "TrackableSaver.restore", restore)


def _route_checkpoint_reader(routes: Routes, module: Any) -> None:
    def read(original: Function, filepattern: Any) -> Any:
        return original(_prefix_for_reading(routes, filepattern))

    wrap(module, "NewCheckpointReader", read)


def _prefix_for_reading(routes: Routes, prefix: Any) -> Any:
    name = name_of(prefix)
    if name is None:
        return prefix
    index = f"{name}.index"
    place = routes.for_reading(index)
    return prefix if place is index else place.removesuffix(".index")


def _drop_summaries(routes: Routes, module: Any) -> None:
    """Event files have names that only TensorFlow knows, so they stay in scratch."""

    def create(original: Function, *args: Any, **kwargs: Any) -> Any:
        folder: Any = kwargs.get("logdir")
        name = name_of(folder.numpy() if hasattr(folder, "numpy") else folder)
        if name and routes.diverts(name):
            sys.modules["tensorflow"].io.gfile.makedirs(name)
            kwargs["logdir"] = routes.new_folder()
        return original(*args, **kwargs)

    wrap(module, "create_summary_file_writer", create)
