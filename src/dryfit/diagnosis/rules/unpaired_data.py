"""Inputs and targets disagree in count or size, or a partner is missing.

An image was rotated or resized without its mask, tokens were split without their tags, or rows
were dropped from one array only.
"""

from __future__ import annotations

import ast
import itertools
from collections.abc import Iterator

from dryfit.diagnosis import advice, repairs, words
from dryfit.diagnosis.rule import Diagnosis
from dryfit.diagnosis.runs import datasets, offenders, places, restructuring
from dryfit.diagnosis.runs.case import Case
from dryfit.evidence.data import Field, Row
from dryfit.evidence.graph import Tensor
from dryfit.lineage import grids
from dryfit.lineage.axes import Trail
from dryfit.source.project import called_name
from dryfit.wording import counted, shape_text

EXAMPLE = """
    import torch
    from torch.utils.data import DataLoader

    sentences = [torch.randint(50, (5 + i % 7,)) for i in range(40)]
    tags = [words % 3 for words in sentences]
    tags[23] = tags[23][:-1]
    model = torch.nn.Embedding(50, 3)
    for words, wanted in DataLoader(list(zip(sentences, tags)), batch_size=1):
        torch.nn.functional.cross_entropy(model(words[0]), wanted[0]).backward()
"""
FIX = ("tags[23][:-1]", "sentences[23] % 3")
NEEDS_ALL_SAMPLES = True

_DROPS_ROWS = ("dropna", "drop_duplicates", "filter", "query", "unique", "take")
_Link = tuple[str, int, str, int]  # two keys, each with an axis


def explain(case: Case) -> Diagnosis | None:
    rules = (_missing_partner, _in_few_samples, _in_count, _in_all_samples, _one_is_cut)
    return next(filter(None, (rule(case) for rule in rules)), None)


def _missing_partner(case: Case) -> Diagnosis | None:
    dataset = case.dataset
    if case.failure.error not in ("FileNotFoundError", "NotFoundError") or not dataset.failed:
        return None
    paired = any(len(row.files) > 1 for row in dataset.rows if not row.error)
    if not paired or not dataset.are_few(dataset.failed):
        return None
    total = counted(len(dataset.rows), "sample")
    return Diagnosis(
        f"a file is missing for {len(offenders.failed_alike(case))} of {total}",
        "supply the missing files, or list only the samples that have all of theirs",
        [case.raised_at, case.lines.batching],
        samples=offenders.that_failed(case),
        samples_complete=dataset.complete,
    )


def _in_few_samples(case: Case) -> Diagnosis | None:
    """Two keys agree on an axis in nearly every sample, but not in one of this batch."""
    rows, mismatch = case.dataset.rows, case.mismatch
    if not rows or mismatch is None or mismatch.is_declared or case.failure.stage != "step":
        return None
    known = {tuple(f.shape for f in row.fields) for row in rows}
    given = [Row(None, (), fields) for fields in offenders.batch_samples(case)]
    given = [row for row in given if tuple(f.shape for f in row.fields) in known]
    for link in _links(rows[0].fields):
        if any(_breaks(row, link) for row in given):
            if broken := case.dataset.if_few(row for row in rows if _breaks(row, link)):
                return _for_rows(case, link, broken)
    return None


def _links(fields: tuple[Field, ...]) -> Iterator[_Link]:
    for first, second in itertools.combinations(fields, 2):
        for i, j in itertools.product(range(len(first.shape)), range(len(second.shape))):
            yield first.key, i, second.key, j


def _breaks(row: Row, link: _Link) -> bool:
    first, second = row.field(link[0]), row.field(link[2])
    if first is None or second is None:
        return False
    return first.shape[link[1] : link[1] + 1] != second.shape[link[3] : link[3] + 1]


def _for_rows(case: Case, link: _Link, broken: list[Row]) -> Diagnosis:
    keys = link[0], link[2]
    first, second = map(words.data_key, keys)
    pairs = [[field.shape for field in row.fields if field.key in keys] for row in broken]
    details = [" against ".join(map(shape_text, pair)) for pair in pairs]
    rotated = all(len(p) == 2 and len(p[1]) > 1 and set(p[1]) - {1} <= set(p[0]) for p in pairs)
    help = "correct those samples, or apply the same cut or resize to both"
    if rotated and any(map(words.is_jpeg, broken[0].files)):
        help = (
            "height and width are swapped, as when a photo has an EXIF rotation: apply "
            "`ImageOps.exif_transpose` on loading. Resizing one to the other would hide the turn."
        )
    guess = "the labels were drawn on the upright photos"
    upright = repairs.TurnUpright(places.reading_place(case), assumes=guess)
    total = counted(len(case.dataset.rows), "sample")
    return Diagnosis(
        f"{first} and {second} differ in size in {len(broken)} of {total}: {details[0]}",
        help,
        [places.reading_place(case), case.lines.data, case.raised_at],
        [f"in all the others, axis {link[1]} of {first} equals axis {link[3]} of {second}"],
        datasets.in_order(map(datasets.sample, broken, details)),
        case.dataset.complete,
        repairs=[upright] if "EXIF" in help else (),
    )


