"""Find the samples behind a failure."""

from __future__ import annotations

import functools
import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from dryfit.diagnosis import words
from dryfit.diagnosis.runs import datasets
from dryfit.diagnosis.runs.case import Case
from dryfit.diagnosis.runs.datasets import Dataset, Histogram
from dryfit.evidence import messages
from dryfit.evidence.attributes import Join
from dryfit.evidence.data import Field, Row
from dryfit.evidence.graph import Shape, Tensor
from dryfit.evidence.run import Variable
from dryfit.findings import Sample
from dryfit.lineage.axes import Trail, ancestors

_FEW_FILES = 3
_MOST_AXES = 5


@dataclass(frozen=True)
class Variation:
    """A way in which the samples differ, which the failure turns on."""

    dataset: Dataset
    histogram: Histogram

    @property
    def subject(self) -> str:
        return words.data_key(self.histogram.key) if len(self.dataset.keys) > 1 else "the sample"

    @property
    def shapes(self) -> Counter[Shape]:
        return Counter(field.shape for _, field in self.dataset.fields(self.histogram.key))

    def samples(self) -> Sequence[Sample]:
        key = self.histogram.key
        return datasets.in_order(
            datasets.sample(row, words.shape(field.shape), key)
            for row, field in self.dataset.odd_ones(self.histogram)
        )


def batch_samples(case: Case) -> list[tuple[Field, ...]]:
    """The fields of each sample of the failing batch, or of one that stands for all."""
    batch = case.batch
    if batch.rows:
        return [row.fields for row in batch.rows]
    per_sample = tuple(field._replace(shape=field.shape[1:]) for field in batch.fields)
    return [per_sample, batch.fields]  # a pipeline that never batches gives whole samples


def in_stacking(case: Case) -> Variation | None:
    """What differs among samples that could not be stacked."""
    op, failure = case.op, case.failure
    stacking = op is not None and (op.kind == "batch" or op.get(Join).stacks)
    in_collate = failure.stage == "batching" and messages.mentions_shapes(failure.message)
    if not (stacking or in_collate):
        return None
    dataset = case.dataset
    if failure.stage != "batching" and not any(row.field("") for row in dataset.rows):
        dataset = _stacked_here(case)
    said = set(messages.shapes_in(failure.message)) | {t.shape for t in (op.inputs if op else ())}
    local = Dataset(list(case.batch.rows) or dataset.rows)
    keys = [key for key in dict.fromkeys([*local.keys, ""]) if local.histogram(key).varies]
    keys.sort(key=lambda key: not said & set(local.histogram(key).counts))
    if not keys:
        return None
    if keys[0] == "":
        dataset = _with_loose_rows(dataset)
    whole = dataset.histogram(keys[0])
    if whole.is_odd or (op is not None and op.kind == "batch") or stacking:
        return Variation(dataset, whole)
    # A collate function that pads one axis still needs the others to agree.
    odd = (
        s
        for s in _axis_histograms(dataset, keys[0])
        if s.is_odd and local.histogram(s.key, s.view).varies
    )
    return Variation(dataset, next(odd, whole))


def _stacked_here(case: Case) -> Dataset:
    """The operands of a stack in the user's own code, each taken as a sample."""
    inputs = case.op.inputs if case.op else ()
    if any(tensor.learned for tensor in inputs):
        return Dataset()
    files, count = case.failure.files, len(inputs)
    read_at = next(iter(case.failure.read_at if files else ()), None)
    if case.failure.lookalikes:
        return Dataset(list(case.failure.lookalikes), False, read_at)
    each = len(files) // count if count and len(files) % count == 0 else 0
    if not each and len(files) > count:
        files, each = files[-count:], 1
    whole_set = case.failure.moment.phase == "build"
    rows = [
        Row(
            n if whole_set else None,
            files[n * each : (n + 1) * each],
            (Field("", t.shape, t.dtype),),
        )
        for n, t in enumerate(inputs)
    ]
    return Dataset(case.dataset.rows + rows, whole_set, read_at)


def _with_loose_rows(dataset: Dataset) -> Dataset:
    """Rows from a failed stack have no key. They belong to the key that their shapes match."""
    usual = dataset.histogram("").usual
    twin = next(
        (key for key in dataset.keys if key and dataset.histogram(key).usual == usual), None
    )
    rows = [
        row._replace(fields=(found._replace(key=""),))
        if twin and (found := row.field(twin))
        else row
        for row in dataset.rows
    ]
    unique = {row.files or n: row for n, row in enumerate(rows) if row.field("")}
    return Dataset(list(unique.values()), dataset.complete, dataset.read_at)


def _axis_histograms(dataset: Dataset, key: str) -> Iterator[Histogram]:
    yield dataset.histogram(key, lambda field: len(field.shape))
    for axis in range(_MOST_AXES):
        yield dataset.histogram(key, _size_along(axis))


def _size_along(axis: int) -> Callable[[Field], Shape]:
    return lambda field: field.shape[axis : axis + 1]


