"""HDF5 through h5py. Links and storage that lead to other files are not followed."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

from dryfit.evidence.survey import Array, Reading
from dryfit.formats import limits
from dryfit.formats.byte_sources import ByteSource
from dryfit.formats.readers import members, values
from dryfit.formats.readers.npy import dtype_name
from dryfit.formats.request import Request, Unread, Unreadable, library

_HDF4 = b"\x0e\x03\x13\x01"


def read(source: ByteSource, request: Request) -> Reading:
    h5py = library("h5py", "hdf5")
    if source.head.startswith(_HDF4):
        raise Unread("it is HDF4, which dryfit does not read")
    try:
        file = h5py.File(source.stream(), "r")
    except OSError as error:
        if "truncated" in str(error):
            raise Unreadable("truncated") from None
        raise
    with file:
        names: list[str] = []
        file.visititems(lambda n, node: names.append(n) if isinstance(node, h5py.Dataset) else None)
        keys = members.keys_of(names)
        arrays, gap = [], ""
        for name, (key, _) in zip(names, keys, strict=True):
            dataset = file[name]
            dtype = "str" if dataset.dtype.hasobject else dtype_name(dataset.dtype)
            array = Array(key, dataset.shape or (), dtype, role=request.role_for(key))
            try:
                arrays.append(_with_values(array, dataset, source, request))
            except Unread as reason:
                arrays.append(array)
                gap = str(reason)
    return members.gather("HDF5", arrays, keys, gap)


def _with_values(array: Array, dataset: Any, source: ByteSource, request: Request) -> Array:
    if not (request.decode or values.are_wanted(array, request)) or not dataset.size:
        return array
    if dataset.is_virtual or dataset.external:
        raise Unread("values that are stored in other files are not read")
    limits.require_modest(dataset.nbytes, source.size)
    try:
        return values.read(array, _blocks(dataset, ()), request)
    except OSError as error:
        if "plugin" in str(error) or "directory" in str(error) or "not registered" in str(error):
            raise Unread("its compression needs an HDF5 plug-in") from None
        raise


def _blocks(dataset: Any, at: tuple[int, ...]) -> Iterator[Any]:
    import numpy

    rest = dataset.shape[len(at) :]
    row_bytes = math.prod(rest[1:]) * dataset.dtype.itemsize
    if not rest:
        yield numpy.asarray(dataset[()])
    elif row_bytes > 16 * values.BLOCK_BYTES and len(rest) > 1:
        for row in range(rest[0]):
            yield from _blocks(dataset, (*at, row))
    else:
        step = max(16 * limits.MIB // row_bytes, 1)
        for start in range(0, rest[0], step):
            yield dataset[(*at, slice(start, start + step))]
