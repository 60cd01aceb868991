"""PyArrow, which has its own file systems for local paths and for object stores."""

from __future__ import annotations

import functools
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
    native.route_writer_class(routes, parquet, "ParquetWriter", "where", "close")
    native.route_reader(routes, parquet, "read_table", Argument(0, "source"))
    native.route_reader(routes, parquet, "ParquetFile.__init__", Argument(1, "source"))
    write = functools.partial(_as_url, routes, Argument(1, "where"), True)
    wrap(parquet, "ParquetWriter.__init__", write)
    wrap(parquet, "read_table", functools.partial(_as_url, routes, Argument(0, "source"), False))


def _stage_datasets(routes: Routes, dataset: Any) -> None:
    """`write_dataset` names its own files, and may delete those that are there."""
    folder = Argument(1, "base_dir")

    def write(original: Function, /, *given: Any, **kwargs: Any) -> Any:
        args = list(given)
        name = name_of(folder.get(args, kwargs))
        is_local = getattr(kwargs.get("filesystem"), "type_name", "local") == "local"
        if not (name and is_local and routes.diverts(name)):
            return original(*args, **kwargs)
        with routes.staged(name) as staging:
            folder.set(args, kwargs, staging)
            return original(*args, **kwargs)

    wrap(dataset, "write_dataset", write)
    wrap(dataset, "write_dataset", functools.partial(_as_url, routes, folder, True))


def _as_url(
    routes: Routes, path: Argument, writing: bool, original: Function, /, *given: Any, **kwargs: Any
) -> Any:
    """Turn a remote file system and a path in it back into the URL that the mirror knows."""
    args = list(given)
    scheme = _SCHEMES.get(getattr(kwargs.get("filesystem"), "type_name", ""))
    url = f"{scheme}://{path.get(args, kwargs)}"
    if scheme and (routes.mirror.holds_back(url) if writing else routes.mirror.find(url)):
        path.set(args, kwargs, url)
        kwargs["filesystem"] = None
    return original(*args, **kwargs)