def _in_count(case: Case) -> Diagnosis | None:
    mismatch, op = case.mismatch, case.op
    if mismatch is None or op is None or mismatch.right is None or mismatch.pairs != ((0, 0),):
        return None
    left, right = case.pairs[0]
    two_keys = _are_two_keys(left, right) and not left.having("cut") and not right.having("cut")
    outside = case.failure.stage == "outside" and not mismatch.is_declared and op.kind != "join"
    whole_sets = outside and {left.ending, right.ending} <= {"given", "joined", "unknown"}
    if op.kind != "pairing" and not two_keys and not whole_sets:
        return None
    return _for_counts(case, *sorted((left.tensor, right.tensor), key=lambda t: t.shape[0]))


def _are_two_keys(left: Trail, right: Trail) -> bool:
    apart = left.origin.tensor.name != right.origin.tensor.name
    return apart and left.ending == right.ending == "data"


def _for_counts(case: Case, short: Tensor, long: Tensor) -> Diagnosis:
    fewer, more = short.shape[0], long.shape[0]
    shared = {item.node for item in case.flow_of(long)} if case.text(long) else set()
    droppers = (item for item in case.flow_of(short) if _drops_rows(item.node))
    cause = min(droppers, key=lambda item: item.node in shared, default=None)
    notes, help = [f"{more - fewer} rows have no partner"], advice.SAME_ROWS
    if cause is not None:
        notes.append(f"`{ast.unparse(cause.node)}` ({case.where(cause.place)}) can leave rows out")
        if isinstance(cause.node, ast.BinOp):
            help = "keep the last, short batch (round up, or do not drop it), "
            help += f"so that both have {more} rows"
    return Diagnosis(
        f"{fewer} rows of {case.name(short)} are paired with {more} of {case.name(long)}",
        help,
        [cause and cause.place, *(places.definition_of(case, t) for t in (short, long))],
        notes,
        repairs=[repairs.KeepLastBatch(cause.place)]
        if cause
        else [*restructuring.other_axes(case, ())],
    )


def _drops_rows(node: ast.AST) -> bool:
    if isinstance(node, ast.BinOp):
        return isinstance(node.op, ast.FloorDiv)
    keywords = {word.arg for word in node.keywords} if isinstance(node, ast.Call) else set()
    return called_name(node) in _DROPS_ROWS or bool(keywords & {"drop_last", "drop_remainder"})


def _in_all_samples(case: Case) -> Diagnosis | None:
    """An axis that the model passes through differs between the inputs and the targets."""
    if case.scored is None or set(case.scored[1].shape) <= set(case.scored[0].shape):
        return None  # the same sizes in another order are axis-order's
    for mine, theirs in (inner for pair in case.pairs for inner in grids.unflattened(*pair)):
        kept = all(t.size == t.origin.size and grids.stride(t) == 1 for t in (mine, theirs))
        in_samples = mine.origin.index > 0 and theirs.origin.index > 0
        if kept and in_samples and _are_two_keys(mine, theirs) and not mine.having("windowed"):
            first, second = mine.origin.tensor, theirs.origin.tensor
            return Diagnosis(
                f"{words.data_key(first.name)} is {shape_text(first.shape)} "
                f"but {words.data_key(second.name)} is {shape_text(second.shape)}",
                advice.SAME_SIZES,
                [case.lines.data, case.lines.batching, case.raised_at],
                [f"the model keeps this axis at {mine.size}, and the targets have {theirs.size}"],
            )
    return None


def _one_is_cut(case: Case) -> Diagnosis | None:
    """Sequences of one length meet after only one was sliced, as when labels are not shifted."""
    for cut, whole in case.sides() if len(case.pairs) == 1 else ():
        slices = [step for step in cut.having("cut") if step.op.kind == "index"]
        are_data = cut.ending == whole.ending == "data" and whole.origin.index > 0
        if slices and are_data and cut.origin.size == whole.origin.size == whole.size:
            lost, name, at = whole.size - cut.size, case.name(whole.tensor), slices[-1].op.place
            return Diagnosis(
                f"{name} has all {whole.size} positions, but the other side is cut to {cut.size}",
                f"slice {name} to match: with `[:, {lost}:]` if each position predicts a later one",
                [places.definition_of(case, whole.tensor), at, case.raised_at],
                [words.size_note(cut)],
            )
    return None
