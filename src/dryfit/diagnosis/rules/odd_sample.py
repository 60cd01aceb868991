"""A few samples differ from the rest in channels, size, rank, dtype or keys.

A grey image among colour ones is the classic. Data is odd when one shape holds at least 80% of
the samples. dryfit reads the rest of the data after the first, and names them all.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from dryfit.diagnosis import offenders, places, population, words
from dryfit.diagnosis.case import Case
from dryfit.diagnosis.logs.clues import Clues
from dryfit.diagnosis.offenders import Variation
from dryfit.diagnosis.population import ODD_SHARE
from dryfit.diagnosis.rule import Cause, Diagnosis, Guess
from dryfit.diagnosis.rules import head_size, stride_rounding
from dryfit.diagnosis.stored import odd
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

_CHANNELS = {1: "grey", 2: "grey with alpha", 3: "RGB", 4: "RGBA"}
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
    return _in_shape(case, variation) if variation.spread.is_odd else None


def _in_shape(case: Case, variation: Variation) -> Diagnosis:
    among, spread, samples = variation.among, variation.spread, variation.samples()
    odd = Counter(field.shape for _, field in among.odd_ones(spread))
    usual = next(shape for shape, _ in variation.shapes.most_common() if shape not in odd)
    rest = spread.counts[spread.usual]
    colours = _colours(usual, next(iter(odd)))
    shapes = words.listed([words.shape(shape) for shape, _ in odd.most_common()], "or")
    is_sequence = len(usual) == 1 and all(f.ids for _, f in among.odd_ones(spread))
    verb = "is" if len(samples) == 1 else "are"
    notes = [
        f"the other {rest:,} are {words.shape(usual)}" + (f" ({colours[0]})" if colours else "")
    ]
    if len(among.keys) > 1 and spread.key:
        notes.append(f"the shapes are those of {words.data_key(spread.key)}")
    return Diagnosis(
        f"{len(samples)} of {words.counted(spread.total, 'sample')} {verb} {shapes}"
        f"{f' ({colours[1]})' if colours and len(odd) == 1 else ''}, not {words.shape(usual)}",
        _PAD if is_sequence else _advice(usual, bool(colours)),
        [
            places.batching_place(case) if is_sequence else places.reading_place(case, spread.key),
            places.data_place(case),
            places.batching_place(case),
        ],
        notes,
        samples,
        among.complete,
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
        if same_grid and usual[axis] in _CHANNELS and channels in _CHANNELS and min(rest) > 4:
            return _CHANNELS[usual[axis]], _CHANNELS[channels]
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
    among = case.population
    if case.op is None or case.op.kind != "batch" or not among.rows:
        return None

    def structure(row: Row) -> str:
        return (
            ", ".join(sorted(f"{field.key}: {field.dtype}" for field in row.fields)) or "no arrays"
        )

    usual, count = Counter(map(structure, among.rows)).most_common(1)[0]
    if count < ODD_SHARE * len(among.rows) or all(
        structure(row) == usual for row in case.batch.rows
    ):
        return None
    odd = [row for row in among.rows if structure(row) != usual]
    return Diagnosis(
        f"{len(odd)} of {words.counted(len(among.rows), 'sample')} have other keys or dtypes than "
        "the rest",
        "give every sample the same keys and dtypes",
        [places.data_place(case), places.batching_place(case)],
        [f"the rest have {usual}"],
        population.in_order(population.sample(row, structure(row)) for row in odd),
        among.complete,
    )


def _failing_to_load(case: Case) -> Diagnosis | None:
    """The loading code itself assumes a shape, which a few samples do not have."""
    among, failure = case.population, case.failure
    few = 0 < len(among.failed) <= (1 - ODD_SHARE) * len(among.rows)
    if failure.stage != "sample" or not (few or (len(among.rows) > 8 and not among.failed)):
        return None
    samples = offenders.that_failed(case)
    if not samples:
        return None
    said = messages.shapes_in(failure.message)
    shape = case.clash.left.shape if case.clash else next(iter(said), None)
    return Diagnosis(
        f"the code that loads samples fails on the shape of {words.counted(len(samples), 'sample')}"
        + (f", here {words.shape(shape)}" if shape else ""),
        "bring those samples to the shape of the rest as they are read, "
        "or correct them at the source",
        [places.reading_place(case), case.raised_at],
        [f"{len(among.rows) - len(among.failed):,} other samples load"],
        samples,
        among.complete,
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


def guess(clues: Clues) -> Iterator[Guess]:
    advice = "bring those samples to the shape of the rest as they are read, or correct them"
    if clues.is_building or clues.kind == "checkpoint":
        return
    if clues.colours:
        names = words.listed([_CHANNELS[channels] for channels in clues.colours])
        meets_others = clues.kind in ("batch", "join", "assign") or clues.is_loading
        yield Guess(
            88 if meets_others or clues.is_late else 58,
            f"{names} images may be mixed in the data",
            "convert every image to one mode as it is loaded: Pillow's `.convert(mode)`, or "
            "`channels=` in TensorFlow's decoders",
        )
    elif clues.problem == "keys":
        yield Guess(
            85,
            "a few samples may have other keys or dtypes than the rest",
            "give them all the same",
        )
    elif clues.problem in ("sizes", "rank", "count", "window", "unknown"):
        weight = _weight_in_stacking(clues) if clues.kind == "batch" else _weight_elsewhere(clues)
        yield Guess(weight, "a few samples may differ in shape from the rest", advice)


def _weight_in_stacking(clues: Clues) -> int:
    """Ragged data fails at once, so a run of samples that agreed speaks for odd ones."""
    if clues.differs_in_rank:
        return 74 if clues.is_loading else 60
    if clues.is_late or (clues.complaint.position or 0) >= _STEPS_THAT_SET_A_NORM:
        return 76
    if clues.shapes is not None:
        return 72 if any(len(s) == 3 and s[1] in (s[0], s[2]) for s in clues.shapes) else 62
    agreed_on_a_grid = len(clues.left or ()) > 2
    return 72 if agreed_on_a_grid or clues.says(r"image|img|photo|tile|frame|np\.load") else 62


def _weight_elsewhere(clues: Clues) -> int:
    if clues.counts and clues.is_loading:
        have, want = clues.counts
        return 78 if 3 * have in (want, 4 * want) else 60  # grey or RGBA for RGB
    if clues.is_loading and clues.kind != "signature":
        return 74
    if clues.rows:
        return 21
    if clues.is_late:
        return 64
    return 52 if clues.kind == "signature" else 30


CAUSE = Cause(
    "odd-sample",
    __doc__,
    EXAMPLE,
    FIX,
    explain,
    needs_all_samples=True,
    guess=guess,
    survey=odd.find,
)
