"""What a scan left unread, or was never meant to look at."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from dryfit.diagnosis.words import listed
from dryfit.evidence.survey import NOT_DATA, Array, Item
from dryfit.formats.readers import suffix_of
from dryfit.formats.roles import names_content
from dryfit.scanning.dispatch import UNREAD
from dryfit.scanning.layouts.grouping import FileGroup
from dryfit.wording import counted

_MOST_REASONS, _NAMED_FILES = 12, 3
_LOOKED_AT = 2000  # of the different samples in a group, to tell what kinds of value it has
_HEADER_ONLY = ("image", "npz", "hdf5", "audio", "nifti", "dicom", "webdataset", "parquet")


def unread(groups: Sequence[FileGroup]) -> Iterator[str]:
    """Data that dryfit should have read and did not, which makes a verdict partial."""
    files: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for group in groups:
        for entry in group.entries({item for item in group.counts if item.gap}):
            files[entry.item.gap][entry.file] = None
    reasons = sorted(files, key=lambda reason: -len(files[reason]))
    for reason in reasons[:_MOST_REASONS]:
        names = list(files[reason])
        shown = ", ".join(names[:_NAMED_FILES]) + ", ..." * (len(names) > _NAMED_FILES)
        which = "" if reason == UNREAD.gap else f" ({shown})"
        yield f"{counted(len(names), 'file')}{which}: {reason}"
    if rest := reasons[_MOST_REASONS:]:
        yield f"{counted(sum(len(files[reason]) for reason in rest), 'file')}, for other reasons"


def by_design(groups: Sequence[FileGroup], decode: bool) -> Iterator[str]:
    """What this scan was never meant to read."""
    others = Counter(
        suffix_of(path) or "no suffix"
        for group in groups
        if not group.is_paperwork and NOT_DATA in group.counts
        for path, reading in zip(group.files, group.readings, strict=True)
        if isinstance(reading, Item) and reading == NOT_DATA
    )
    if others:
        kinds = listed([f"{count:,} {suffix}" for suffix, count in others.most_common()])
        yield f"{counted(others.total(), 'file')} in which dryfit knows no samples: {kinds}"
    yield from _contents(groups)
    arrays = [array for group in groups for array in _some_arrays(group)]
    unseen = []
    if any(g.module in _HEADER_ONLY and not g.role for g in groups):
        unseen.append("damage that no header shows")
    if any("float" in array.dtype for array in arrays):
        unseen.append("NaN and infinity")
    if unseen and not decode:
        yield f"{', and '.join(unseen)}; `--decode` reads every file to its end"
    if any(
        array.kind == "conversation" or names_content(array.key)
        for array in arrays
        if array.dtype in ("str", "turns")
    ):
        yield "whether each text fits the model, since scan has no tokenizer; `dryfit check` tells"


def _contents(groups: Sequence[FileGroup]) -> Iterator[str]:
    """The keys whose values were counted at most."""
    lines = []
    for group in groups:
        holders = group.containers.values()
        keys = dict.fromkeys(key for holder in holders for key in holder.skipped)
        measured = {key for holder in holders for key in holder.lengths}
        keys |= {
            a.key: None for a in _some_arrays(group) if a.key not in measured and _is_opaque(a)
        }
        if keys:
            named = listed([f"`{key}`" for key in keys if key])
            lines.append(
                f"the values of {named} in {group.name}"
                if named
                else f"all but the class ids in {group.name}"
            )
    yield from lines[:_MOST_REASONS]
    if rest := lines[_MOST_REASONS:]:
        yield f"some values in {counted(len(rest), 'more group')} of files"


def _is_opaque(array: Array) -> bool:
    if array.role or 0 in array.shape:
        return False
    is_text = array.kind == "text" and array.dtype in ("str", "any", "")
    return is_text or array.kind in ("objects", "bytes")  # boxes have no one order of coordinates


def _some_arrays(group: FileGroup) -> Iterator[Array]:
    return (a for item in itertools.islice(group.counts, _LOOKED_AT) for a in item.arrays)
