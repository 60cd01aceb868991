"""unpaired-data, in stored data."""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from dryfit.diagnosis import words
from dryfit.diagnosis.rule import Diagnosis
from dryfit.diagnosis.stored import odd, sizes
from dryfit.diagnosis.stored.case import ScanCase, StoredColumn, is_sound, sample
from dryfit.diagnosis.stored.sizes import Pair
from dryfit.evidence.survey import Array, Item, Mention, Pairing, Reading, name_of
from dryfit.findings import Sample

_TURN_HELP = (
    "the annotation fits the photo as stored, not as shown: remove the EXIF tag, or turn the "
    "annotation too. Resizing one to the other would hide the turn."
)
_TURN_LOADERS = (
    "OpenCV, Ultralytics and Hugging Face turn a photo by its EXIF tag, so the sizes disagree; "
    "Pillow's `Image.open` and TensorFlow do not, and find them equal"
)
_LONE_INPUT = "a loader that looks the partner up fails; one that lists the annotations skips them"
_LONE_TARGET = "a loader that looks the input up fails; one that lists the inputs never sees them"
_ZIPPED = "zipping two sorted lists of these files pairs every later one wrongly"
_RESPELLED = "they open on macOS, and those that differ only in case on Windows, but not on Linux"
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
                f"{words.counted(len(paths), 'file')} of {ours} "
                f"{'has' if len(paths) == 1 else 'have'} {theirs}",
                "supply the missing files, correct their names, or move the listed ones away",
                samples=[Sample((path,), detail=theirs.partition(" in ")[0]) for path in paths],
                notes=[loaders, _ZIPPED],
                severity="warning" if loaders else "error",
            )


def _sized(reading: Reading) -> Array | None:
    """The array of a file whose size its partner must have."""
    if not isinstance(reading, Item) or not is_sound(reading):
        return None
    arrays = [array for array in reading.arrays if array.kind not in ("objects", "text")]
    return arrays[0] if len(arrays) == 1 else None


def _between_files(pairing: Pairing, case: ScanCase) -> Iterator[Diagnosis]:
    pairs = [
        (first, second) if first and second else None
        for first, second in zip(
            *(map(_sized, side.readings) for side in (pairing.left, pairing.right)), strict=True
        )
    ]
    counts = Counter(filter(None, pairs))
    broken = sizes.disagreeing(counts, is_target=True)
    found: dict[str, tuple[Sample, Pair]] = {}
    for ours, theirs, pair in zip(pairing.left.files, pairing.right.files, pairs, strict=True):
        if pair is not None and pair in broken:
            found.setdefault(theirs, (Sample((theirs, ours), detail=_against(pair)), pair))
            case.mismatched.add(ours)
        if pairing.targets[0].part != "input" and pair and (pair in broken or _same_grid(pair)):
            case.mismatched.add(theirs)  # an odd image speaks for its mask
    subject = f"{name_of(pairing.targets)} and {name_of(pairing.inputs)}"
    yield from _size_faults(subject, list(found.values()), counts.total())


def _same_grid(pair: Pair) -> bool:
    return pair[1].kind == "image" and pair[0].shape[:2] == pair[1].shape[:2]


def _against(pair: Pair) -> str:
    first, second = pair
    turn = " after its EXIF turn" * first.turned
    if second.kind == "stated":
        ours = f"states width {second.shape[1]} and height {second.shape[0]}"
        theirs = f"the image has {first.shape[1]} and {first.shape[0]}"
        return f"{ours}; {theirs}{turn}"
    return f"{words.shape(second.shape)} against {words.shape(first.shape)}{turn}"


def _size_faults(
    subject: str, found: list[tuple[Sample, Pair]], total: int | None
) -> Iterator[Diagnosis]:
    def is_turn(pair: Pair) -> bool:
        return pair[0].turned != pair[1].turned and pair[0].shape[1::-1] == pair[1].shape[:2]

    def headline(samples: Sequence[Sample]) -> str:
        count = (
            f"{len(samples):,} of {words.counted(total, 'pair')}"
            if total
            else words.counted(len(samples), "record")
        )
        return f"{subject} differ in size in {count}"

    if turned := [offender for offender, pair in found if is_turn(pair)]:
        yield Diagnosis(
            headline(turned), _TURN_HELP, samples=turned, notes=[_TURN_LOADERS], severity="warning"
        )
    if not (rest := [(offender, pair) for offender, pair in found if not is_turn(pair)]):
        return
    samples, target = [offender for offender, _ in rest], rest[0][1][1]
    if target.kind == "stated":
        note = (
            "Detectron2 raises on such a size; converters to YOLO, and loaders that scale boxes by "
            "it, misplace them or divide by 0; torchvision ignores it"
        )
        advice = (
            "write the image's true size there, and check that the boxes were drawn at that size"
        )
        yield Diagnosis(
            headline(samples), advice, samples=samples, notes=[note], severity="warning"
        )
    elif target.kind == "image":
        note = (
            "a per-pixel loss or Albumentations fails on them; a loader that resizes both hides it"
        )
        advice = "export the listed targets again at the size of their inputs"
        yield Diagnosis(
            headline(samples), advice, samples=samples, notes=[note], severity="warning"
        )
    else:
        advice = (
            "make both from the same source. Cutting the longer to fit may pair the wrong parts."
        )
        yield Diagnosis(
            headline(samples),
            advice,
            samples=samples,
            notes=["a loss needs one target for each input"],
        )


