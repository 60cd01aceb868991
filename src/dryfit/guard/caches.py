"""The package and model caches, which stay really writable so that downloads are kept."""

from __future__ import annotations

import os

from dryfit.guard.config import is_within

# Not all of ~/.cache: some projects keep their checkpoints there.
_IN_CACHE_HOME = (
    "huggingface",
    "torch",
    "torch_extensions",
    "clip",
    "matplotlib",
    "whisper",
    "pip",
    "uv",
)
_IN_HOME = (
    ".cache/kagglehub",
    ".keras/datasets",
    ".keras/models",
    ".nv",
    ".triton",
    "Library/Caches/pip",
    "nltk_data",
    "scikit_learn_data",
    "tensorflow_datasets",
)
_VARIABLES = (
    "CUDA_CACHE_PATH",
    "HF_DATASETS_CACHE",
    "HF_HOME",
    "HF_HUB_CACHE",
    "KAGGLEHUB_CACHE",
    "PIP_CACHE_DIR",
    "SCIKIT_LEARN_DATA",
    "TFDS_DATA_DIR",
    "TFHUB_CACHE_DIR",
    "TORCH_EXTENSIONS_DIR",
    "TORCH_HOME",
    "TRANSFORMERS_CACHE",
    "TRITON_CACHE_DIR",
    "UV_CACHE_DIR",
)


def cache_folders() -> list[str]:
    home = os.path.expanduser("~")
    cache_home = os.environ.get("XDG_CACHE_HOME") or os.path.join(home, ".cache")
    folders = [os.path.join(cache_home, name) for name in _IN_CACHE_HOME]
    folders += [os.path.join(home, name) for name in _IN_HOME]
    folders += [os.environ[name] for name in _VARIABLES if os.environ.get(name)]
    if keras_home := os.environ.get("KERAS_HOME"):
        folders += [os.path.join(keras_home, name) for name in ("datasets", "models")]
    real = {os.path.realpath(os.path.expanduser(folder)) for folder in folders}
    # `HF_HOME=.` must not switch the guard off for the whole project.
    precious = (os.getcwd(), os.path.realpath(home))
    return sorted(path for path in real if not any(is_within(kept, path) for kept in precious))
