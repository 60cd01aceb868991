"""unpaired-data, in stored data."""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Iterator

from dryfit.diagnosis.rule import Diagnosis
from dryfit.diagnosis.stored import sizes
from dryfit.diagnosis.stored.case import ScanCase, StoredColumn, sample
from dryfit.diagnosis.stored.needs import Need, need_of
from dryfit.diagnosis.stored.outliers import lacking
from dryfit.diagnosis.stored.sizes import Pair
from dryfit.evidence.survey import Array, Item, Mention, Pairing, Reading, name_of
from dryfit.findings import Sample, Severity
from dryfit.formats.roles import role_of
from dryfit.wording import counted, shape_text

_LONE_INPUT = "a loader that looks the partner up fails; one that lists the annotations skips them"
_LONE_TARGET = "a loader that looks the input up fails; one that lists the inputs never sees them"
_ZIPPED = "zipping two sorted lists of these files pairs every later one wrongly"
_RESPELLED = "they open on macOS, and those that differ only in case on Windows, but not on Linux"
# By the kind of the target: the severity, which loaders fail, and the advice.
_BY_TARGET: dict[str, tuple[Severity, str, str]] = {
    "stated": (
        "warning",
        "Detectron2 raises on such a size; converters to YOLO, and loaders that scale boxes by "
        "it, misplace them or divide by 0; torchvision ignores it",
        "write the image's true size there, and check that the boxes were drawn at that size",
    ),
    "image": (
        "warning",
        "a per-pixel loss or Albumentations fails on them; a loader that resizes both hides it",
        "export the listed targets again at the size of their inputs",
    ),
    "array": (
        "error",
        "a loss needs one target for each input",
        "make both from the same source. Cutting the longer to fit may pair the wrong parts.",
    ),
    "rotated": (
        "warning",
        "OpenCV, Ultralytics and Hugging Face turn a photo by its EXIF tag, so the sizes disagree; "
        "Pillow's `Image.open` and TensorFlow do not, and find them equal",
        "the annotation fits the photo as stored, not as shown: remove the EXIF tag, or turn the "
        "annotation too. Resizing one to the other would hide the turn.",
    ),
}
_UNSIZED = {"text", "bytes", "conversation"}
_MOST_KEYS = 16
_SPLIT = re.compile(r"train|val|test|dev")


def find(case: ScanCase) -> Iterator[Diagnosis]:
    for pairing in case.survey.pairings:
        yield from _without_partner(pairing)
        yield from _between_files(pairing, case)
    by_file: dict[str, list[Mention]] = {}
    for mention in case.survey.mentions:
        by_file.setdefault(mention.file, []).append(mention)
    for group in case.survey.groups if by_file else ():
        mentions = [each for path in group.files for each in by_file.get(path, ())]
        case.mismatched.update((each.file, each.record) for each in mentions if each.stated)
        yield from _in_manifest(group.name, mentions)
    for family in case.families:
        yield from _without_member(family)
        yield from _within_samples(family, case)


def _without_partner(pairing: Pairing) -> Iterator[Diagnosis]:
    inputs, targets = name_of(pairing.inputs), name_of(pairing.targets)
    is_needed = pairing.targets[0].part == "mask"
    for paths, ours, theirs, loaders in (
        (pairing.lone_inputs, inputs, f"no partner in {targets}", "" if is_needed else _LONE_INPUT),
        (pairing.lone_targets, targets, f"no partner in {inputs}", _LONE_TARGET),
        (pairing.short_targets, targets, f"fewer files in {inputs} than the rest", ""),
    ):
        if paths:
            yield Diagnosis(
                f"{counted(len(paths), 'file')} of {ours} "
                f"{'has' if len(paths) == 1 else 'have'} {theirs}",
                "supply the missing files, correct their names, or move the listed ones away",
                samples=[Sample((path,), detail=theirs.partition(" in ")[0]) for path in paths],
                notes=[loaders, _ZIPPED],
                severity="warning" if loaders else "error",
            )


def _sized(reading: Reading) -> Array | None:
    """The array of a file whose size its partner must have."""
    if not isinstance(reading, Item) or reading.flaw:
        return None
    arrays = [array for array in reading.arrays if array.kind not in ("objects", "text")]
    return arrays[0] if len(arrays) == 1 else None


def _between_files(pairing: Pairing, case: ScanCase) -> Iterator[Diagnosis]:
    left, right = pairing.left, pairing.right
    sized = zip(map(_sized, left.readings), map(_sized, right.readings), strict=True)
    pairs = [(first, second) if first and second else None for first, second in sized]
    counts = Counter(filter(None, pairs))
    broken = sizes.disagreeing(counts, is_target=True)
    found: dict[str, tuple[Sample, Pair]] = {}
    for ours, theirs, pair in zip(left.files, right.files, pairs, strict=True):
        if pair is not None and pair in broken:
            found.setdefault(theirs, (Sample((theirs, ours), detail=_against(pair)), pair))
            case.mismatched.add(ours)
        same_grid = pair and pair[1].kind == "image" and pair[0].shape[:2] == pair[1].shape[:2]
        if pairing.targets[0].part != "input" and (same_grid or pair in broken):
            case.mismatched.add(theirs)  # if the image's size is odd, its mask is not named too
    subject = f"{name_of(pairing.targets)} and {name_of(pairing.inputs)}"
    yield from _size_faults(subject, list(found.values()), counts.total())


