"""A few samples differ from the rest in channels, size, rank, dtype or keys.

The usual case is a grey image among colour ones. A sample counts as odd when at least 80% of the
samples share another shape. After the first one, dryfit reads the rest of the data and names them
all.
"""

from __future__ import annotations

from collections import Counter

from dryfit.diagnosis import words
from dryfit.diagnosis.rule import ODD_SHARE, Diagnosis
from dryfit.diagnosis.runs import datasets, offenders, places, restructuring, strides, tested
from dryfit.diagnosis.runs.case import Case
from dryfit.diagnosis.runs.offenders import Variation
from dryfit.evidence import messages
from dryfit.evidence.data import Row
from dryfit.evidence.graph import Shape
from dryfit.lineage.shapes import without
from dryfit.wording import counted, shape_text

EXAMPLE = """
    import torch
    from torch.utils.data import DataLoader

    images = [torch.rand(1 if i in (12, 30) else 3, 8, 8) for i in range(40)]
    model = torch.nn.Conv2d(3, 4, 3)
    for batch in DataLoader(images, batch_size=4):
        model(batch).mean().backward()
"""
FIX = ("DataLoader(images,", "DataLoader([image.expand(3, 8, 8) for image in images],")
NEEDS_ALL_SAMPLES = True

_STEPS_THAT_SET_A_NORM = 4
_CORRECT = "bring the listed samples to {} as they are loaded, or correct them at the source"
_CONVERT = (
    "convert every image to {} as it is loaded: Pillow's `.convert(mode)`, `channels=` in "
    "TensorFlow's decoders, or repeat an array's single channel"
)
_PAD = (
    "if those lengths are valid, pad each batch (`padded_batch`, or a `collate_fn` with "
    "`pad_sequence`); if not, correct the listed samples"
)
_BY_TRAIT = {
    "dtype": (
        "{} of another dtype than the rest",
        "convert {key} to {usual} as it is loaded, or save the listed samples again",
    ),
    "key": (
        "{} without a key that the rest have",
        "give every sample {key}, with a default if need be, or leave the listed samples out",
    ),
}


def explain(case: Case) -> Diagnosis | None:
    if case.misfit_head and case.lines.encoder:
        return None  # the one-hot width follows each batch's largest id; no sample is to blame
    if in_structure := _in_structure(case):
        return in_structure
    variation, found = offenders.in_stacking(case), strides.grids_of(case)
    by_rounding = found is not None and found.stride_factor is None  # the model's fault
    if variation is None and case.is_about_shapes and not by_rounding:
        variation = offenders.in_model(case)
        if variation is None:
            return _failing_to_load(case) or _unlike_earlier_steps(case)
    if variation is None:
        return _in_keys(case)
    return _in_shape(case, variation) if variation.histogram.is_odd else None


def _in_shape(case: Case, variation: Variation) -> Diagnosis:
    slot = variation.slot_to_blame(case)
    dataset, histogram, samples = variation.dataset, variation.histogram, variation.samples(slot)
    fields = [field for _, field in dataset.odd_ones(histogram)]
    odd = Counter(field.shape for field in fields)
    usual = next(shape for shape, _ in variation.shapes.most_common() if shape not in odd)
    total, colours = histogram.counts.total(), _colours(usual, fields[0].shape)
    usual_colour, odd_colour = (f" ({name})" for name in colours) if colours else ("", "")
    shapes = words.listed([shape_text(shape) for shape, _ in odd.most_common()], "or")
    is_sequence = len(usual) == 1 and all(field.ids for field in fields)
    notes = [f"the other {total - len(fields):,} are {shape_text(usual)}{usual_colour}"]
    if len(dataset.keys) > 1 and histogram.key:
        notes.append(f"the shapes are those of {words.data_key(histogram.key)}")
    first = case.lines.batching if is_sequence else places.reading_place(case, histogram.key, slot)
    return Diagnosis(
        f"{len(samples)} of {counted(total, 'sample')} {words.is_or_are(len(samples))} "
        f"{shapes}{odd_colour if len(odd) == 1 else ''}, not {shape_text(usual)}",
        _PAD if is_sequence else _advice(usual, bool(colours)),
        [first, case.lines.data, case.lines.batching],
        notes,
        samples,
        dataset.complete,
        ("ragged-batch",) if is_sequence else (),
        repairs=restructuring.for_odd(case, first, histogram.key, usual, fields),
    )