def in_model(case: Case) -> Variation | None:
    """What sets the failing batch's samples apart, where they were batched without trouble."""
    dataset, op = case.dataset, case.op
    if op is None or not dataset.rows:
        return None
    given = batch_samples(case)
    if op.kind == "signature" and case.failure.stage == "sample":
        refused = op.inputs[0]
        given = [(Field(refused.name, shape, ""),) for shape in (refused.shape, refused.shape[1:])]
    sizes = {trail.origin.size for pair in case.pairs for trail in pair}
    used = {tensor.name for tensor in ancestors(*op.inputs) if tensor.role == "data"}
    for key in sorted(dataset.keys, key=lambda key: key not in used):
        own = [field for fields in given for field in fields if field.key == key]
        whole = dataset.histogram(key)
        for histogram in (whole, *(_axis_histograms(dataset, key) if whole.varies else ())):
            rare = [
                f for f in own if f.shape in whole.counts and histogram.view(f) != histogram.usual
            ]
            telling = (
                histogram is whole
                or not sizes
                or any(histogram.view(f) in {(n,) for n in sizes} for f in rare)
            )
            if histogram.is_odd and rare and telling:
                return Variation(dataset, histogram)
    return None


def by_size(case: Case, trail: Trail, works: Callable[[int], bool]) -> Sequence[Sample]:
    """The samples whose size along a trail's data axis does not work, unless that is most."""
    origin, dataset = trail.origin, case.dataset
    back = len(origin.tensor.shape) - origin.index
    fields = [(row, f) for row, f in dataset.fields(origin.tensor.name) if len(f.shape) >= back]
    passes = functools.cache(works)
    bad = [(row, field) for row, field in fields if not passes(field.shape[-back])]
    if trail.ending != "data" or 2 * len(bad) > len(fields):
        return []
    return datasets.in_order(datasets.sample(row, words.shape(f.shape), f.key) for row, f in bad)


def of_this_batch(case: Case, detail: str) -> list[Sample]:
    """The samples of the failing batch, where it is so small that all are suspects."""
    batch = case.batch
    if len(batch.rows) == 1:
        return [datasets.sample(batch.rows[0], detail)]
    files = batch.files if case.failure.stage == "step" else case.failure.files
    if case.failure.stage == "sample":
        files = files[-1:]
    return [Sample(files, detail=detail)] if 0 < len(files) <= _FEW_FILES else []


def that_failed(case: Case) -> Sequence[Sample]:
    """The samples whose loading raises."""
    rows = case.dataset.failed
    found = datasets.in_order(datasets.sample(row, row.error) for row in rows)
    return found or [Sample(case.failure.files[-1:], detail=case.failure.message)] * bool(
        case.failure.files
    )


def with_bad_ids(
    case: Case, ids: Tensor, limit: int, allowed: tuple[int, ...]
) -> tuple[Sequence[Sample], list[int], bool]:
    """The samples with ids out of range, those ids, and whether all the data was searched."""
    seen = set(ids.ids.outside(limit, allowed)) if ids.ids else set()
    dataset = case.dataset
    hits = {
        key: [
            (row, bad)
            for row, f in dataset.fields(key)
            if f.ids and (bad := f.ids.outside(limit, allowed))
        ]
        for key in dataset.keys
    }
    # A collate function may have renamed the keys: then take the one with the fewest offenders.
    fitting = [key for key, rows in hits.items() if any(seen & set(bad) for _, bad in rows)]
    key = (
        ids.source
        if ids.source in fitting
        else min(fitting, key=lambda k: len(hits[k]), default=None)
    )
    if key is not None:
        samples = (datasets.sample(row, _ids_text(bad), key) for row, bad in hits[key])
        return (
            datasets.in_order(samples),
            sorted(seen.union(*(b for _, b in hits[key]))),
            dataset.complete,
        )
    if dataset.failed:
        return that_failed(case), sorted(seen), dataset.complete
    return _rows_of_arrays(case, ids, limit, allowed, seen)


def _rows_of_arrays(
    case: Case, ids: Tensor, limit: int, allowed: tuple[int, ...], seen: set[int]
) -> tuple[Sequence[Sample], list[int], bool]:
    reached = {item.name for item in case.flow_of(ids)} | {ids.source}
    candidates = [
        variable
        for variable in case.failure.variables
        if variable.shape[:1] > ids.shape[:1] or variable.name == ids.source
        if any(seen & set(own.outside(limit, allowed)) for _, own in variable.bad_rows)
    ]

    # Index arrays hold large numbers too; labels are the array with the smallest stray ids.
    def top(variable: Variable) -> int:
        return max(own.high for _, own in variable.bad_rows)

    if candidates:
        least = min(map(top, [v for v in candidates if v.name in reached] or candidates))
        chosen = max((v for v in candidates if top(v) == least), key=lambda v: v.shape[0])
        bad = {row: own.outside(limit, allowed) for row, own in chosen.bad_rows}
        samples = [
            Sample((), row, None, f"{_ids_text(own)} in `{chosen.name}`")
            for row, own in bad.items()
        ]
        return samples, sorted(seen.union(*bad.values())), chosen.complete
    files, size = case.batch.files, (ids.shape or (0,))[0]
    each = len(files) // size if size and len(files) % size == 0 else 0
    own_files = [files[row * each : (row + 1) * each][::-1] for row in ids.bad_rows if each]
    return [Sample(own, detail="ids out of range") for own in own_files], sorted(seen), False


def _ids_text(bad: Sequence[int]) -> str:
    return f"id {bad[0]}" if len(bad) == 1 else f"ids from {bad[0]} to {bad[-1]}"


def suffix(file: str) -> str:
    return os.path.splitext(file)[1].lower()
