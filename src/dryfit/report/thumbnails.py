"""A small picture of an image or array file, or the reason why there is none."""

from __future__ import annotations

import io
import os
import stat
import warnings
import zipfile
from typing import IO, Any, NamedTuple

from dryfit.wording import shape_text

_IMAGES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm")
_ARRAYS = (".npy", ".npz")
# Whatever a file's name says. Pillow would hand some other formats to an outside program.
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
_MODES = {"1": "1-bit", "L": "grey", "LA": "grey and alpha", "P": "palette", "I;16": "16-bit grey"}
_SIDE = 192
_MOST_BYTES = 64 << 20
_MOST_PIXELS = 40_000_000
_LEAST_SIDE = 8  # an array with a shorter one is a table or a list of boxes
_DARK = 64  # a grey image with no larger value is a mask of class ids


class Thumbnail(NamedTuple):
    png: bytes | None
    facts: str  # what the file holds, or why it is not shown


class _NotShown(Exception):
    pass


def could_be_a_picture(file: str) -> bool:
    return file.lower().endswith((*_IMAGES, *_ARRAYS))


def thumbnail(path: str) -> Thumbnail:
    try:
        _require_plain_file(path)
        with warnings.catch_warnings(), open(path, "rb") as file:
            warnings.simplefilter("ignore")
            image, facts = (_of_arrays if path.lower().endswith(_ARRAYS) else _of_image)(file)
            small, stretched = _reduced(image)
            small.info.clear()  # the file's metadata is not for sharing
            small.save(png := io.BytesIO(), "PNG")
        return Thumbnail(png.getvalue(), facts + ", contrast stretched" * stretched)
    except ImportError as error:
        package = "numpy" if "numpy" in (error.name or "") else "pillow"
        return Thumbnail(None, f"`pip install {package}` to see it")
    except _NotShown as reason:
        return Thumbnail(None, str(reason))
    except Exception as error:  # decoders raise all kinds
        too_large = type(error).__name__ in ("DecompressionBombError", "MemoryError")
        return Thumbnail(None, "too large to show" if too_large else "cannot be decoded")


def _require_plain_file(path: str) -> None:
    if "://" in path:
        raise _NotShown("not on this machine")
    try:
        status = os.stat(path)
    except OSError:
        raise _NotShown("no longer there") from None
    if not stat.S_ISREG(status.st_mode) or not os.access(path, os.R_OK):
        raise _NotShown("not a readable file")
    if not 0 < status.st_size <= _MOST_BYTES:
        raise _NotShown("too large to show" if status.st_size else "an empty file")


def _of_image(file: IO[bytes]) -> tuple[Any, str]:
    from PIL import Image

    Image.init()
    image = Image.open(file, formats=[name for name in _FORMATS if name in Image.OPEN])
    facts = f"{image.width} x {image.height} {_MODES.get(image.mode, image.mode)} {image.format}"
    image.draft(None, (_SIDE, _SIDE))  # a JPEG can be decoded at an eighth of its size
    if image.width * image.height > _MOST_PIXELS:
        raise _NotShown(f"{facts}, too large to show")
    return image, facts


def _of_arrays(file: IO[bytes]) -> tuple[Any, str]:
    """The first array that is shaped like an image. Objects are never unpickled."""
    import numpy
    from PIL import Image

    members: list[tuple[str, IO[bytes]]] = [("", file)]
    if zipfile.is_zipfile(file):
        archive = zipfile.ZipFile(file)
        small = [entry for entry in archive.infolist() if entry.file_size <= _MOST_BYTES]
        members = [(f"{e.filename.removesuffix('.npy')} ", archive.open(e)) for e in small[:4]]
    for name, member in members:
        member.seek(0)
        array = numpy.lib.format.read_array(member, allow_pickle=False)
        if (pixels := _channels_last(array)) is not None:
            facts = f"{name}{shape_text(array.shape)} {array.dtype}"
            if pixels.dtype != "uint8":
                pixels = numpy.nan_to_num(pixels.astype("float32"), posinf=0, neginf=0)
                pixels = (pixels - pixels.min()) / (numpy.ptp(pixels) or 1) * 255
                facts += ", contrast stretched"
            return Image.fromarray(numpy.ascontiguousarray(pixels, "uint8")), facts
    raise _NotShown("holds no image")


def _channels_last(array: Any) -> Any:
    if array.ndim == 3 and array.shape[0] <= 4 < array.shape[2]:
        array = array.transpose(1, 2, 0)
    if array.ndim == 3 and 0 < array.shape[2] <= 4:
        array = array[..., :3] if array.shape[2] >= 3 else array[..., 0]
    elif array.ndim != 2:
        return None
    return array if min(array.shape[:2]) >= _LEAST_SIDE and array.dtype.kind in "biuf" else None


def _reduced(image: Any) -> tuple[Any, bool]:
    """In eight bits, and whether its contrast had to be stretched to show anything."""
    deep = image.mode.startswith(("I", "F"))
    stretch = deep or (image.mode == "L" and 0 < image.getextrema()[1] < _DARK)
    if stretch:
        image = image.convert("F")
        low, high = image.getextrema()
        scale = 255 / ((high - low) or 1)
        image = image.point(lambda value: value * scale - low * scale).convert("L")
    elif image.mode not in ("L", "RGB"):
        image = image.convert("RGBA")
    image.thumbnail((_SIDE, _SIDE))
    return image, stretch
