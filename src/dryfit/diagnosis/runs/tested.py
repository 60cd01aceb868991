"""Bring what the trials of samples found into a diagnosis."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from dryfit.diagnosis import words
from dryfit.diagnosis.rule import Diagnosis
from dryfit.diagnosis.runs import datasets, load_errors, measures, offenders
from dryfit.diagnosis.runs.case import Case
from dryfit.evidence import messages
from dryfit.evidence.data import Row
from dryfit.evidence.run import Tested
from dryfit.findings import Sample
from dryfit.source.sizes import Setting
from dryfit.wording import counted

# The causes that may lie behind an error which says nothing of shapes.
OF_ANY_ERROR = ("odd-sample", "non-finite-sample", "sample-error")


def samples(case: Case) -> Sequence[Sample]:
    rows = case.tested.rows if case.tested else ()
    if case.failure.stage == "sample" and case.tested and not case.tested.tried:
        alike = {row[:2] for row in offenders.failed_alike(case)}
        rows = [row for row in rows if row[:2] in alike]
        return datasets.in_order(datasets.sample(row, row.error) for row in rows)
    return datasets.in_order(Sample(row.files, row.position, row.record, row.error) for row in rows)


def share(case: Case) -> str:
    """Such as "3 of 900 samples"."""
    count, tested = len(samples(case)), case.tested
    total = (tested.tried or len(case.dataset.rows)) if tested and tested.complete else 0
    if total > count:
        return f"{count:,} of {counted(total, 'sample')}"
    return counted(count, "sample")


def as_tested(case: Case, found: Diagnosis) -> Diagnosis:
    """A rule's own samples stand if they include all that the trials found."""
    tested, tried = case.tested, samples(case)
    named = {key for sample in found.samples for key in _identities(sample)}
    if (
        tested is None
        or (named and tested.tried)
        or all(named & _identities(sample) for sample in tried)
    ):
        return replace(found, samples=[_located(case, sample) for sample in found.samples])
    change_at = [*dict.fromkeys(found.change_at)]
    notes = [*found.notes, _contrast(tested, tried)]
    if tested.trait == "length":  # they can be cut where they are made
        change_at.insert(1, case.lines.data)
    if case.failure.stage == "sample":
        tried = [_located(case, sample, is_to_blame=bool(tested.trait)) for sample in tried]
    return replace(
        found, samples=tried, samples_complete=tested.complete, notes=notes, change_at=change_at
    )


def _contrast(tested: Tested, tried: Sequence[Sample]) -> str | None:
    own = {sample.detail.partition(f"`{tested.key}` ")[2] for sample in tried}
    key = words.data_key(tested.key)
    if len(own) == 1 and all(own):
        return f"{key} {own.pop()} in the listed samples, and {tested.usual} in those that pass"
    return f"in the samples that pass, {key} {tested.usual}" if tested.usual else None


def common_cap(case: Case) -> Setting | None:
    """The setting that gives several offenders one length, where the others vary below it."""
    tested, tried = case.tested, samples(case)
    shapes = {shape for sample in tried for shape in messages.shapes_in(sample.detail)}
    if tested is None or tested.trait != "length" or len(tried) < 2 or len(shapes) != 1:
        return None
    usual = messages.numbers_in(tested.usual)  # the least, the most and the axis
    length = shapes.pop()[usual[-1]]
    written = measures.of_data(case, length).size.written if length > usual[1] else ()
    return next((setting for setting in written if setting.is_number and setting.name), None)


def _identities(sample: Sample) -> set[object]:
    return {sample.index} if sample.index is not None else {frozenset(sample.files)}


def _located(case: Case, sample: Sample, *, is_to_blame: bool = False) -> Sample:
    """With its line in the table that it came from, unless a file of its own is at fault."""
    origins = case.origins
    if origins is None or sample.record or (sample.files and not is_to_blame):
        return sample
    if (found := origins.of(sample.index, sample.detail)) is None:
        return sample
    return Sample((origins.file, *sample.files), sample.index, *found)


def other_kinds(case: Case, tests: Iterable[Tested]) -> Iterator[Case]:
    """A case for each other way in which samples failed, once the run had ended."""
    for found in {(t.failure.at, t.trait): t for t in tests if t.failure}.values():
        assert found.failure is not None
        # Rules compare the samples of the batch that failed, so it needs a sound one too.
        rows = [*_sound_rows(case, found.rows), found.rows[0]._replace(error="")]
        failure = replace(found.failure, batch=replace(case.batch, rows=rows))
        yield replace(case, failure=failure, tested=found, non_finite=None)
    if case.tested and case.tested.tried:
        return
    own = offenders.failed_alike(case) if case.failure.stage == "sample" else []
    for rows in load_errors.by_kind(case.dataset.failed).values():
        if rows[0] not in own and case.dataset.are_few(rows):
            failure = replace(load_errors.failure_of(rows[0]), batch=replace(case.batch, rows=rows))
            found = Tested(rows, case.dataset.complete)
            yield replace(case, failure=failure, tested=found, non_finite=None)


def _sound_rows(case: Case, offending: Sequence[Row]) -> list[Row]:
    known = {row.position for row in (*offending, *(case.tested.rows if case.tested else ()))}
    return [row for row in case.dataset.rows if not row.error and row.position not in known][:1]
