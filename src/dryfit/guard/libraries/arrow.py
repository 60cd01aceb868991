"""PyArrow, which has its own file systems for local paths and for object stores."""

from __future__ import annotations

import functools
import importlib
from typing import Any

from dryfit.guard.imports import when_imported
from dryfit.guard.libraries import native
from dryfit.guard.routes import Routes, name_of
from dryfit.patching.arguments import Argument
from dryfit.patching.patches import Function, wrap

_SCHEMES = {"s3": "s3", "gcs": "gs", "abfs": "abfs", "hdfs": "hdfs"}


def install(routes: Routes) -> None:
    patches = {
        "pyarrow.parquet.core": _route_parquet,
        "pyarrow.dataset": _stage_datasets,
        "pyarrow.feather": _route_feather,
        "pyarrow.csv": _route_csv,
    }
    if routes.files:
        patches["pyarrow"] = _route_streams
    for module, patch in patches.items():
        when_imported(module, routes.shared, functools.partial(patch, routes))


def _route_streams(routes: Routes, arrow: Any) -> None:
    """Pandas and Hugging Face Datasets open these themselves."""
    for name in ("OSFile", "memory_map"):
        native.route_opener(routes, arrow, name, Argument(0, "path"), Argument(1, "mode"))
    for name in ("RecordBatchFileWriter", "RecordBatchStreamWriter"):
        native.route_writer_class(routes, arrow.ipc, name, "sink", "close")


def _route_feather(routes: Routes, feather: Any) -> None:
    native.route_writer(routes, feather, "write_feather", Argument(1, "dest"))
    native.route_reader(routes, feather, "read_table", Argument(0, "source"))


def _route_csv(routes: Routes, csv: Any) -> None:
    native.route_writer(routes, csv, "write_csv", Argument(1, "output_file"))
    native.route_reader(routes, csv, "read_csv", Argument(0, "input_file"))


def _route_parquet(routes: Routes, parquet: Any) -> None:
    write, read = parquet.ParquetWriter.__init__, parquet.read_table
    open_file = parquet.ParquetFile.__init__
    native.route_writer_class(routes, parquet, "ParquetWriter", "where", "close")
    native.route_reader(routes, parquet, "read_table", Argument(0, "source"))
    native.route_reader(routes, parquet, "ParquetFile.__init__", Argument(1, "source"))
    for name, path, unrouted in (
        ("ParquetWriter.__init__", Argument(1, "where"), write),
        ("read_table", Argument(0, "source"), read),
        ("ParquetFile.__init__", Argument(1, "source"), open_file),
    ):
        by_system = functools.partial(_by_file_system, routes, path, unrouted is write, unrouted)
        wrap(parquet, name, by_system)


def _stage_datasets(routes: Routes, dataset: Any) -> None:
    """`write_dataset` names its own files, and may delete those that are there."""
    folder, unrouted = Argument(1, "base_dir"), dataset.write_dataset

    def write(original: Function, /, *given: Any, **kwargs: Any) -> Any:
        args = list(given)
        name = name_of(folder.get(args, kwargs))
        if not (name and routes.diverts(name)):
            return original(*args, **kwargs)
        with routes.staged(name) as staging:
            folder.set(args, kwargs, staging)
            return original(*args, **kwargs)

    wrap(dataset, "write_dataset", write)
    wrap(
        dataset, "write_dataset", functools.partial(_by_file_system, routes, folder, True, unrouted)
    )


def _by_file_system(
    routes: Routes,
    path: Argument,
    writing: bool,
    unrouted: Function,
    routed: Function,
    /,
    *given: Any,
    **kwargs: Any,
) -> Any:
    """A path means nothing without the file system that comes with it.

    One in a store of PyArrow's becomes the URL that the mirror knows. fsspec has its own guard.
    """
    args = list(given)
    system, name = kwargs.get("filesystem"), name_of(path.get(args, kwargs))
    if name is None or system is None or type(system).__name__ == "LocalFileSystem":
        return routed(*args, **kwargs)
    if isinstance(system, str):  # a URL
        system = importlib.import_module("pyarrow.fs")._ensure_filesystem(system)
    while getattr(system, "type_name", "") == "subtree":
        system, name = system.base_fs, system.base_path + name
    kind = getattr(system, "type_name", "")
    if kind in _SCHEMES:
        name = f"{_SCHEMES[kind]}://{name}"
        is_routed = not routes.mirror.lets_through(name) if writing else routes.mirror.find(name)
    else:
        is_routed = kind == "local"
    if not is_routed:
        return unrouted(*args, **kwargs)
    path.set(args, kwargs, name)
    return routed(*args, **kwargs | {"filesystem": None})
