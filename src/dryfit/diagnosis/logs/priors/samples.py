"""Priors for the faults of particular samples."""

from collections.abc import Iterator

from dryfit.diagnosis import advice, words
from dryfit.diagnosis.logs.case import LogCase
from dryfit.diagnosis.logs.priors.guess import Guess, guess
from dryfit.evidence.graph import VOID_IDS

_POSITIONS = r"(?<![a-z])(pos|pe|wpe)(?![a-z])|position|token_type|causal|rotary|freqs"
_USUAL_TABLES = (77, 512, 514, 1024, 2048, 4096, 5000)
_MORE_THAN_A_BATCH = 128
_SAMPLES_THAT_SET_A_NORM = 4


def unreadable_sample(case: LogCase) -> Iterator[Guess]:
    yield guess(
        "a file may be empty, cut short, or not what its name says",
        "find the files that cannot be decoded, and replace them or leave them out",
        (92, case.problem == "unreadable"),
        (92, case.problem == "count" and case.within(":read_array")),
        (35, case.is_loading and case.counts and case.counts[0] < case.counts[1]),
        (25, case.is_loading and case.problem == "empty"),
    )


def lossy_mask(case: LogCase) -> Iterator[Guess]:
    bad_id = case.facts.sizes[0] if case.facts.sizes else 0
    is_class = case.facts.wants == "ids" or case.says(r"one_?hot|categorical|eye\(|mask")
    if case.problem == "range" and is_class and 0 <= bad_id < 255:
        reason = "if the targets are masks stored as JPEG, compression may have invented the id"
        weight = 50 if case.says(r"mask|seg|2d") else 20
        yield Guess(weight, reason, "export the masks again from their source, as PNG")


def label_range(case: LogCase) -> Iterator[Guess]:
    only, rows = case.only, case.rows
    if case.problem == "range":
        yield _bad_id(*(case.facts.sizes or (None, None)))
    elif only and case.is_between_tensors and only.axis != 0 and not case.is_scoring:
        yield guess(
            f"a sequence of {only.large} may outrun a table of {only.small} positions",
            f"cut sequences to {only.small} items, or enlarge the table",
            (82, case.says(_POSITIONS) or case.within(r"embeddings?:")),
            (66, only.small in _USUAL_TABLES and not only.factor and only.axis == 1),
            (66, case.says("att.*mask|mask.*att|tril") and case.may_be_batch(only.small)),
        )
    elif rows and case.rank <= 2 and not case.is_building:
        # Rows that no batch size explains were picked by their values.
        yield guess(
            "if one side is picked by a one-hot mask, class ids beyond its depth may have "
            "dropped rows from it",
            "set the number of classes above the largest id in the data. Do not mask the other "
            "side to match: that hides the error and drops those rows.",
            (22, case.may_be_batch(rows.large) or case.rank != 2 or case.kind != "elementwise"),
            (72 if case.is_late else 56, True),
        )


def _bad_id(found: int | None, limit: int | None) -> Guess:
    help = "enlarge the head or table to hold the largest id, or map the ids onto its range"
    reason = "an id in the data seems to lie beyond the classes or rows that the model has"
    if found in VOID_IDS and found != limit:
        reason = f"{found} often stands for no label, and seems to be taken for a class here"
        help = f"if {found} means no label, tell the loss to ignore it; if not, map it to a class"
    elif found is not None and found == limit:
        reason = f"the ids may run from 1 to {limit}, or the model may have one class too few"
    return Guess(85, reason, help)


def empty_sample(case: LogCase) -> Iterator[Guess]:
    if case.is_building:
        return
    sizes = case.facts.sizes or ()
    has_zero = 0 in (*case.left, *case.right, *(sizes[1:] if case.problem == "range" else sizes))
    such_as = "no boxes, say, or an empty text"
    yield guess(
        f"a sample may have nothing in it: {such_as}",
        advice.HANDLE_EMPTY,
        (90, case.problem == "empty"),
        (64, has_zero and case.kind == "batch" and not case.differs_in_rank),  # or it is ragged
        (60 if has_zero else 20, case.problem == "window"),
        (93, has_zero),
    )
    rows = case.rows
    if case.is_scoring and 0 < rows.right - rows.left <= 2 and case.may_be_batch(rows.right):
        reason = f"the model may give no row for a sample with nothing in it: {such_as}"
        yield Guess(66, reason, advice.HANDLE_EMPTY)
    if case.kind in ("index", "join") and case.ranks and min(case.ranks) == 1:
        reason = f"an empty list makes an array of one axis, so a sample may be empty: {such_as}"
        weight = 80 if case.says(r"box|annot|label|target|points") else 56
        yield Guess(weight, reason, advice.HANDLE_EMPTY)


