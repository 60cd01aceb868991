"""NumPy's npz archives. Only the first bytes of each member are inflated."""

from __future__ import annotations

import zipfile

from dryfit.evidence.survey import Array, Item, Reading
from dryfit.formats.byte_sources import ByteSource
from dryfit.formats.readers import members, npy
from dryfit.formats.request import Request, Unread, Unreadable

_UNNAMED_PAIR = ["arr_0.npy", "arr_1.npy"]  # `np.savez(file, inputs, targets)`
_MOST_UNNAMED_IDS = 64


def read(source: ByteSource, request: Request) -> Reading:
    if source.head.startswith(b"\x93NUMPY"):
        return npy.read(source, request)
    try:
        archive = zipfile.ZipFile(source.stream())
    except zipfile.BadZipFile:
        is_zip = source.head.startswith(b"PK")
        raise Unreadable("truncated" if is_zip else "not an npz archive") from None
    with archive:
        infos = [info for info in archive.infolist() if info.filename.endswith(".npy")]
        keys = members.keys_of([info.filename[:-4] for info in infos])
        is_pair = [info.filename for info in infos] == _UNNAMED_PAIR
        arrays, gap = [], ""
        for info, (key, _) in zip(infos, keys, strict=True):
            try:
                if is_pair and info is infos[1] and request.limit and not request.role:
                    arrays.append(_perhaps_labels(archive, info, key, request))
                else:
                    arrays.append(_array(archive, info, key, request))
            except Unread as reason:
                return Item(gap=str(reason))
            gap = npy.PICKLED if arrays[-1].dtype == "object" else gap
    return members.gather("npz", arrays, keys, gap)


def _array(archive: zipfile.ZipFile, info: zipfile.ZipInfo, key: str, request: Request) -> Array:
    if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise Unread("only stored and deflated members can be inflated a little at a time")
    with archive.open(info) as stream:
        role = request.role_for(key)
        return npy.array_in(stream, info.file_size, info.compress_size, key, role, request)


def _perhaps_labels(
    archive: zipfile.ZipFile, info: zipfile.ZipInfo, key: str, request: Request
) -> Array:
    """The second of two unnamed arrays is taken for labels, unless it has a picture's values."""
    trial = Request(request.decode, "label", request.limit)
    array = _array(archive, info, key, trial)
    ids = trial.seen.get(key)
    plain = array._replace(role="", texture="", strays=(), limit=None)
    if ids is None or (len(array.shape) > 1 and len(ids) > _MOST_UNNAMED_IDS):
        return plain
    return request.with_ids(plain._replace(role="label", texture="few"), ids)
