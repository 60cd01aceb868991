"""Find the samples behind a failure."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from dryfit.diagnosis import words
from dryfit.diagnosis.runs import datasets, load_errors
from dryfit.diagnosis.runs.case import Case
from dryfit.diagnosis.runs.datasets import Dataset, Histogram
from dryfit.evidence import messages
from dryfit.evidence.attributes import Join
from dryfit.evidence.data import Field, Row
from dryfit.evidence.graph import Shape
from dryfit.findings import Sample
from dryfit.lineage.axes import Trail
from dryfit.lineage.history import ancestors
from dryfit.wording import shape_text

_FEW_FILES = 3
_MOST_AXES = 5
_NOT_SHAPES = ("key", "type", "dtype", "text", "value")


@dataclass(frozen=True)
class Variation:
    """A way in which the samples differ, and on which the failure depends."""

    dataset: Dataset
    histogram: Histogram

    @property
    def subject(self) -> str:
        return words.data_key(self.histogram.key) if len(self.dataset.keys) > 1 else "the sample"

    @property
    def shapes(self) -> Counter[Shape]:
        return Counter(field.shape for _, field in self.dataset.fields(self.histogram.key))

    def samples(self, slot: int | None = None) -> Sequence[Sample]:
        """`slot` is the place of the file to blame among each sample's, where that is known."""
        odd = self.dataset.odd_ones(self.histogram)
        if slot is None:
            return _by_shape(odd)
        return datasets.in_order(
            Sample(_first(row.files, slot), row.position, row.record, shape_text(field.shape))
            for row, field in odd
        )

    def slot_to_blame(self, case: Case) -> int | None:
        """The first file of a sample whose header is odd in just the samples that are odd."""
        histogram, stored = self.histogram, case.failure.stored
        rows = [(row, f) for row in case.batch.rows if (f := row.field(histogram.key))]
        views: list[Callable[[Shape], Shape]] = [lambda shape: shape[2:], lambda shape: shape]
        for view in (
            views if rows and all(f in stored for row, _ in rows for f in row.files) else ()
        ):
            for slot in range(min(len(row.files) for row, _ in rows)):
                usual, odd = set[Shape](), set[Shape]()
                for row, field in rows:
                    is_usual = histogram.view(field) == histogram.usual
                    (usual if is_usual else odd).add(view(stored[row.files[slot]]))
                if len(usual) == 1 and odd and not usual & odd:
                    return slot
        return None


def _first(files: tuple[str, ...], slot: int) -> tuple[str, ...]:
    return (*files[slot : slot + 1], *files[:slot], *files[slot + 1 :])


def _by_shape(found: Iterable[tuple[Row, Field]]) -> Sequence[Sample]:
    return datasets.in_order(datasets.sample(row, shape_text(f.shape), f.key) for row, f in found)


def batch_samples(case: Case) -> list[tuple[Field, ...]]:
    """The fields of each sample of the failing batch, or of one that stands for all."""
    batch = case.batch
    if batch.rows:
        return [row.fields for row in batch.rows]
    per_sample = tuple(field._replace(shape=field.shape[1:]) for field in batch.fields)
    return [per_sample, batch.fields]  # a pipeline that never batches gives whole samples


def in_stacking(case: Case) -> Variation | None:
    """What differs among samples that could not be stacked."""
    op, failure, dataset = case.op, case.failure, case.dataset
    stacking = op is not None and (op.kind == "batch" or op.get(Join).stacks)
    in_collate = failure.stage == "batching" and messages.mentions_shapes(failure.message)
    if not (stacking or in_collate) or (case.tested and case.tested.trait in _NOT_SHAPES):
        return None
    if failure.stage != "batching" and not any(row.field("") for row in dataset.rows):
        dataset = _stacked_here(case)
    said = {*messages.shapes_in(failure.message), *(tensor.shape for tensor in case.inputs)}
    batch = Dataset(list(case.batch.rows) or dataset.rows)
    keys = [key for key in dict.fromkeys([*batch.keys, ""]) if batch.histogram(key).varies]
    if not keys:
        return None
    key = min(keys, key=lambda key: not said & set(batch.histogram(key).counts))
    if key == "":
        dataset = _with_loose_rows(dataset)
    whole = dataset.histogram(key)
    if whole.is_odd or stacking:
        return Variation(dataset, whole)
    # A collate function that pads one axis still needs the others to agree.
    odd = (h for h in _axis_histograms(dataset, key) if h.is_odd)
    return Variation(dataset, next((h for h in odd if batch.histogram(key, h.view).varies), whole))


