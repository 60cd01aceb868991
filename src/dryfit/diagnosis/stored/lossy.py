"""lossy-mask, in stored data."""

from __future__ import annotations

from collections.abc import Iterator

from dryfit.diagnosis import advice, words
from dryfit.diagnosis.rule import Diagnosis
from dryfit.diagnosis.stored.case import ScanCase, beyond, sample, tally
from dryfit.wording import counted


def find(case: ScanCase) -> Iterator[Diagnosis]:
    for column in case.columns:
        plain = tally(column.variants, lambda array: array.texture in ("few", "flat"))
        if column.groups[0].part != "mask" and plain[True] <= plain[False]:
            continue
        found = list(column.where(lambda array: array.lossy and array.role == "label"))
        if not found:
            continue
        samples = []
        for _, entry, array in found:
            strays = beyond(array)
            detail = array.format + (f", with ids up to {max(strays)}" if strays else "")
            samples.append(sample(entry, detail, array.member))
        overflows = any(beyond(array) for *_, array in found)
        total = counted(column.variants.total(), "mask")
        verb = words.is_or_are(len(samples))
        yield Diagnosis(
            f"{len(samples):,} of {total} in {column.name} {verb} stored in a lossy format",
            advice.EXPORT_AS_PNG,
            samples=samples,
            notes=[
                "compression blurs each border between classes into ids that nobody drew",
                "a loader that takes pixel values as class ids gets wrong ones; "
                "one that thresholds a two-class mask is safe",
            ],
            severity="error" if overflows else "warning",
        )
