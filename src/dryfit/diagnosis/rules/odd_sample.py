"""A few samples differ from the rest in channels, size, rank, dtype or keys.

A grey image among colour ones is the classic. Data is odd when one shape holds at least 80% of
the samples. dryfit reads the rest of the data after the first, and names them all.
"""

from __future__ import annotations

from collections import Counter

from dryfit.diagnosis import words
from dryfit.diagnosis.rule import ODD_SHARE, Diagnosis
from dryfit.diagnosis.rules import head_size, stride_rounding
from dryfit.diagnosis.runs import datasets, offenders, places
from dryfit.diagnosis.runs.case import Case
from dryfit.diagnosis.runs.offenders import Variation
from dryfit.evidence import messages
from dryfit.evidence.data import Row
from dryfit.evidence.graph import Shape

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
_PAD = (
    "if those lengths are valid, pad each batch (`padded_batch`, or a `collate_fn` with "
    "`pad_sequence`); if not, correct the listed samples"
)


def explain(case: Case) -> Diagnosis | None:
    if case.scored is not None and places.encoder_place(case) and head_size.explain(case):
        return None  # the one-hot width follows each batch's largest id; no sample is to blame
    variation = offenders.in_stacking(case)
    if variation is None and case.is_about_shapes and stride_rounding.explain(case) is None:
        variation = offenders.in_model(case)
        if variation is None:
            return _failing_to_load(case) or _unlike_earlier_steps(case)
    if variation is None:
        return _in_structure(case)
    return _in_shape(case, variation) if variation.histogram.is_odd else None


def _in_shape(case: Case, variation: Variation) -> Diagnosis:
    dataset, histogram, samples = variation.dataset, variation.histogram, variation.samples()
    odd = Counter(field.shape for _, field in dataset.odd_ones(histogram))
    usual = next(shape for shape, _ in variation.shapes.most_common() if shape not in odd)
    rest = histogram.counts[histogram.usual]
    colours = _colours(usual, next(iter(odd)))
    shapes = words.listed([words.shape(shape) for shape, _ in odd.most_common()], "or")
    is_sequence = len(usual) == 1 and all(f.ids for _, f in dataset.odd_ones(histogram))
    verb = "is" if len(samples) == 1 else "are"
    notes = [
        f"the other {rest:,} are {words.shape(usual)}" + (f" ({colours[0]})" if colours else "")
    ]
    if len(dataset.keys) > 1 and histogram.key:
        notes.append(f"the shapes are those of {words.data_key(histogram.key)}")
    return Diagnosis(
        f"{len(samples)} of {words.counted(histogram.total, 'sample')} {verb} {shapes}"
        f"{f' ({colours[1]})' if colours and len(odd) == 1 else ''}, not {words.shape(usual)}",
        _PAD if is_sequence else _advice(usual, bool(colours)),
        [
            places.batching_place(case)
            if is_sequence
            else places.reading_place(case, histogram.key),
            places.data_place(case),
            places.batching_place(case),
        ],
        notes,
        samples,
        dataset.complete,
        ("ragged-batch",) if is_sequence else (),
    )


def _colours(usual: Shape, odd: Shape) -> tuple[str, str] | None:
    """Names for two image shapes that differ only in their channels."""
    if len(usual) == 2 and len(odd) == 3:
        names = _colours(odd, usual)
        return names and (names[1], names[0])
    for axis in (0, 2) if len(usual) == 3 else ():
        rest = (*usual[:axis], *usual[axis + 1 :])
        channels = 1 if odd == rest else odd[axis] if len(odd) == 3 else 0
        same_grid = odd == rest or (*odd[:axis], *odd[axis + 1 :]) == rest
        if (
            same_grid
            and usual[axis] in words.COLOURS
            and channels in words.COLOURS
            and min(rest) > 4
        ):
            return words.COLOURS[usual[axis]], words.COLOURS[channels]
    return None


def _advice(usual: Shape, is_colour: bool) -> str:
    if is_colour:
        return (
            f"convert every image to {words.shape(usual)} as it is loaded: "
            "Pillow's `.convert(mode)`, "
            "`channels=` in TensorFlow's decoders, or repeat an array's single channel"
        )
    return (
        f"bring the listed samples to {words.shape(usual)} as they are loaded, "
        "or correct them at the source"
    )


def _in_structure(case: Case) -> Diagnosis | None:
    """Samples with other keys or dtypes than the rest, which the default collate refuses."""
    dataset = case.dataset
    if case.op is None or case.op.kind != "batch" or not dataset.rows:
        return None

    def structure(row: Row) -> str:
        return (
            ", ".join(sorted(f"{field.key}: {field.dtype}" for field in row.fields)) or "no arrays"
        )

    usual, count = Counter(map(structure, dataset.rows)).most_common(1)[0]
    if count < ODD_SHARE * len(dataset.rows) or all(
        structure(row) == usual for row in case.batch.rows
    ):
        return None
    odd = [row for row in dataset.rows if structure(row) != usual]
    return Diagnosis(
        f"{len(odd)} of {words.counted(len(dataset.rows), 'sample')} have other keys or dtypes "
        "than the rest",
        "give every sample the same keys and dtypes",
        [places.data_place(case), places.batching_place(case)],
        [f"the rest have {usual}"],
        datasets.in_order(datasets.sample(row, structure(row)) for row in odd),
        dataset.complete,
    )


def _failing_to_load(case: Case) -> Diagnosis | None:
    """The loading code itself assumes a shape, which a few samples do not have."""
    dataset, failure = case.dataset, case.failure
    few = 0 < len(dataset.failed) <= (1 - ODD_SHARE) * len(dataset.rows)
    if failure.stage != "sample" or not (few or (len(dataset.rows) > 8 and not dataset.failed)):
        return None
    samples = offenders.that_failed(case)
    if not samples:
        return None
    said = messages.shapes_in(failure.message)
    shape = case.mismatch.left.shape if case.mismatch else next(iter(said), None)
    return Diagnosis(
        f"the code that loads samples fails on the shape of {words.counted(len(samples), 'sample')}"
        + (f", here {words.shape(shape)}" if shape else ""),
        "bring those samples to the shape of the rest as they are read, "
        "or correct them at the source",
        [places.reading_place(case), case.raised_at],
        [f"{len(dataset.rows) - len(dataset.failed):,} other samples load"],
        samples,
        dataset.complete,
    )


def _unlike_earlier_steps(case: Case) -> Diagnosis | None:
    """With no feed to search, all that can be compared is this batch and those before it."""
    batch = case.batch
    if (case.failure.moment.step or 0) < _STEPS_THAT_SET_A_NORM or len(batch.usual) != len(
        batch.fields
    ):
        return None
    for before, now in zip(batch.usual, batch.fields, strict=True):
        if before.shape[1:] != now.shape[1:]:
            return Diagnosis(
                f"this step's data is {words.shape(now.shape)}, after {case.failure.moment.step} "
                f"steps of {words.shape(before.shape)}",
                _advice(before.shape[1:], bool(_colours(before.shape[1:], now.shape[1:]))),
                [places.reading_place(case), places.data_place(case), case.raised_at],
                samples=offenders.of_this_batch(case, words.shape(now.shape)),
                samples_complete=False,
            )
    return None
