"""Describe ids that lie beyond an operation's limit, for label-range and lossy-mask."""

from __future__ import annotations

from collections.abc import Sequence

from dryfit.diagnosis import words
from dryfit.diagnosis.repairs import Repair, ScaleMask, SetKeyword
from dryfit.diagnosis.rule import Diagnosis
from dryfit.diagnosis.runs import added_tokens, datasets, measures, offenders, places, remedies
from dryfit.diagnosis.runs.case import Case
from dryfit.diagnosis.runs.measures import Measure
from dryfit.evidence.attributes import Lookup, Loss
from dryfit.evidence.data import COMPUTED_IDS
from dryfit.evidence.graph import VOID_IDS, Op, Place, Tensor
from dryfit.findings import Sample
from dryfit.lineage.axes import Axis, Trail, follow
from dryfit.lineage.history import operations

_Found = tuple[Sequence[Sample], list[int], bool]  # samples, ids, and whether all data was searched


def are_positions(op: Op) -> bool:
    """Whether the ids count along a sequence, and so come from its length and not its values."""
    return not op.id_input.fed and any(made.name == "arange" for made in operations(op.id_input))


def _table_trail(op: Op) -> Trail | None:
    table = op.inputs[0 if op.kind == "loss" else -1]
    axis = op.get(Loss).class_axis if op.kind == "loss" else op.get(Lookup).table_axis
    return follow(Axis(table, axis % table.ndim)) if axis is not None and table.shape else None


def limit_of(case: Case, op: Op) -> Measure:
    trail = _table_trail(op)
    if trail is not None and trail.ending in ("made", "created"):
        return measures.of_origin(case, trail)
    stated, latest = measures.of_op(case, op, "limit", op.attrs.limit), case.failure.latest
    if op.library is None or op.is_built_in or stated.size.written or latest is None:
        return stated
    # A library's loss takes the number of classes from the scores that it is given.
    trails = (follow(Axis(latest, axis)) for axis in range(latest.ndim))
    head = next((t for t in trails if t.ending == "made" and t.size == op.attrs.limit), None)
    return measures.of_origin(case, head) if head else stated


def _into_own_rows(case: Case, op: Op, bad: list[int]) -> Diagnosis:
    """Positions in the batch's own rows, as a graph's edges are. Each batch has its own limit."""
    limit, worst = op.attrs.limit, bad[-1] if bad[-1] >= op.attrs.limit else bad[0]
    from_one = ": if they count from 1, subtract 1" if bad == [limit] else ""
    return Diagnosis(
        f"position {worst} lies outside the {limit} rows that came with it",
        f"keep each sample's positions below its own number of rows{from_one}",
        [places.users_line(case, op), case.lines.data],
        [f"{words.operation(op)} takes positions from 0 to {limit - 1} here"],
        offenders.of_this_batch(case, _text(bad)),
        samples_complete=False,
        explains=op,
    )


def diagnosis(case: Case, op: Op, notes: Sequence[str] = (), warning: str = "") -> Diagnosis:
    limit, is_silent = op.attrs.limit, not case.failure.error
    allowed = (*op.attrs.allowed, *(VOID_IDS if is_silent else ()))
    table, ids = _table_trail(op), op.id_input.ids
    if table is not None and table.ending == "data" and table.origin.index == 0 and ids:
        return _into_own_rows(case, op, list(ids.outside(limit, allowed)))
    samples, bad, complete = _in_dataset(case, op.id_input, limit, allowed)
    worst = bad[-1] if bad[-1] >= limit else bad[0]
    if op.get(Lookup).one_hot:
        holder = f"a one-hot of depth {limit}"
    elif op.kind == "loss" or (op.get(Lookup).table_axis and op.inputs[-1].learned):
        holder = f"an output of {limit} classes"
    else:
        holder = f"a table of {limit} rows"
    help, change_at, repairs = _remedy(case, op, bad, samples)
    found = f"{'ids up to' if worst > 0 else 'id'} {worst}"
    notes = [
        *notes,
        f"{words.operation(op)} takes ids from 0 to {limit - 1}, and the data has {found}",
    ]
    if names := [f"{n} is {name!r}" for n, name in case.failure.id_names.items()]:
        notes.append(f"in the script's vocabulary, id {words.listed(names)}")
    if is_silent:
        notes.append(
            "nothing is raised, but these ids are not trained as the classes that they name"
        )
    noun = "id" if op.attrs.makes is not None else "index" if "table" in holder else "class id"
    message = f"{noun} {worst} does not fit {holder}"
    return Diagnosis(
        message, help + warning, change_at, notes, samples, complete, explains=op, repairs=repairs
    )


