"""Samples that break a rule of their own format."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from dryfit.diagnosis.rule import Diagnosis
from dryfit.diagnosis.stored.case import ScanCase, sample, some_of
from dryfit.evidence.survey import DefectKind, Group, name_of
from dryfit.findings import Severity


class _Rule(NamedTuple):
    cause: str
    what: str  # follows "2 samples have"
    loaders: str
    help: str
    severity: Severity = "warning"
    # In a larger share of the samples it is the set's own convention, as with amodal boxes.
    most: float = 1.0
    rests_on_size: bool = False  # so a wrong size of the image explains it


_RULES: dict[DefectKind, _Rule] = {
    "wide-row": _Rule(
        "odd-sample",
        "more cells than the header",
        "pandas fails on such a row; `csv` misplaces its values",
        "put quotes around each cell that holds the separator",
        most=0.8,
    ),
    "broken-turn": _Rule(
        "odd-sample",
        "a turn with no role or no text",
        "a chat template raises on it, or writes the word None",
        "give each turn a role and a text, or drop the listed conversations",
        "error",
        most=0.5,
    ),
    "empty-turn": _Rule(
        "empty-sample",
        "an empty turn",
        "it teaches a model to say nothing, or to answer nothing",
        "fill in those turns, or drop the listed conversations",
        most=0.2,
    ),
    "duplicate-member": _Rule(
        "odd-sample",
        "two members of one name",
        "WebDataset raises on a duplicate file name",
        "write the shards again with a name of its own for each sample",
        "error",
    ),
    "no-area": _Rule(
        "odd-sample",
        "a box with no area",
        "torchvision's detectors and Albumentations raise on it; Detectron2 drops it",
        "correct or drop those boxes",
        most=0.8,
    ),
    "outside": _Rule(
        "odd-sample",
        "a box that lies outside the image",
        "Albumentations raises on it, Ultralytics may skip the image, and clipping leaves little",
        "check the units and the order of the coordinates, and correct or drop those boxes",
        most=0.8,
        rests_on_size=True,
    ),
    "keypoints": _Rule(
        "odd-sample",
        "another number of keypoints than the category",
        "they cannot be reshaped to one row for each keypoint",
        "write x, y and visibility for every keypoint, with 0, 0, 0 for one that is not labelled",
        "error",
        most=0.8,
    ),
    "polygon": _Rule(
        "odd-sample",
        "a polygon that is not three or more pairs of numbers",
        "pycocotools and Detectron2 fail on it or drop it; a loader of boxes alone is safe",
        "correct or drop those polygons",
    ),
    "run-lengths": _Rule(
        "odd-sample",
        "run lengths that do not add up to the mask",
        "pycocotools decodes a wrong mask or fails; a loader of boxes alone is safe",
        "encode those masks again",
    ),
    "mask-size": _Rule(
        "unpaired-data",
        "an RLE mask of another size than the image",
        "it cannot be stacked with the image's other masks; a loader of boxes alone is safe",
        "encode those masks again at the size of the image; `size` is height, then width",
        rests_on_size=True,
    ),
}


def find(case: ScanCase, cause: str) -> Iterator[Diagnosis]:
    for groups in case.groups_by_family:
        counts: Counter[DefectKind] = Counter()
        for group in groups:
            for item, count in group.counts.items():
                for defect in item.defects:
                    counts[defect.kind] += count
        for kind, count in counts.items():
            if _RULES[kind].cause == cause:
                yield from _of_kind(kind, count, groups, case)


def _of_kind(
    kind: DefectKind, count: int, groups: list[Group], case: ScanCase
) -> Iterator[Diagnosis]:
    rule, total = _RULES[kind], sum(group.counts.total() for group in groups)
    if count > max(rule.most * total, 1):
        having = some_of(count, total, "sample", "has", "have")
        case.gaps.append(f"whether it is meant that {having} {rule.what} in {name_of(groups)}")
        return
    defects = {item: d for g in groups for item in g.counts for d in item.defects if d.kind == kind}
    entries = (entry for group in groups for entry in group.entries(defects))
    found = case.unnamed(e for e in entries if not (rule.rests_on_size and case.has_blamed(e)))
    if found:
        having = some_of(len(found), total, "sample", "has", "have")
        yield Diagnosis(
            f"{having} {rule.what} in {name_of(groups)}",
            rule.help,
            samples=[sample(entry, *defects[entry.item][1:]) for entry in found],
            notes=[rule.loaders],
            severity=rule.severity,
        )
