"""The guards that live inside the script's interpreters."""

from __future__ import annotations

import importlib
from typing import Any

from dryfit.guard import renames
from dryfit.guard.config import RunConfig
from dryfit.guard.imports import when_imported
from dryfit.guard.libraries import arrow, datasets, native, tensorflow
from dryfit.guard.remote import trackers
from dryfit.guard.routes import Routes

# The library's module, then ours and its function: ours are imported only when needed.
_STORES = (
    ("botocore.client", "s3", "hold_back"),
    ("aiobotocore.client", "s3", "hold_back_async"),
    ("boto3.s3.transfer", "s3", "avoid_native_transfers"),
    ("fsspec.spec", "filesystems", "hold_back"),
    ("huggingface_hub", "hub", "hold_back"),
    ("wandb", "wandb", "hold_back"),
)


def install_guards(run: RunConfig) -> None:
    if run.guard == "portable":
        from dryfit.guard import edited
        from dryfit.guard.libraries import databases, hdf5
        from dryfit.guard.portable import files, stdlib

        view = files.Files(run)
        stdlib.install(view)
        edited.show_copies(view)
        routes = Routes(run, view)
        native.install(routes)
        databases.install(view)
        hdf5.install(routes)
    else:
        renames.allow_renames_across_layers()
        routes = Routes(run, None)
    arrow.install(routes)
    datasets.install(run)
    tensorflow.install(routes)
    trackers.switch_off(run.shared, routes.mirror)
    for library, module, function in _STORES:
        _guard_store(routes, library, module, function)


def _guard_store(routes: Routes, library: str, module: str, function: str) -> None:
    def patch(imported: Any) -> None:
        ours = importlib.import_module(f"dryfit.guard.remote.{module}")
        getattr(ours, function)(routes.mirror, imported)

    when_imported(library, routes.shared, patch)
