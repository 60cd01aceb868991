"""Choose among the rules' answers, and order the places of the one that wins.

1. An answer goes last if it would change code in a way that the steps which passed rule out.
2. Any size can be made to fit, but another axis seldom fits by chance. So an edit of axes with
   which the shapes come out right goes before a guessed size.
3. Otherwise the catalogue's order decides. A rival with a repair of its own is an alternative.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from dryfit.diagnosis import repairs
from dryfit.diagnosis.names import CAUSE_NAMES
from dryfit.diagnosis.rule import Diagnosis
from dryfit.diagnosis.runs import passed_steps, places, variants
from dryfit.diagnosis.runs.case import Case
from dryfit.diagnosis.runs.passed_steps import MOVES
from dryfit.diagnosis.runs.variants import Variant
from dryfit.errors import show_if_debugging
from dryfit.evidence.attributes import Spatial
from dryfit.evidence.graph import Op, Place
from dryfit.lineage import shapes

Answer = tuple[str, Diagnosis]

_MOST_ALTERNATIVES = 2
_UNEXPLAINED = "shape-mismatch"
_OF_THE_CODE = CAUSE_NAMES[CAUSE_NAMES.index("axis-order") : CAUSE_NAMES.index(_UNEXPLAINED)]
_LAST_RESORTS = CAUSE_NAMES[CAUSE_NAMES.index(_UNEXPLAINED) :]
_OF_LAYOUT = ("axis-order", "merged-axes", "input-mismatch", "target-shape")


def ranked(case: Case, answers: Sequence[Answer]) -> list[Answer]:
    judged = [(name, _unless_ruled_out(case, name, found), found) for name, found in answers]
    judged.sort(key=lambda row: (row[0] in _LAST_RESORTS, row[1] is not row[2]))
    found = [(name, kept) for name, kept, own in judged if kept is own or not _has_offenders(case)]
    if not found or _is_settled(case, *found[0]):
        return found
    best = found[0] if case.follows_a_step else (found[0][0], _beside_its_rivals(found))
    try:
        best = _with_edits(case, best, variants.of(case))
    except Exception as error:
        show_if_debugging()
        case.troubles.append(f"dryfit failed at trying other axes ({error!r})")
    return [best, *found[best[0] == found[0][0] :]]


def _has_offenders(case: Case) -> bool:
    return case.tested is not None and bool(case.tested.rows)


def _is_settled(case: Case, name: str, found: Diagnosis) -> bool:
    """By the other samples, or by the other steps."""
    is_of_the_data = case.follows_a_step and name not in (*_OF_THE_CODE, _UNEXPLAINED)
    return bool(found.samples) or _has_offenders(case) or is_of_the_data


def _unless_ruled_out(case: Case, name: str, found: Diagnosis) -> Diagnosis:
    """A line that has passed as it is written would fail in those steps once it was changed."""
    op = case.op
    if op is None or name not in _OF_THE_CODE or found.samples or not found.repairs:
        return found
    if not all(
        _changes_the_model(case, r) and passed_steps.rule_out(case, r, op) for r in found.repairs
    ):
        return found
    data = [places.data_origin(case, tensor) for tensor in case.inputs[:1]]
    return replace(
        found,
        help="give this step what the earlier ones got, or have the model allow for both",
        change_at=[*data, *found.change_at],
        notes=[
            *found.notes,
            "this line passed in earlier steps, so a fixed change to it would break those",
        ],
        repairs=(),
    )


def _changes_the_model(case: Case, repair: repairs.Repair) -> bool:
    if isinstance(repair, repairs.KeepBatchAxis):  # which changes nothing for a batch of one
        return _has_offenders(case)
    if isinstance(repair, MOVES):
        return repair.tensor.learned
    return isinstance(repair, (repairs.SetSize, repairs.SetFlag, repairs.ChangeAxis))


def _beside_its_rivals(answers: Sequence[Answer]) -> Diagnosis:
    best = answers[0][1]
    others = () if _is_sure(best) else [pair for pair in answers[1:] if pair[0] != _UNEXPLAINED]
    rivals = [(name, found) for name, found in others if _edits(found) - _edits(best)]
    own = _distinct(best.change_at)
    theirs = [next(filter(None, found.change_at), None) for _, found in rivals]
    alternatives = dict.fromkeys([*best.alternatives, *(name for name, _ in rivals)])
    return replace(
        best,
        change_at=[*own[:2], *theirs, *own[2:]],
        alternatives=tuple(alternatives)[:_MOST_ALTERNATIVES],
    )


def _with_edits(case: Case, answer: Answer, edits: Sequence[Variant]) -> Answer:
    name, found = answer
    edit = next((edit for edit in edits if _is_telling(case, name, edit)), None)
    if edit is None:
        return answer
    own, lines, is_a_move = _distinct(found.change_at), _lines_of(case, edit), _is_a_move(edit)
    advice = f"{edit.advice} ({case.where(edit.at)})" if edit.at else edit.advice
    if name == _UNEXPLAINED or (is_a_move and name not in _OF_LAYOUT):
        cause = "axis-order" if isinstance(edit.repair, repairs.Permute) else _UNEXPLAINED
        others = () if name == _UNEXPLAINED else (name,)
        message = found.message if name == _UNEXPLAINED else _both_operands(case)
        change_at = [*lines, *own]
        return cause, replace(
            found,
            message=message,
            help=advice,
            change_at=change_at,
            alternatives=others,
            repairs=[*found.repairs, edit.repair],
        )
    if (edit.is_strong or (is_a_move and case.follows_a_step)) and not _is_sure(found):
        return name, replace(found, help=f"{advice}, or {found.help}", change_at=[*lines, *own])
    is_news = not is_a_move and (edit.op.kind != "window" or _is_unusual(edit.op))
    help = f"{found.help.rstrip('.')}. Or {advice}." if is_news else found.help
    return name, replace(found, help=help, change_at=[*own[:1], *lines, *own[1:]])


def _is_telling(case: Case, name: str, edit: Variant) -> bool:
    """Some window will often fit by chance, and so will another axis of a layer's input."""
    if edit.op.kind == "window" and not _is_a_move(edit):
        return _is_unusual(edit.op) or (name == "feature-size" and "conv" in edit.op.name.lower())
    if not _is_a_move(edit) or name in (*_OF_LAYOUT, _UNEXPLAINED):
        return True
    return name == "feature-size" and case.mismatch is not None and not case.mismatch.is_declared