def _stacked_here(case: Case) -> Dataset:
    """The operands of a stack in the user's own code, each taken as a sample."""
    if any(tensor.learned for tensor in case.inputs):
        return Dataset()
    files, count = case.failure.files, len(case.inputs)
    read_at = next(iter(case.failure.read_at if files else ()), None)
    if case.failure.lookalikes:
        return Dataset(list(case.failure.lookalikes), False, read_at)
    each = len(files) // count if count and len(files) % count == 0 else 0
    if not each and len(files) > count:
        files, each = files[-count:], 1
    is_whole_set = case.failure.moment.phase == "build"
    rows = list(case.dataset.rows)
    for n, tensor in enumerate(case.inputs):
        fields = (Field("", tensor.shape, tensor.dtype),)
        rows.append(Row(n if is_whole_set else None, files[n * each : (n + 1) * each], fields))
    return Dataset(rows, is_whole_set, read_at)


def _with_loose_rows(dataset: Dataset) -> Dataset:
    """Rows from a failed stack have no key. They belong to the key that their shapes match."""
    usual = dataset.histogram("").usual
    twin = next((key for key in dataset.keys if key and dataset.histogram(key).usual == usual), "")
    unique: dict[object, Row] = {}
    for n, row in enumerate(dataset.rows):
        if found := row.field(twin) or row.field(""):
            unique[row.files or n] = row._replace(fields=(found._replace(key=""),))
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
    at_fault = {(trail.origin.size,) for pair in case.pairs for trail in pair}
    used = {tensor.name for tensor in ancestors(*op.inputs) if tensor.role == "data"}
    for key in sorted(dataset.keys, key=lambda key: key not in used):
        whole = dataset.histogram(key)
        own = [f for fields in given for f in fields if f.key == key and f.shape in whole.counts]
        for histogram in (whole, *(_axis_histograms(dataset, key) if whole.varies else ())):
            rare = {*map(histogram.view, own)} - {histogram.usual}
            if (
                histogram.is_odd
                and rare
                and (histogram is whole or not at_fault or rare & at_fault)
            ):
                return Variation(dataset, histogram)
    return None


def by_size(case: Case, trail: Trail, works: Callable[[int], bool]) -> Sequence[Sample]:
    """The samples whose size along a trail's data axis does not work, unless most do not."""
    tensor = trail.origin.tensor
    back = tensor.ndim - trail.origin.index
    fields = [(row, f) for row, f in case.dataset.fields(tensor.name) if len(f.shape) >= back]
    passes = functools.cache(works)
    bad = [(row, field) for row, field in fields if not passes(field.shape[-back])]
    return _by_shape(bad) if trail.ending == "data" and 2 * len(bad) <= len(fields) else []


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
    """The samples whose loading raises as it did in this failure."""
    if rows := failed_alike(case):
        return datasets.in_order(datasets.sample(row, row.error) for row in rows)
    return [Sample((file,), detail=case.failure.message) for file in case.failure.files[-1:]]


def failed_alike(case: Case) -> list[Row]:
    kinds = load_errors.by_kind(case.dataset.failed)
    own = next((load_errors.kind_of(row) for row in case.batch.rows if row.error), None)
    return kinds.get(own or load_errors.kind_of_failure(case.failure), case.dataset.failed)
