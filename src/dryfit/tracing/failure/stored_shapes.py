"""Learn from files' headers what a generator that has died can no longer tell."""

from __future__ import annotations

import os
import sys
import wave
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress

from dryfit.evidence.data import Field, Row
from dryfit.evidence.graph import Shape, Tensor
from dryfit.system.paths import slashed


def stored_samples(files: Sequence[str], detected: Shape) -> list[Tensor]:
    """The items of a list made inside `np.array([...])`, which is gone once that has failed.

    `detected` is their count, then the sizes on which NumPy found them to agree.
    """
    count, agreed = detected[0], detected[1:]
    stored = [stored_shape(file) for file in files[-count:]] if 0 < count <= len(files) else []
    shapes = [(*agreed, *shape[len(agreed) :]) for shape in stored if shape is not None]
    fits = len(shapes) == count and len(set(shapes)) > 1
    return [Tensor(shape) for shape in shapes] if fits else []


def lookalikes(
    files: Sequence[str],
    shapes: Sequence[Shape],
    folders: Iterable[str],
    is_late: Callable[[], bool],
) -> list[Row]:
    """Every file of the same kind in those folders, with the shape that it would load as.

    Empty unless the headers of `files` account for the `shapes` that they did load as.
    """
    stored = [stored_shape(file) for file in files]
    usual = Counter(shapes).most_common(1)[0][0]
    views: list[Callable[[Shape], object]] = [lambda shape: shape[2:], len, lambda shape: shape]
    for view in views if None not in stored else ():
        pairs = {(view(header or ()), shape) for header, shape in zip(stored, shapes, strict=True)}
        loads_as = dict(pairs)
        if len(loads_as) == len(pairs) and [*loads_as.values()].count(usual) == 1:
            return [
                Row(None, (file,), (Field("", loads_as.get(view(header), header), ""),))
                for file, header in _neighbours(folders, os.path.splitext(files[0])[1], is_late)
            ]
    return []


def _neighbours(
    folders: Iterable[str], suffix: str, is_late: Callable[[], bool]
) -> Iterator[tuple[str, Shape]]:
    for folder in sorted(filter(os.path.isdir, folders)):
        for name in sorted(os.listdir(folder)):
            file = slashed(os.path.join(folder, name))
            if name.endswith(suffix) and not is_late() and os.path.isfile(file):
                if (header := stored_shape(file)) is not None:
                    yield file, header


def stored_shape(file: str) -> Shape | None:
    """As NumPy would hold it: with no axis for a single channel, and no turn for EXIF."""
    from dryfit.formats.readers.guarded import array_in  # not before a failure

    if file.endswith(".wav"):  # the scan's reader of sound is an optional extra
        with suppress(OSError, EOFError, wave.Error), wave.open(file) as sound:
            return _without_single_channel((sound.getnframes(), sound.getnchannels()))
    elif file.endswith(".npy"):
        return array.shape if (array := array_in(file, ".npy")) else None
    # Other loaders than Pillow convert the channels, and then the header does not tell.
    elif "PIL.Image" in sys.modules and (array := array_in(file, ".png")) and array.kind == "image":
        size = array.shape[1::-1] if array.turned else array.shape[:2]
        return _without_single_channel((*size, array.shape[2]))
    return None


def _without_single_channel(shape: Shape) -> Shape:
    return shape[:-1] if shape[-1] == 1 else shape
