"""One reader for each format: a module with `read(source, request)`, imported on first use."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from dryfit.evidence.survey import Reading
from dryfit.formats.byte_sources import ByteSource
from dryfit.formats.request import Request

Reader = Callable[[ByteSource, Request], Reading]


class Format(NamedTuple):
    """Suffixes of one format can stand in for each other, as .jpg and .png do."""

    module: str
    noun: str


FORMATS = {
    suffix: Format(*description)
    for suffixes, *description in (
        (".jpg .jpeg .jfif .png .bmp .gif .webp .tif .tiff .ppm .pgm", "image", "an image"),
        (".npy", "npy", "an npy array"),
        (".npz", "npz", "an npz archive"),
        (".h5 .hdf5 .hdf", "hdf5", "HDF5"),
        (".safetensors", "safetensors", "safetensors"),
        (".tfrecord .tfrecords .tfrec .record .records", "tfrecord", "TFRecord"),
        (".tfrecord.gz .tfrecords.gz .tfrec.gz", "tfrecord", "TFRecord"),
        (".tar .tar.gz .tgz", "webdataset", "a tar archive"),
        (".parquet .pq", "parquet", "Parquet"),
        (".arrow .feather", "arrow", "an Arrow file"),
        (".wav .flac .ogg", "audio", "audio"),
        (".nii .nii.gz", "nifti", "NIfTI"),
        (".dcm .dicom", "dicom", "DICOM"),
        (".xml", "voc", "XML"),
        (".txt", "yolo", "text"),
        (".csv .tsv .csv.gz .tsv.gz", "table", "a table"),
        (".jsonl .ndjson .jsonl.gz", "json_lines", "JSON Lines"),
        (".json", "json_file", "JSON"),
    )
    for suffix in suffixes.split()
}
FORMATS[""] = Format("unnamed", "data")
# Not read, but a manifest that names one is still held to its being there.
OTHER_MEDIA = frozenset(".mp3 .m4a .opus .mp4 .avi .mov .mkv .webm .pt .pth .mat .ply".split())


def suffix_of(name: str) -> str:
    """In lower case. A number, as in a DICOM UID, is no suffix."""
    stem, dot, last = name.rpartition(".")
    if not dot or "/" in last:
        return ""
    suffix = "." + last.lower()
    if suffix in FORMATS:
        return suffix
    if suffix == ".gz":
        return suffix_of(stem) + suffix
    if suffix.startswith((".tfrecord", ".record-")):  # train.tfrecord-00000-of-00008
        return ".tfrecord"
    return suffix if last.isalnum() and not last.isdigit() else ""


def stem_of(path: str) -> str:
    name = path.rpartition("/")[2]
    suffix = suffix_of(name)
    return name[: -len(suffix)] if suffix and name.lower().endswith(suffix) else name


@cache
def reader(module: str) -> Reader:
    read: Reader = importlib.import_module(f"{__name__}.{module}").read
    return read