def _is_unusual(op: Op) -> bool:
    window = op.get(Spatial)
    kernel, stride = window.kernel[0], shapes.stride_of(window, 0)
    padding = 0 if isinstance(window.padding, str) else max(window.padding, default=0)
    is_centred = kernel % 2 == 1 and stride <= 2 and padding in (0, kernel // 2)
    return not is_centred and kernel != stride + 2 * padding


def _lines_of(case: Case, edit: Variant) -> list[Place | None]:
    """Axes can be moved as well where a tensor is made as where it is used."""
    if not isinstance(edit.repair, MOVES):
        return [edit.at]
    tensor = edit.repair.tensor
    lines = [edit.at, places.feeding(case, tensor)]
    return lines[::-1] if tensor.op is not None and tensor.op.kind == "reshape" else lines


def _both_operands(case: Case) -> str:
    mismatch = case.mismatch
    operands = (mismatch.left, mismatch.right) if mismatch else ()
    return f"{' and '.join(case.shown(t) for t in operands if t)}: their axes do not line up"


def _is_a_move(edit: Variant) -> bool:
    return isinstance(edit.repair, MOVES)


def _is_sure(found: Diagnosis) -> bool:
    return any(not repair.assumes for repair in found.repairs[:1])


def _distinct(lines: Iterable[Place | None]) -> list[Place]:
    return [*dict.fromkeys(filter(None, lines))]


def _edits(diagnosis: Diagnosis) -> set[str]:
    return {repr(replace(repair, assumes="")) for repair in diagnosis.repairs}
