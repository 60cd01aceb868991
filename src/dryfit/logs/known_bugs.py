"""Documented faults of frameworks and libraries, known by their signs and versions."""

from __future__ import annotations

import re

from dryfit.evidence.log import Crash, KnownBug

BUGS = (
    KnownBug(
        package="keras",
        first="2.2.3",
        last="2.2.4",
        cause="merged-axes",
        what="`sparse_categorical_accuracy` flattens the labels but not the predictions",
        remedy="upgrade to Keras 2.2.5 or later, or use a metric of your own",
        source="https://github.com/keras-team/keras/issues/11348",
        message=r"Incompatible shapes: \[(\d{1,18})\] vs\. \[(?!\1,)\d{1,18},",
        nearby=r"metrics/\w{0,60}acc\w{0,20}/Equal",
    ),
    KnownBug(
        package="tensorflow",
        last="1.12",
        cause="target-shape",
        what="`sparse_categorical_accuracy` of `tf.keras` always reduces the labels' last axis",
        remedy="upgrade to TensorFlow 1.13 or later, or give the labels a last axis of 1",
        source="https://github.com/tensorflow/tensorflow/pull/22392",
        message=r"Incompatible shapes: \[(\w{1,18})\] vs\. \[\1,.{0,200}Equal",
        nearby=r"sparse_categorical_accuracy|metrics/acc/",
    ),
    KnownBug(
        package="keras",
        first="3.0",
        cause="frozen-signature",
        what="on TensorFlow, a generator's or loader's signature is inferred from its first two "
        "batches (from the first alone before 3.1.1), and every axis on which they agree is fixed",
        remedy="wrap the batches in `tf.data.Dataset.from_generator`, with None on the varying "
        "axes of its `output_signature`, or pad every batch to one size",
        source="https://github.com/keras-team/keras/issues/19748",
        message=r"yielded an element of shape .{0,200} where an element of shape \(None,",
        nearby=r"keras[/\\]src|keras\.(?:Input|Model)",
    ),
    KnownBug(
        package="luminoth",
        cause="label-range",
        what="its box loss picks rows by a one-hot of depth `num_classes`, so a larger class id "
        "drops a row from one side",
        remedy="set `model.network.num_classes` above the largest class id in the data",
        source="https://github.com/tryolabs/luminoth/blob/v0.2.3/luminoth/models/fasterrcnn/rcnn.py",
        message=r"Incompatible shapes: \[\d{1,18},4\] vs\. \[\d{1,18},4\].{0,200}RCNNLoss/sub",
        nearby=r"RCNNLoss",
    ),
    KnownBug(
        package="torch",
        cause="",
        what="a DataLoader's worker can report samples of different shapes as storage that is "
        "not resizable; with `num_workers=0` the error names the shapes",
        remedy="",
        source="https://github.com/ykdai/BasicPBC/issues/3",
        message=r"Trying to resize storage that is not resizable",
        nearby=r"collate",
    ),
)
_SPELLINGS = {"tensorflow": r"tensorflow(?:[-_][cg]pu)?|tf", "torch": r"(?:py)?torch"}


def matching(crash: Crash, surroundings: str) -> tuple[KnownBug, ...]:
    """A bug is ruled out where the text names versions of its package, and none has it."""
    said = f"{' '.join(crash.message.split())} {crash.node}"
    return tuple(
        bug
        for bug in BUGS
        if re.search(bug.message, said)
        and re.search(bug.nearby, surroundings)
        and _is_in_range(bug, _versions(bug.package, surroundings))
    )


def _versions(package: str, text: str) -> list[tuple[int, ...]]:
    name = _SPELLINGS.get(package, package)
    release = r"(\d{1,3}(?:\.\d{1,3}){1,2})"
    stated = rf"(?<![\w.-])(?:{name})(?: version)?(?: is)?[ :=v-]{{0,30}}{release}"
    found = re.finditer(rf"{stated}([^\n]{{0,80}})", text, re.IGNORECASE)
    # "It works in keras 2.2.2 but not in 2.2.3" names both.
    lines = (f"{match[1]} {match[2]}" for match in found)
    listed = rf"(?:^|\b(?:in|and|or|to) ){release}"
    return [_release(version) for line in lines for version in re.findall(listed, line)]


def _release(version: str) -> tuple[int, ...]:
    return tuple(int(part) for part in version.split(".") if part)


def _is_in_range(bug: KnownBug, versions: list[tuple[int, ...]]) -> bool:
    def has_it(version: tuple[int, ...]) -> bool:
        first, last = _release(bug.first), _release(bug.last)
        return first[: len(version)] <= version and version[: len(last)] <= last

    return not versions or any(map(has_it, versions))