def _colours(usual: Shape, odd: Shape) -> tuple[str, str] | None:
    """Names for two image shapes that differ only in their channels."""
    if len(usual) == 2 and len(odd) == 3:
        names = _colours(odd, usual)
        return names and (names[1], names[0])
    for axis in (0, 2) if len(usual) == 3 else ():
        rest, colours = without(usual, axis), words.COLOURS
        channels = 1 if odd == rest else odd[axis] if len(odd) == 3 else 0
        same_grid = odd == rest or without(odd, axis) == rest
        if same_grid and usual[axis] in colours and channels in colours and min(rest) > 4:
            return colours[usual[axis]], colours[channels]
    return None


def _advice(usual: Shape, is_colour: bool) -> str:
    return (_CONVERT if is_colour else _CORRECT).format(shape_text(usual))


def _in_structure(case: Case) -> Diagnosis | None:
    """Samples that have other keys or dtypes than those that pass the same trial."""
    found, is_loaded = case.tested, case.failure.stage != "sample"
    if found is None or not found.rows or not is_loaded or found.trait not in _BY_TRAIT:
        return None
    if len(found.rows) > (1 - ODD_SHARE) * len(case.dataset.rows) > 0:
        return None
    differ, help = _BY_TRAIT[found.trait]
    return Diagnosis(
        f"{tested.share(case)} {differ.format(words.is_or_are(len(found.rows)))}",
        help.format(key=words.data_key(found.key), usual=found.usual.removeprefix("is ")),
        [places.reading_place(case, found.key), case.lines.data, case.lines.batching],
    )


def _in_keys(case: Case) -> Diagnosis | None:
    """Real training tries no samples, so there only their arrays can be compared."""
    rows = case.dataset.rows
    if case.tested or case.op is None or case.op.kind != "batch" or not rows:
        return None
    usual, count = Counter(map(_structure, rows)).most_common(1)[0]
    if count < ODD_SHARE * len(rows) or all(_structure(row) == usual for row in case.batch.rows):
        return None
    odd = [
        datasets.sample(row, "; ".join(f"has no {part}" for part in sorted(usual - own)))
        for row in rows
        if (own := _structure(row)) != usual
    ]
    return Diagnosis(
        f"{len(odd)} of {counted(len(rows), 'sample')} have other keys or dtypes than the rest",
        "give every sample the same keys and dtypes",
        [case.lines.data, case.lines.batching],
        samples=datasets.in_order(odd),
        samples_complete=case.dataset.complete,
    )


def _structure(row: Row) -> frozenset[str]:
    return frozenset(f"`{field.key}` of {field.dtype}" for field in row.fields)


def _failing_to_load(case: Case) -> Diagnosis | None:
    """The loading code itself assumes a shape, which a few samples do not have."""
    dataset, failure = case.dataset, case.failure
    most_load = dataset.are_few(dataset.failed) if dataset.failed else len(dataset.rows) > 8
    if failure.stage != "sample" or not most_load or not (samples := offenders.that_failed(case)):
        return None
    said = messages.shapes_in(failure.message)
    shape = case.mismatch.left.shape if case.mismatch else next(iter(said), None)
    return Diagnosis(
        f"the code that loads samples fails on the shape of {counted(len(samples), 'sample')}"
        + (f", here {shape_text(shape)}" if shape else ""),
        "bring those samples to the shape of the rest as they are read, "
        "or correct them at the source",
        [places.reading_place(case), case.raised_at],
        [f"{len(dataset.rows) - len(dataset.failed):,} other samples load"],
        samples,
        dataset.complete,
    )


def _unlike_earlier_steps(case: Case) -> Diagnosis | None:
    """With no feed to search, all that can be compared is this batch and those before it."""
    batch, steps = case.batch, case.failure.moment.step or 0
    if steps < _STEPS_THAT_SET_A_NORM or len(batch.usual) != len(batch.fields):
        return None
    for before, now in zip(batch.usual, batch.fields, strict=True):
        if before.shape[1:] != now.shape[1:]:
            return Diagnosis(
                f"this step's data is {shape_text(now.shape)}, after {steps} "
                f"steps of {shape_text(before.shape)}",
                _advice(before.shape[1:], bool(_colours(before.shape[1:], now.shape[1:]))),
                [places.reading_place(case), case.lines.data, case.raised_at],
                samples=offenders.of_this_batch(case, shape_text(now.shape)),
                samples_complete=False,
            )
    return None