def _in_manifest(name: str, mentions: list[Mention]) -> Iterator[Diagnosis]:
    def named(mention: Mention, detail: str) -> Sample:
        return Sample(
            tuple(filter(None, (mention.file, mention.found))), None, mention.record, detail
        )

    missing = [
        named(
            each, f"{each.wanted} is missing" if each.wanted else "its image_id is not in `images`"
        )
        for each in mentions
        if each.found is None
    ]
    if missing:
        yield Diagnosis(
            f"{words.counted(len(missing), 'record')} of {name} "
            f"{'names' if len(missing) == 1 else 'name'} a file that is not there",
            "supply the missing files, or correct or drop the listed records",
            samples=missing,
        )
    if respelled := [named(each, f"written {each.wanted}") for each in mentions if each.respelled]:
        yield Diagnosis(
            f"{words.counted(len(respelled), 'name')} in {name} "
            f"{'differs' if len(respelled) == 1 else 'differ'} from the file's in case or accents",
            "write each name as its file is spelled",
            samples=respelled,
            notes=[_RESPELLED],
            severity="warning",
        )
    found = []
    for each in mentions:
        if each.stated and each.actual:
            pair = each.actual, Array("", each.stated, "", "stated")
            found.append((named(each, _against(pair)), pair))
    yield from _size_faults(f"{name} and its images", found, None)


def _without_member(family: list[StoredColumn]) -> Iterator[Diagnosis]:
    """The members of a tar file are files, so one that is absent is a missing partner."""
    members = [c for c in family if any(a.member.lower() == f"*.{c.key}" for a in c.sorts)]
    common = {
        c.key for c in members if 2 * c.counts.total() > sum(g.counts.total() for g in c.groups)
    }
    for column in members if len(common) > 1 else ():
        samples = [
            sample(each.entry, f"no .{column.key}", each.entry.item.arrays[0].member)
            for each in odd.lacking(column)
            if each.entry.item.arrays and not each.entry.item.gap
            if not any(
                a.kind == column.kind and a.key not in common for a in each.entry.item.arrays
            )
        ]
        if samples:
            yield Diagnosis(
                f"{words.counted(len(samples), 'sample lacks', 'samples lack')} {column.name}",
                "write the shards again with all the members of each sample next to each other",
                samples=samples,
                notes=["WebDataset's `to_tuple` fails on a sample that lacks a member it asks for"],
                alternatives=("odd-sample",),
                severity="warning" if column.kind == "text" else "error",
            )


def _within_samples(family: list[StoredColumn], case: ScanCase) -> Iterator[Diagnosis]:
    columns = [c for c in family if c.key and c.kind not in ("text", "stated", "bytes")]
    columns = [c for c in columns if c.counts.most_common(1)[0][0].shape]
    columns.sort(key=_is_label)
    blamed: set[tuple[str, str | None]] = set()
    for first, second in itertools.combinations(
        columns[: _MOST_KEYS - 4] + columns[_MOST_KEYS - 4 :][-4:], 2
    ):
        if set(_SPLIT.findall(first.key)) != set(_SPLIT.findall(second.key)):
            continue
        counts: Counter[Pair] = Counter()
        pairs: dict[Item, Pair] = {}
        for group in first.groups:
            for item, count in group.counts.items():
                ours, theirs = item.array(first.key), item.array(second.key)
                if (
                    ours
                    and theirs
                    and is_sound(item)
                    and {ours.kind, theirs.kind}.isdisjoint(("text", "bytes"))
                ):
                    pairs[item] = ours, theirs
                    counts[ours, theirs] += count
        is_target = (_is_label(second) and not _is_label(first)) or second.key == "arr_1"
        broken = sizes.disagreeing(counts, is_target=is_target)
        wanted = {item for item, pair in pairs.items() if pair in broken}
        found = []
        for entry in (entry for group in first.groups for entry in group.entries(wanted)):
            if (entry.file, entry.record) not in blamed:
                blamed.add((entry.file, entry.record))
                pair = pairs[entry.item]
                found.append((sample(entry, _against(pair), pair[1].member), pair))
        yield from _size_faults(f"`{second.key}` and {first.name}", found, counts.total())
    case.mismatched |= blamed


def _is_label(column: StoredColumn) -> bool:
    return any(array.role == "label" for array in column.sorts)
