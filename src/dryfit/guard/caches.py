"""The package and model caches, which stay really writable so that downloads are kept.

A variable such as HF_HOME often names a folder that also holds the user's outputs, so only what a
library has put there counts as its cache.
"""

from __future__ import annotations

import contextlib
import glob
import os
from collections.abc import Iterator
from typing import NamedTuple

from dryfit.guard.config import is_within

# Patterns that tell a library's own entries in its cache: their names, or a file that they hold.
_ALL = "*"
_HUB = "models--* datasets--* spaces--* kernels--* blobs .locks version*.txt CACHEDIR.TAG"
_DATASETS = "*/*/*/*/dataset_info.json downloads/*.json *.lock"
_MODULES = "transformers_modules datasets_modules diffusers_modules evaluate_modules"
_HEX, _BASE32 = "[0-9a-f]", "[0-9A-Za-z_-]"

_IN_HF_HOME = {"hub": _ALL, "xet": _ALL, "datasets": _DATASETS, "modules": _MODULES}
_IN_TORCH_HOME = {"hub": _ALL, "sentence_transformers": _ALL}
_IN_KERAS_HOME = {"datasets": "*/*.npz *.npz *.tar.gz", "models": "*notop.h5 *tf_kernels*.h5"}
_HOMES = {"HF_HOME": _IN_HF_HOME, "TORCH_HOME": _IN_TORCH_HOME, "KERAS_HOME": _IN_KERAS_HOME}
_VARIABLES = {
    "CUDA_CACHE_PATH": f"{_HEX}/{_HEX}/{_HEX}* index",
    "HF_DATASETS_CACHE": _DATASETS,
    "HF_HUB_CACHE": _HUB,
    "HUGGINGFACE_HUB_CACHE": _HUB,
    "KAGGLEHUB_CACHE": "*/*/*/*.complete */*/*/*/*/*.complete competitions/*.complete",
    "PIP_CACHE_DIR": f"http http-v2 selfcheck wheels/{_HEX * 2}",
    "SCIKIT_LEARN_DATA": "*.pkz openml lfw_home covertype RCV1",
    "TFDS_DATA_DIR": "*/*.*.*/dataset_info.json */*/*.*.*/dataset_info.json downloads/extracted",
    "TFHUB_CACHE_DIR": f"{_HEX * 40}*",
    "TORCH_EXTENSIONS_DIR": "py3*_c[pu]* */build.ninja",
    "TRANSFORMERS_CACHE": _HUB,
    "TRITON_CACHE_DIR": f"{_BASE32 * 32}*/__grp__*.json",
    "UV_CACHE_DIR": "archive-v* builds-v* interpreter-v* sdists-v* simple-v* wheels-v*",
}
# Not all of ~/.cache: some projects keep their checkpoints there.
_IN_CACHE_HOME = (
    "huggingface/assets huggingface/datasets huggingface/hub huggingface/modules huggingface/xet "
    "torch/hub torch/kernels torch/sentence_transformers torch_extensions "
    "clip matplotlib whisper pip uv"
).split()
_IN_HOME = (
    ".cache/kagglehub .keras/datasets .keras/models .nv .triton Library/Caches/pip nltk_data "
    "scikit_learn_data tensorflow_datasets"
).split()


class Caches(NamedTuple):
    whole: list[str]
    mixed: dict[str, list[str]]  # folders that hold other things too, and the library's names


def find_caches() -> Caches:
    caches, precious = Caches([], {}), (os.getcwd(), os.path.realpath(os.path.expanduser("~")))
    for name, marks in _candidates():
        folder, patterns = os.path.realpath(os.path.expanduser(name)), marks.split()
        own, names = _entries(folder, patterns), [p for p in patterns if "/" not in p]
        # In an empty folder, names can still tell new downloads from the script's outputs.
        is_whole = own >= _entries(folder, [_ALL, ".*"]) and (own or names != patterns)
        if (marks == _ALL or is_whole) and not any(is_within(kept, folder) for kept in precious):
            caches.whole.append(folder)
        elif marks != _ALL:
            own = {
                n for n in own if not any(is_within(p, os.path.join(folder, n)) for p in precious)
            }
            caches.mixed.setdefault(folder, []).extend([*map(glob.escape, sorted(own)), *names])
    return caches


def is_of_packages(path: str) -> bool:
    """Whether it is, or lies in, the cache of pip or uv, where only an installer writes."""
    named = filter(None, map(os.environ.get, ("PIP_CACHE_DIR", "UV_CACHE_DIR")))
    usual = (name for name, _ in _candidates() if os.path.basename(name) in ("pip", "uv"))
    return any(is_within(path, os.path.realpath(os.path.expanduser(n))) for n in (*named, *usual))


def _candidates() -> Iterator[tuple[str, str]]:
    cache_home = os.environ.get("XDG_CACHE_HOME") or os.path.join("~", ".cache")
    yield from ((os.path.join(cache_home, name), _ALL) for name in _IN_CACHE_HOME)
    yield from ((os.path.join("~", name), _ALL) for name in _IN_HOME)
    for variable, folders in _HOMES.items():
        if home := os.environ.get(variable):
            yield from ((os.path.join(home, name), marks) for name, marks in folders.items())
    for variable, marks in _VARIABLES.items():
        if folder := os.environ.get(variable):
            yield folder, marks


def _entries(folder: str, patterns: list[str]) -> set[str]:
    """The names in `folder` under which one of the patterns matches."""
    found = set()
    with contextlib.suppress(OSError):
        for first, _, rest in (pattern.partition("/") for pattern in patterns):
            for name in glob.glob(first, root_dir=folder):
                if not rest or any(glob.iglob(rest, root_dir=os.path.join(folder, name))):
                    found.add(name)
    return found
