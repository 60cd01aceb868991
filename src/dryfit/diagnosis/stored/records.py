"""Records of a table that lack a value, hold another type, or are empty."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from dryfit.diagnosis import words
from dryfit.diagnosis.rule import Diagnosis
from dryfit.diagnosis.stored.case import ScanCase, StoredColumn, norm, sample, some_of, tally
from dryfit.diagnosis.stored.needs import Need, need_of
from dryfit.diagnosis.stored.outliers import outliers
from dryfit.evidence.survey import EMPTY, Array, Item, StoredSample, name_of
from dryfit.formats.roles import role_of, words_in

_LEAST_VECTOR = 3
_CHOICES = frozenset(("choices", "options", "endings"))
_WITH_GAPS = "a list with null or mixed values"


def tables(case: ScanCase) -> Iterator[tuple[StoredColumn, Need]]:
    for family in case.families:
        if family[0].is_in_table:
            needs = [(column, need_of(column, family)) for column in family]
            yield from sorted(needs, key=lambda each: -each[1].value)


def find_empty(case: ScanCase) -> Iterator[Diagnosis]:
    for column, need in tables(case):
        if need in (Need.CERTAIN, Need.LIKELY) and _must_be_filled(column):
            if found := case.unnamed(_few(column, need, _by_array(column, _is_empty))):
                noun = "text" if column.kind == "text" else "list"
                yield Diagnosis(
                    f"{some_of(len(found), _total(column), 'record', 'has', 'have')} "
                    f"an empty {column.name}",
                    "fill in the listed records, or filter them out as the data is loaded",
                    samples=[sample(entry, f"`{column.key}` is empty") for entry in found],
                    notes=[
                        f"an empty {noun} gives a sequence of length 0, unless special tokens or "
                        "padding are added; pandas and `datasets` read an empty CSV cell as null"
                    ],
                    severity="warning",
                )


def find_odd(case: ScanCase) -> Iterator[Diagnosis]:
    for column, need in tables(case):
        if need is not Need.NONE:
            yield from _without_value(column, need, case)
            yield from _of_another_type(column, need, case)
        if not _CHOICES.isdisjoint(words_in(column.key)):
            yield from _with_other_choices(column, case)
    _note_gaps(case)


def _total(column: StoredColumn) -> int:
    return sum(n for g in column.groups for item, n in g.counts.items() if not item.flaw)


def _by_array(column: StoredColumn, view: Callable[[Array], object]) -> Callable[[Item], object]:
    return lambda item: view(array) if (array := item.array(column.key)) else None


def _few(column: StoredColumn, need: Need, test: Callable[[Item], object]) -> list[StoredSample]:
    """The records that pass a test which their neighbours fail, if they are few enough."""
    found = [each.entry for each in outliers(column.groups, test) if each.value]
    return found if need.is_fault(len(found), _total(column)) else []


def _is_empty(array: Array) -> bool:
    return array.mode == EMPTY if array.kind == "text" else array.shape[:1] == (0,)


def _must_be_filled(column: StoredColumn) -> bool:
    """A record may well have no boxes and no tags."""
    if not any(map(_is_empty, column.counts)):
        return False
    if column.kind in ("text", "conversation") or any(
        column.key in holder.lengths for g in column.groups for holder in g.containers.values()
    ):
        return norm(tally(column.counts, type_of)) != "a number"
    length = norm(tally(column.counts, lambda array: array.shape[0] if array.shape else None))
    return column.kind == "array" and (length or 0) >= _LEAST_VECTOR


def _without_value(column: StoredColumn, need: Need, case: ScanCase) -> Iterator[Diagnosis]:
    key, total = column.key, _total(column)
    held = column.counts.total()
    if held >= total or 2 * held < max(group.counts.total() for group in column.groups):
        return
    if sum(len(group.files) for group in column.groups) == 1 and not need.is_fault(
        total - held, total
    ):
        return  # with no other file to explain some gaps, there is no need to look at each

    def is_lacking(item: Item) -> bool | None:
        return None if item.gap else item.array(key) is None

    found = _few(column, need, is_lacking)
    if need is Need.UNKNOWN:  # a column may allow for null
        found = [entry for entry in found if key not in entry.item.nulls]
    if found := case.unnamed(found):
        # Loaders often allow for a blank label in a table with no schema.
        is_untyped = role_of(key) == "label" and any(
            a.dtype in ("int", "str") for a in column.counts
        )
        yield Diagnosis(
            f"{some_of(len(found), total, 'record', 'lacks', 'lack')} {column.name}",
            "fill in the listed records, or filter them out as the data is loaded",
            samples=[sample(entry, lack_of(entry.item, key)) for entry in found],
            notes=["a tokenizer or a collator fails on them, unless the loader has a default"],
            severity="error" if need is Need.CERTAIN and not is_untyped else "warning",
        )


def lack_of(item: Item, key: str) -> str:
    if null := next((n for n in item.nulls if n == key or key.startswith(f"{n}.")), None):
        return f"`{null}` is null"
    if any(array.key.startswith(f"{key}.") for array in item.arrays):
        return f"`{key}` is an object"
    others = words.listed([f"`{array.key}`" for array in item.arrays if array.key])
    return f"no `{key}`" + (f", only {others}" if others else "")


def type_of(array: Array) -> str | None:
    """None for what other rules judge: files inside records, and NaN."""
    if array.kind in ("image", "audio", "bytes") or (array.non_finite and not array.shape):
        return None
    if not array.shape:
        return {"str": "text", "bool": "true or false"}.get(array.dtype, "a number")
    if not array.shape[0]:
        return "a list"
    kinds = {"str": "a list of texts", "mixed": _WITH_GAPS}
    kinds |= dict.fromkeys(("any", "turns"), "a list of objects")
    return kinds.get(array.dtype, "a list of numbers")


def _of_another_type(column: StoredColumn, need: Need, case: ScanCase) -> Iterator[Diagnosis]:
    counts = tally(column.counts, type_of)
    are_lists = any(name.startswith("a list of") for name, _ in counts.most_common(2))

    def view(array: Array) -> str | None:
        if array.non_finite and not array.shape and column.kind != "array":
            return "NaN"  # as pandas writes a missing text
        return None if are_lists and type_of(array) == "a list" else type_of(array)

    if column.kind in ("image", "audio") or len(tally(column.counts, view)) < 2:
        return
    odd = outliers(column.groups, _by_array(column, view))
    if not (Need.CERTAIN if need is Need.CERTAIN else Need.LIKELY).is_fault(
        len(odd), _total(column)
    ):
        return
    holders = column.groups[0].containers.values()
    if odd[0].usual == "text" and any(holder.format == "CSV" for holder in holders):
        return  # a cell has no type, so a text may well look like a number
    types = {each.entry[:2]: str(each.value) for each in odd}
    if found := case.unnamed(each.entry for each in odd):
        others = words.listed(list(dict.fromkeys(types[entry[:2]] for entry in found)), "or")
        yield Diagnosis(
            f"{some_of(len(found), _total(column), 'record', 'has', 'have')} {others} "
            f"as {column.name}, not {odd[0].usual}",
            "write the listed records with the type that the rest have",
            samples=[sample(entry, f"`{column.key}` is {types[entry[:2]]}") for entry in found],
            notes=[
                "a tokenizer or a collator fails on them, unless the loader converts each value"
            ],
            severity="warning",
        )


def _with_other_choices(column: StoredColumn, case: ScanCase) -> Iterator[Diagnosis]:
    """Other lists of texts vary in length by nature."""
    length = _by_array(column, lambda array: array.shape[0] if array.shape else None)
    odd = outliers(column.groups, length)
    if Need.LIKELY.is_fault(len(odd), _total(column)):
        if found := case.unnamed(each.entry for each in odd):
            yield Diagnosis(
                f"{some_of(len(found), _total(column), 'record', 'has', 'have')} "
                f"another number of {column.name} than {odd[0].usual}",
                "give the listed records as many choices as the rest, or filter them out",
                samples=[sample(entry, f"{length(entry.item)} of them") for entry in found],
                notes=["a multiple-choice head needs the same number in a whole batch"],
                severity="warning",
            )


def _note_gaps(case: ScanCase) -> None:
    """Say which keys have gaps that were let pass."""
    optional: dict[str, list[str]] = {}
    for column, _ in tables(case):
        if column.key and _has_unnamed_gap(column, case):
            optional.setdefault(name_of(column.groups), []).append(f"`{column.key}`")
    for files, keys in optional.items():
        case.gaps.append(f"whether {words.listed(keys)} may be missing in {files}")


def _has_unnamed_gap(column: StoredColumn, case: ScanCase) -> bool:
    gaps = _total(column) - column.counts.total()
    if gaps > len(case.named):
        return True
    for group in column.groups if gaps > 0 else ():
        lacking = {item for item in group.counts if not item.flaw and not item.array(column.key)}
        if any(entry[:2] not in case.named for entry in group.entries(lacking)):
            return True
    return False
