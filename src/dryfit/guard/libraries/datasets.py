"""Keep what a script derives from a Hugging Face data set out of the cache, which is writable.

`map` or a generator may call a model, whose outputs are stand-ins here, and real training would
reuse them.
"""

from __future__ import annotations

import functools
import glob
import hashlib
import os
import sys
from pathlib import Path
from typing import Any

from dryfit.guard.config import RunConfig, is_within
from dryfit.guard.imports import when_imported
from dryfit.patching.patches import wrap

_GENERATORS = "datasets.packaged_modules.generator.generator"


def install(run: RunConfig) -> None:
    when_imported("datasets.arrow_dataset", run.shared, functools.partial(_patch_map, run))
    when_imported(_GENERATORS, run.shared, functools.partial(_patch_generator, run))


def _patch_map(run: RunConfig, module: Any) -> None:
    def in_a_temporary_folder(original: Any, /, *args: Any, **kwargs: Any) -> str:
        path: str = original(*args, **kwargs)
        # Each process of a `map` adds a suffix of its own.
        return _place(run, path, glob.escape(path.removesuffix(".arrow")) + "*.arrow")

    wrap(module.Dataset, "_get_cache_file_path", in_a_temporary_folder)


def _patch_generator(run: RunConfig, module: Any) -> None:
    def in_a_temporary_folder(original: Any, builder: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not args and kwargs.get("output_dir") is None:
            done = os.path.join(glob.escape(builder.cache_dir), "dataset_info.json")
            kwargs["output_dir"] = _place(run, builder.cache_dir, done)
        return original(builder, *args, **kwargs)

    wrap(module.Generator, "download_and_prepare", in_a_temporary_folder)


def _place(run: RunConfig, path: str, if_cached: str) -> str:
    """`path` itself if the user allows it, or if real training has already filled it."""
    if any(is_within(os.path.realpath(path), folder) for folder in run.allowed):
        return path
    if glob.glob(if_cached):
        return path
    folder = sys.modules["datasets.fingerprint"].get_temporary_cache_files_directory()
    return os.path.join(
        folder, hashlib.sha256(os.fsencode(path)).hexdigest()[:16] + Path(path).name
    )
