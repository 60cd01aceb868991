"""Inputs and targets disagree in count or size, or a partner is missing.

An image was turned or resized without its mask, tokens were split without their tags, or rows
were dropped from one array only.
"""

from __future__ import annotations

import ast
import itertools
from collections.abc import Iterator

from dryfit.diagnosis import words
from dryfit.diagnosis.rule import ODD_SHARE, Diagnosis
from dryfit.diagnosis.runs import datasets, offenders, places
from dryfit.diagnosis.runs.case import Case
from dryfit.evidence.data import Field, Row
from dryfit.evidence.graph import Tensor
from dryfit.lineage import grids
from dryfit.lineage.axes import Trail, unflattened
from dryfit.source import flow
from dryfit.source.bindings import called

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
    return (
        _missing_partner(case) or _in_few_samples(case) or _in_count(case) or _in_all_samples(case)
    )


def _missing_partner(case: Case) -> Diagnosis | None:
    dataset = case.dataset
    if case.failure.error not in ("FileNotFoundError", "NotFoundError") or not dataset.failed:
        return None
    paired = any(len(row.files) > 1 for row in dataset.rows if not row.error)
    if not paired or len(dataset.failed) > (1 - ODD_SHARE) * len(dataset.rows):
        return None
    total = words.counted(len(dataset.rows), "sample")
    return Diagnosis(
        f"a file is missing for {len(dataset.failed)} of {total}",
        "supply the missing files, or list only the samples that have all of theirs",
        [case.raised_at, places.batching_place(case)],
        samples=offenders.that_failed(case),
        samples_complete=dataset.complete,
    )


def _in_few_samples(case: Case) -> Diagnosis | None:
    """Two keys agree on an axis in nearly every sample, but not in one of this batch."""
    dataset, mismatch = case.dataset, case.mismatch
    if mismatch is None or mismatch.is_declared or case.failure.stage != "step":
        return None
    given = [Row(None, (), fields) for fields in offenders.batch_samples(case)]
    known = {tuple(f.shape for f in row.fields) for row in dataset.rows}
    given = [row for row in given if tuple(f.shape for f in row.fields) in known]
    for link in _links(dataset.rows[0].fields if dataset.rows else ()):
        if not any(_breaks(row, link) for row in given):
            continue
        broken = [row for row in dataset.rows if _breaks(row, link)]
        if len(broken) <= (1 - ODD_SHARE) * len(dataset.rows):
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
    def both(row: Row) -> list[tuple[int, ...]]:
        return [field.shape for field in row.fields if field.key in (link[0], link[2])]

    def detail(row: Row) -> str:
        return " against ".join(map(words.shape, both(row)))

    first, second = (words.data_key(key) for key in (link[0], link[2]))
    turned = all(
        len(b := both(row)) == 2 and len(b[1]) > 1 and set(b[1]) - {1} <= set(b[0])
        for row in broken
    )
    photos = any(offenders.suffix(file) in (".jpg", ".jpeg") for file in broken[0].files)
    advice = "correct those samples, or apply the same cut or resize to both"
    if turned and photos:
        advice = (
            "height and width are swapped, as when a photo has an EXIF rotation: apply "
            "`ImageOps.exif_transpose` on loading. Resizing one to the other would hide the turn."
        )
    total = words.counted(len(case.dataset.rows), "sample")
    return Diagnosis(
        f"{first} and {second} differ in size in {len(broken)} of {total}: {detail(broken[0])}",
        advice,
        [places.reading_place(case), places.data_place(case), case.raised_at],
        [f"in all the others, axis {link[1]} of {first} equals axis {link[3]} of {second}"],
        datasets.in_order(datasets.sample(row, detail(row)) for row in broken),
        case.dataset.complete,
    )


def _in_count(case: Case) -> Diagnosis | None:
    mismatch, op = case.mismatch, case.op
    if mismatch is None or op is None or mismatch.right is None or mismatch.pairs != ((0, 0),):
        return None
    left, right = case.pairs[0]
    whole_sets = case.failure.stage == "outside" and not mismatch.is_declared and op.kind != "join"
    two_keys = (
        left.ending == right.ending == "data"
        and left.origin.tensor.name != right.origin.tensor.name
    )
    untouched = not any(trail.having("cut") for trail in (left, right))
    if (
        op.kind != "pairing"
        and not (two_keys and untouched)
        and not (whole_sets and {left.ending, right.ending} <= {"given", "joined", "unknown"})
    ):
        return None
    short, long = sorted((mismatch.left, mismatch.right), key=lambda tensor: tensor.shape[0])
    return _for_counts(case, short, long)


def _for_counts(case: Case, short: Tensor, long: Tensor) -> Diagnosis:
    fewer, more = short.shape[0], long.shape[0]
    shared = {item.node for item in case.flow_of(long)} if case.text(long) else set()
    reached = [item for item in case.flow_of(short) if item.node not in shared]
    cause = flow.first(reached, _drops_rows) or flow.first(case.flow_of(short), _drops_rows)
    note, advice = (
        None,
        "make both from the same rows. Cutting the longer to fit may pair the wrong ones.",
    )
    if cause is not None:
        note = f"`{ast.unparse(cause.node)}` ({case.where(cause.place)}) can leave rows out"
        if not isinstance(cause.node, (ast.Call, ast.Subscript)):
            advice = (
                "keep the last, short batch (round up, or do not drop it), "
                f"so that both have {more} rows"
            )
    return Diagnosis(
        f"{fewer} rows of {case.name(short)} are paired with {more} of {case.name(long)}",
        advice,
        [
            cause and cause.place,
            places.definition_of(case, short),
            places.definition_of(case, long),
            case.raised_at,
        ],
        [f"{more - fewer} rows have no partner", note],
    )


def _drops_rows(node: ast.AST) -> bool:
    if isinstance(node, ast.BinOp):
        return isinstance(node.op, ast.FloorDiv)
    if isinstance(node, ast.Call) and any(
        w.arg in ("drop_last", "drop_remainder") for w in node.keywords
    ):
        return True
    return called(node) in _DROPS_ROWS


def _in_all_samples(case: Case) -> Diagnosis | None:
    """An axis that the model passes through differs between the inputs and the targets."""
    if case.scored is None:
        return None
    for left, right in case.pairs:
        for mine, theirs in unflattened(left, right):
            plain = all(
                grids.stride(t) == 1 and t.axis.size == t.origin.size for t in (mine, theirs)
            )
            apart = mine.origin.tensor.name != theirs.origin.tensor.name
            if (
                mine.ending == theirs.ending == "data"
                and plain
                and apart
                and _is_like(case, mine, theirs)
            ):
                first, second = (t.origin.tensor for t in (mine, theirs))
                return Diagnosis(
                    f"{words.data_key(first.name)} is {words.shape(first.shape)} "
                    f"but {words.data_key(second.name)} is {words.shape(second.shape)}",
                    "pad, cut or resize the inputs and the targets in the same way",
                    [places.data_place(case), places.batching_place(case), case.raised_at],
                    [
                        f"the model keeps this axis at {mine.origin.size}, "
                        f"and the targets have {theirs.origin.size}"
                    ],
                )
    return None


def _is_like(case: Case, mine: Trail, theirs: Trail) -> bool:
    """Whether the two shapes are alike but for the sizes, rather than out of order."""
    prediction, target = case.scored or (mine.axis.tensor, theirs.axis.tensor)
    reordered = set(target.shape) <= set(prediction.shape)
    return (
        mine.origin.index > 0
        and theirs.origin.index > 0
        and not reordered
        and not mine.having("windowed")
    )