def _remedy(
    case: Case, op: Op, bad: list[int], samples: Sequence[Sample]
) -> tuple[str, list[Place | None], Sequence[Repair]]:
    limit, here, data = op.attrs.limit, places.users_line(case, op), case.lines.data
    valid = f"0..{limit - 1}"
    assumes = f"the ids are right; if they are not, map them onto {valid}"
    larger = remedies.resize(case, limit_of(case, op), max(bad[-1], limit) + 1, assumes)
    if resized := added_tokens.remedy(case, op):
        return resized.help, [resized.place, resized.used_at, larger.place], resized.repairs
    if set(bad) <= set(VOID_IDS) and limit != bad[-1]:
        option = f"{'ignore_class' if op.get(Loss).lenient else 'ignore_index'}={bad[-1]}"
        skip = f"pass `{option}` to the loss" if op.kind == "loss" else "mask those positions"
        help = f"if {bad[-1]} means no label, {skip}; if it is a class, map it onto {valid}"
        built = op.layer.built_at[:1] if op.layer and op.layer.kind.endswith("Loss") else ()
        skipping = SetKeyword(op, *option.split("="), assumes=f"{bad[-1]} means no label")
        seen = [op.id_input.ids, *(f.ids for _, f in case.dataset.fields(op.id_input.source))]
        # To skip the white of a mask that has no other class would leave nothing to learn.
        scaling = ScaleMask(op.id_input, bad[-1], assumes=f"{bad[-1]} is class 1")
        repair = scaling if bad == [255] and all(ids.high <= 0 for ids in seen if ids) else skipping
        return help, [*built, case.lines.chosen_loss or here, data, larger.place], [repair]
    if bad[0] < 0:
        return f"map the ids onto {valid}", [data, here], ()
    lows = [f.ids.low for _, f in case.dataset.fields(op.id_input.source) if f.ids]
    if bad == [limit] and len(lows) > 2 * limit and min(lows) == 1:
        help = f"the ids run from 1 to {limit}: subtract 1 from them, or {larger.help}"
        return help, [data or here, larger.place, larger.used_at], larger.repairs
    change_at = [larger.place, larger.used_at, data if samples else None, here]
    return f"{larger.help}, or map the ids onto {valid}", change_at, larger.repairs


def _in_dataset(case: Case, ids: Tensor, limit: int, allowed: tuple[int, ...]) -> _Found:
    seen, dataset = set(ids.ids.outside(limit, allowed) if ids.ids else ()), case.dataset
    tested = case.datasets().get(COMPUTED_IDS, datasets.Dataset())
    rows = [(row, f.ids.outside(limit, allowed)) for row, f in tested.fields(str(limit)) if f.ids]
    if any(seen.intersection(bad) for _, bad in rows):
        samples = datasets.in_order(datasets.sample(row, _text(bad)) for row, bad in rows if bad)
        return samples, sorted(seen.union(*(bad for _, bad in rows))), tested.complete
    hits = {}
    for key in (key for key in dataset.keys if _may_hold(case, key, ids)):
        rows = [(row, f.ids.outside(limit, allowed)) for row, f in dataset.fields(key) if f.ids]
        if any(seen.intersection(bad) for _, bad in rows):
            hits[key] = [(row, bad) for row, bad in rows if bad]
    if hits:
        # A collate function may have renamed the keys: then take the one with the fewest offenders.
        key = ids.source if ids.source in hits else min(hits, key=lambda key: len(hits[key]))
        samples = datasets.in_order(datasets.sample(row, _text(bad), key) for row, bad in hits[key])
        return samples, sorted(seen.union(*(bad for _, bad in hits[key]))), dataset.complete
    if dataset.failed:
        return offenders.that_failed(case), sorted(seen), dataset.complete
    if case.tested and case.tested.rows:  # the trials name them
        return [], sorted(seen), case.tested.complete
    return _in_arrays(case, ids, limit, allowed, seen)


def _may_hold(case: Case, key: str, ids: Tensor) -> bool:
    """A field with larger numbers in this batch than the operation got does not hold its ids."""
    own = (field.ids for row in case.batch.rows if (field := row.field(key)))
    return key == ids.source or not ids.ids or all(i.high <= ids.ids.high for i in own if i)


def _in_arrays(
    case: Case, ids: Tensor, limit: int, allowed: tuple[int, ...], seen: set[int]
) -> _Found:
    """With no data set to search, look in the arrays that the failing code could see."""
    reached = {item.name for item in case.flow_of(ids)} | {ids.source}
    largest = {
        variable: max(own.high for _, own in variable.bad_rows)
        for variable in case.failure.variables
        if variable.shape[:1] > ids.shape[:1] or variable.name == ids.source
        if any(seen.intersection(own.outside(limit, allowed)) for _, own in variable.bad_rows)
    }
    if largest:
        # Index arrays hold large numbers too; labels are the array with the smallest stray ids.
        least = min([top for v, top in largest.items() if v.name in reached] or largest.values())
        chosen = max((v for v, top in largest.items() if top == least), key=lambda v: v.shape[0])
        bad = {row: own.outside(limit, allowed) for row, own in chosen.bad_rows}
        samples = [Sample((), row, None, f"{_text(bad[row])} in `{chosen.name}`") for row in bad]
        return samples, sorted(seen.union(*bad.values())), chosen.complete
    files, size = case.batch.files, (ids.shape or (0,))[0]
    each = len(files) // size if size and len(files) % size == 0 else 0
    own_files = [files[row * each : (row + 1) * each][::-1] for row in ids.bad_rows if each]
    return [Sample(own, detail="ids out of range") for own in own_files], sorted(seen), False


def _text(bad: Sequence[int]) -> str:
    return f"id {bad[0]}" if len(bad) == 1 else f"ids from {bad[0]} to {bad[-1]}"
