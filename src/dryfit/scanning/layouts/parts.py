"""Settle what part each group plays. Names suggest it, and a look at a few files decides."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from dryfit.evidence.survey import Array, Item, Role
from dryfit.formats.readers import FORMATS, stem_of, suffix_of
from dryfit.formats.roles import (
    ASIDE,
    INPUTS,
    INSTANCES,
    MASKS,
    NOT_CLASSES,
    OTHER_TARGETS,
    SPLITS,
    TOKENS,
    words_in,
)
from dryfit.scanning.dispatch import Dispatcher, Job
from dryfit.scanning.layouts import partners
from dryfit.scanning.layouts.grouping import FileGroup
from dryfit.scanning.layouts.partners import Match

_LOOKED_AT = 9
_MOST_LISTS = 32
_GRIDS = ("image", "npy", "npz", "nifti")
_SAMPLES = (*_GRIDS, "audio", "dicom", "unnamed", "hdf5", "safetensors")

# One that ends in a question mark holds only if the files pair up with inputs. "lossy" and "colour"
# are masks in JPEG, grey or not; "notes" is text that dryfit does not read.
Suggestion = Literal[
    "input", "mask", "mask?", "lossy?", "colour?", "target", "target?",
    "annotation", "annotation?", "yolo", "yolo?", "notes?",
]  # fmt: skip


def assign(groups: Sequence[FileGroup], dispatcher: Dispatcher) -> list[Match]:
    """Set each group's `part` and `role`, and return the pairs that their names make."""
    families: dict[str, list[FileGroup]] = {}
    total = sum(len(group.files) for group in groups)
    for group in groups:
        if group.words & ASIDE and group.module == "image" and 2 * len(group.files) < total:
            group.part = "aside"
        elif group.format is not None:
            families.setdefault(group.family, []).append(group)
    pictures = sum(family[0].module == "image" for family in families.values())
    looks = {name: job for name, family in families.items() if (job := _look(family, pictures > 1))}
    dispatcher.read(list(looks.values()))
    suggested = {name: _suggested(family, looks.get(name)) for name, family in families.items()}
    inputs = [
        family
        for name, family in families.items()
        if suggested[name] in ("input", "target?") and family[0].module in _SAMPLES
    ]
    matches = []
    for name, family in families.items():
        part = suggested[name]
        others = [each for each in inputs if each is not family]
        if part in ("target?", "colour?"):  # or they may be a class of photos, named so by chance
            others = [o for o in others if o[0].words & INPUTS or o[0].pattern == family[0].pattern]
        others = [each for each in others if suggested[each[0].family] == "input"] or others
        is_named = bool(family[0].words & (MASKS | OTHER_TARGETS))
        found = partners.find(family, others, loosely=is_named) if part != "input" else []
        _settle(family, part, bool(found), alone=pictures < 2)
        matches += found
    return matches


def _look(family: list[FileGroup], among_pictures: bool) -> Job | None:
    first = family[0]
    assert first.format is not None
    files = max((group.files for group in family), key=len)
    files = files[:: max(len(files) // _LOOKED_AT, 1)][:_LOOKED_AT]
    if first.module in ("yolo", "voc"):
        return Job(files, first.format)
    if first.module not in _GRIDS or first.words & NOT_CLASSES:
        return None
    is_photos = all(suffix_of(path) in (".jpg", ".jpeg") for path in files)
    is_unnamed = first.module == "image" and not first.words & INPUTS and not is_photos
    if first.words & MASKS or (is_unnamed and among_pictures):
        return Job(files, first.format, "label")
    return None


def _arrays(look: Job | None) -> list[Array | None]:
    """The one array of each file that was looked at and is sound."""
    items = [each for each in look.readings if isinstance(each, Item)] if look else []
    return [
        item.arrays[0]
        if len(item.arrays) == 1 or (item.arrays and item.arrays[0].key == "object")
        else None
        for item in items
        if item.flaw is None and (item.arrays or not item.gap)
    ]


def _suggested(family: list[FileGroup], look: Job | None) -> Suggestion:
    module, words = family[0].module, family[0].words
    seen, has_ids = _arrays(look), bool(look and look.ids)
    arrays = [array for array in seen if array is not None]
    is_most = 2 * len(arrays) > len(seen)
    if module == "yolo":
        is_yolo = any(a.mode == "fractions" for a in arrays) and is_most
        if is_yolo and not words & MASKS:
            return "yolo?"
        is_blank = is_most and bool(words & MASKS) and not any(a.shape[0] for a in arrays)
        return "yolo" if is_yolo or is_blank else "notes?"
    if module == "voc":
        return "annotation" if is_most else "input"
    if module == "json_file":
        return "annotation?" if sum(len(group.files) for group in family) > 2 else "input"
    if module not in _GRIDS:
        return "input"
    plain = [a for a in arrays if a.texture in ("few", "flat") or (a.role and not a.texture)]
    if words & MASKS and 2 * len(plain) > len(seen):
        if not all(array.lossy for array in plain):
            return "mask"
        return "lossy?" if has_ids else "colour?"
    is_grey = is_most and all(a.shape[2:] == (1,) and not a.lossy for a in arrays)
    if module == "image" and is_grey and words & MASKS - OTHER_TARGETS:
        return "mask?"  # of very many classes
    if words & NOT_CLASSES and words & (MASKS | INSTANCES):
        return "target"
    if words & OTHER_TARGETS or (words & MASKS and module != "image"):
        return "target?"
    if seen and all(a and a.texture == "few" and a.shape[2:] == (1,) and not a.lossy for a in seen):
        return "mask?"
    return "input"


def _settle(family: list[FileGroup], part: Suggestion, is_paired: bool, *, alone: bool) -> None:
    is_kept = not part.endswith("?") or is_paired
    for group in family:
        match part.rstrip("?"):
            case "mask" | "colour" if is_kept:
                group.part, group.role = "mask", "label"
            case "lossy" if is_paired or (alone and MASKS.issuperset(group.words)):
                group.part, group.role = "mask", "label"
            case "yolo" | "annotation" if is_kept:
                group.part, group.role = "annotation", "label"
            case "target" if is_kept:
                group.part = "target"
            case "notes" if is_paired:
                group.part, group.format = "annotation", None
            case "notes" | "yolo":  # text that goes with no sample may be a list of them
                group.format = FORMATS[".csv"] if len(group.files) <= _MOST_LISTS else None
                group.role = _role_of_table(group)
            case _ if group.module == "table":
                group.role = _role_of_table(group)
            case _ if group.module == "npy" and _speaks_of_tokens(group):
                group.role = "numbers"


def _speaks_of_tokens(group: FileGroup) -> bool:
    name = group.name.lower()
    return "input_ids" in name or any(word in name for word in TOKENS)


def _role_of_table(group: FileGroup) -> Role:
    """In train.txt or labels.csv, a nameless column beside the paths is the label."""
    words = set(words_in(stem_of(group.files[0]))) - {"list"}
    return "label" if words <= SPLITS.keys() or words & MASKS else ""