def unpaired_data(case: LogCase) -> Iterator[Guess]:
    if case.problem == "missing":
        help = "supply the missing file, or list only the samples that have all of theirs"
        yield Guess(80, "a sample may lack the file that goes with it", help)
    if case.operation == "pandas":
        reason = "a table's values, and its column names or index, may be of different data"
        yield Guess(72, reason, "give it as many names as the values have columns and rows")
    if case.is_building:
        return
    rows = case.rows
    bad_index = case.problem == "range" and case.is_loading and case.within(":__getitem__")
    yield guess(
        "rows may have been dropped from the inputs or targets alone",
        advice.SAME_ROWS,
        (90, case.kind == "pairing"),
        (60, case.kind == "loss" and case.facts.is_loose and not case.has_shapes),
        (88 if case.says(r"\[(i|idx|index|item)\b") else 45, bad_index),
        (0, not rows),
        (80, rows.large > _MORE_THAN_A_BATCH and rows.gap < rows.large // 10),
        (70, rows.large > _MORE_THAN_A_BATCH and not rows.factor),
        (70 if rows.gap <= 3 and not case.may_be_batch(rows.large) else 48, True),
    )
    yield guess(
        "an input and its target may have been cut, padded, turned or resized differently",
        advice.SAME_SIZES,
        (0, not case.is_between_tensors or not case.differences),
        (34 if case.is_scoring else 26, not case.grid),
        (66 if case.is_loading else 42, not case.is_scoring),
        (78 if case.is_reordered or (case.facts.wants == "ids" and case.rank == 2) else 56, True),
    )


def odd_sample(case: LogCase) -> Iterator[Guess]:
    if case.is_building or case.kind == "checkpoint":
        return
    if case.colours:
        yield guess(
            f"{words.listed([words.COLOURS[n] for n in case.colours])} images may be mixed in "
            "the data",
            "convert every image to one mode as it is loaded: Pillow's `.convert(mode)`, or "
            "`channels=` in TensorFlow's decoders",
            (88, case.kind in ("batch", "join", "assign") or case.is_loading or case.is_late),
            (58, True),
        )
    elif case.problem == "keys":
        reason = "a few samples may have other keys or dtypes than the rest"
        yield Guess(85, reason, "give them all the same")
    elif case.problem in ("sizes", "rank", "count", "window", "unknown"):
        yield guess(
            "a few samples may differ in shape from the rest",
            "bring those samples to the shape of the rest as they are read, or correct them",
            *(_odd_in_stacking(case) if case.kind == "batch" else _odd_elsewhere(case)),
        )


def _odd_in_stacking(case: LogCase) -> list[tuple[int, object]]:
    has_square = any(len(s) == 3 and s[1] in (s[0], s[2]) for s in (case.left, case.right))
    return [
        (74 if case.is_loading else 60, case.differs_in_rank),
        # Ragged data fails at once, so a run of samples that agreed points to odd ones.
        (76, case.is_late or (case.facts.position or 0) >= _SAMPLES_THAT_SET_A_NORM),
        (72 if has_square else 62, case.has_shapes),
        (72, len(case.left) > 2 or case.says(r"image|img|photo|tile|frame|np\.load")),
        (62, True),
    ]


def _odd_elsewhere(case: LogCase) -> list[tuple[int, object]]:
    have, want = case.counts or (0, 0)
    return [
        (78 if 3 * have in (want, 4 * want) else 60, want and case.is_loading),  # grey or RGBA
        (74, case.is_loading and case.kind != "signature"),
        (21, case.rows),
        (64, case.is_late),
        (52 if case.kind == "signature" else 30, True),
    ]
