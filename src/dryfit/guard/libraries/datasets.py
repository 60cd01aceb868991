"""Keep what a script derives from a Hugging Face data set out of the cache, which is writable.

`map` may call a model, whose outputs are stand-ins here, and real training would reuse them.
"""

from __future__ import annotations

import functools
import glob
import os
from typing import Any

from dryfit.guard.config import RunConfig, is_within
from dryfit.guard.imports import when_imported
from dryfit.patching.patches import wrap


def install(run: RunConfig) -> None:
    when_imported("datasets.arrow_dataset", run.shared, functools.partial(_patch, run))


def _patch(run: RunConfig, module: Any) -> None:
    def in_a_temporary_folder(original: Any, /, *args: Any, **kwargs: Any) -> str:
        path: str = original(*args, **kwargs)
        is_allowed = any(is_within(os.path.realpath(path), folder) for folder in run.allowed)
        # Each process of a `map` adds a suffix of its own.
        if is_allowed or glob.glob(glob.escape(path.removesuffix(".arrow")) + "*.arrow"):
            return path
        return os.path.join(module.get_temporary_cache_files_directory(), os.path.basename(path))

    wrap(module.Dataset, "_get_cache_file_path", in_a_temporary_folder)