def _against(pair: Pair) -> str:
    first, second = pair
    turn = " after its EXIF turn" * first.turned
    if second.kind == "stated":
        ours = f"states width {second.shape[1]} and height {second.shape[0]}"
        theirs = f"the image has {first.shape[1]} and {first.shape[0]}"
        return f"{ours}; {theirs}{turn}"
    return f"{shape_text(second.shape)} against {shape_text(first.shape)}{turn}"


def _size_faults(subject: str, found: list[tuple[Sample, Pair]], pairs: int) -> Iterator[Diagnosis]:
    """`pairs` is 0 where the samples are the records of a manifest."""
    for rotated in (True, False):
        alike = [(offender, pair) for offender, pair in found if _is_rotated(*pair) == rotated]
        if alike:
            kind = "rotated" if rotated else alike[0][1][1].kind
            severity, note, help = _BY_TARGET.get(kind, _BY_TARGET["array"])
            samples, n = [offender for offender, _ in alike], len(alike)
            count = f"{n:,} of {counted(pairs, 'pair')}" if pairs else counted(n, "record")
            message = f"{subject} differ in size in {count}"
            yield Diagnosis(message, help, samples=samples, notes=[note], severity=severity)


def _is_rotated(first: Array, second: Array) -> bool:
    return first.turned != second.turned and first.shape[1::-1] == second.shape[:2]


def _in_manifest(name: str, mentions: list[Mention]) -> Iterator[Diagnosis]:
    def named(mention: Mention, detail: str) -> Sample:
        files = tuple(filter(None, (mention.file, mention.found)))
        return Sample(files, None, mention.record, detail)

    missing = [
        named(m, f"{m.wanted} is missing" if m.wanted else "its image_id is not in `images`")
        for m in mentions
        if m.found is None
    ]
    if missing:
        yield Diagnosis(
            f"{counted(len(missing), 'record')} of {name} "
            f"{'names' if len(missing) == 1 else 'name'} a file that is not there",
            "supply the missing files, or correct or drop the listed records",
            samples=missing,
        )
    if respelled := [named(m, f"written {m.wanted}") for m in mentions if m.respelled]:
        yield Diagnosis(
            f"{counted(len(respelled), 'name')} in {name} "
            f"{'differs' if len(respelled) == 1 else 'differ'} from the file's in case or accents",
            "write each name as its file is spelled",
            samples=respelled,
            notes=[_RESPELLED],
            severity="warning",
        )
    found = []
    for mention in mentions:
        if mention.stated and mention.actual:
            pair = mention.actual, Array("", mention.stated, "", "stated")
            found.append((named(mention, _against(pair)), pair))
    yield from _size_faults(f"{name} and its images", found, 0)


def _without_member(family: list[StoredColumn]) -> Iterator[Diagnosis]:
    """The members of a tar file are files, so one that is absent is a missing partner."""
    total = sum(group.counts.total() for group in family[0].groups)
    members = [c for c in family if any(a.member.lower() == f"*.{c.key}" for a in c.variants)]
    common = {column.key for column in members if 2 * column.counts.total() > total}
    for column in members if len(common) > 1 else ():
        samples = [
            sample(entry, f"no .{column.key}", entry.item.arrays[0].member)
            for entry in lacking(column)
            if entry.item.arrays
            if not any(a.kind == column.kind and a.key not in common for a in entry.item.arrays)
        ]
        if samples:
            yield Diagnosis(
                f"{counted(len(samples), 'sample lacks', 'samples lack')} {column.name}",
                "write the shards again with all the members of each sample next to each other",
                samples=samples,
                notes=["WebDataset's `to_tuple` fails on a sample that lacks a member it asks for"],
                alternatives=("odd-sample",),
                severity="warning" if column.kind == "text" else "error",
            )


def _is_target(column: StoredColumn) -> bool:
    return column.has_labels or (column.is_in_table and role_of(column.key) == "label")


def _within_samples(family: list[StoredColumn], case: ScanCase) -> Iterator[Diagnosis]:
    columns = [c for c in family if c.key and c.kind not in (*_UNSIZED, "stated")]
    columns = [c for c in columns if c.counts.most_common(1)[0][0].shape]
    columns = [c for c in columns if not c.is_in_table or need_of(c, family) is not Need.NONE]
    columns.sort(key=_is_target)
    del columns[_MOST_KEYS - 4 : -4]  # the last few are kept, since labels come last
    blamed: set[tuple[str, str | None]] = set()
    for first, second in itertools.combinations(columns, 2):
        if set(_SPLIT.findall(first.key)) != set(_SPLIT.findall(second.key)):
            continue
        counts: Counter[Pair] = Counter()
        pairs: dict[Item, Pair] = {}
        for item, count in (each for group in first.groups for each in group.counts.items()):
            ours, theirs = item.array(first.key), item.array(second.key)
            if ours and theirs and not item.flaw and not {ours.kind, theirs.kind} & _UNSIZED:
                pairs[item] = ours, theirs
                counts[ours, theirs] += count
        is_target = (_is_target(second) and not _is_target(first)) or second.key == "arr_1"
        broken = sizes.disagreeing(counts, is_target=is_target)
        wanted = {item for item, pair in pairs.items() if pair in broken}
        found = []
        for entry in (entry for group in first.groups for entry in group.entries(wanted)):
            if entry[:2] not in blamed and entry[:2] not in case.named:
                blamed.add((entry.file, entry.record))
                pair = pairs[entry.item]
                found.append((sample(entry, _against(pair), pair[1].member), pair))
        yield from _size_faults(f"`{second.key}` and {first.name}", found, counts.total())
    case.mismatched |= blamed
