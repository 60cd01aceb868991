"""Choose the line to change, where that takes the trace as well as the source."""

from __future__ import annotations

import ast
import itertools

from dryfit.diagnosis import words
from dryfit.diagnosis.runs.case import Case
from dryfit.evidence.graph import Op, Place, Tensor
from dryfit.lineage.history import operations
from dryfit.source import flow
from dryfit.source.locate import IMAGE_DECODERS, are_alternatives, reads_a_file


def data_origin(case: Case, tensor: Tensor) -> Place | None:
    """The best line at which to change the shape of the data."""
    lines, feed = case.lines, case.batch.feed
    loader = lines.batching if feed and feed.kind != "arrays" else None
    made = (i.place for i in lines.data_flow if i.name and i.place not in lines.entry_stack)
    found = lines.data or lines.key_of(tensor) or loader or next(made, None)
    return found or definition_of(case, tensor)


def reading_place(case: Case, key: str = "", slot: int | None = None) -> Place | None:
    """The line that reads a sample's file: the one at `slot`, or else inputs before targets."""
    failure, dataset, reached = case.failure, case.dataset, case.lines.data_flow
    readers = sorted({i.place for i in reached if reads_a_file(i.node)}, key=lambda p: p.line)
    if slot is not None and len(readers) > max(slot, 1):
        return readers[slot]
    if len(readers) > 1 and key in dataset.keys[1:]:
        return readers[-1]
    has_one_decoder = len(readers) == 1 and flow.place_of_call(reached, *IMAGE_DECODERS)
    if dataset.read_at is not None and not has_one_decoder:
        return dataset.read_at
    has_files = failure.files or case.batch.files or any(row.files for row in case.batch.rows)
    opened = failure.read_at if has_files else ()
    images = map(case.project.place, filter(reads_a_file, case.project.calls.get("open", [])))
    return next(itertools.chain(readers, opened, images), None)


def users_line(case: Case, op: Op) -> Place | None:
    """Where the user can change an operation, or choose another, if it is a library's."""
    return (case.lines.chosen_loss if op.library and not op.is_built_in else None) or op.place


def library_note(case: Case, op: Op) -> str | None:
    library = op.library
    if library is None or op.is_built_in:
        return None
    chosen = case.lines.chosen_loss or op.place
    by = f"; it was chosen at {case.where(chosen)}" if chosen else ""
    name, at = f"{library.name} {library.version}".strip(), f"{library.at.file}:{library.at.line}"
    return f"{words.operation(op)} is in `{library.function}` of {name} ({at}){by}"


def definition_of(case: Case, tensor: Tensor) -> Place | None:
    """The nearest other line that an operand is made on."""
    traced = (op.place for op in operations(tensor) if op.kind != "copy")
    written = (item.place for item in case.flow_of(tensor) if not _is_passed_on(case, item))
    return next((p for p in itertools.chain(traced, written) if p and p != case.raised_at), None)


def feeding(case: Case, tensor: Tensor) -> Place | None:
    """The line that last handles a tensor, which for a layer is its call and not its making."""
    if _is_in_a_container(case, tensor):
        return definition_of(case, tensor)
    flowing = case.flow_of(tensor) if case.text(tensor) else ()
    lines = (item.place for item in flowing if not _is_passed_on(case, item))
    here = case.raised_at
    written = next(
        (p for p in lines if here and p != here and not are_alternatives(case.project, p, here)),
        None,
    )
    traced = (op.at for op in operations(tensor) if op.at and op.kind != "copy")
    made_at = next((stack for stack in traced if stack[0] != case.raised_at), ())
    is_only_a_caller = written is None or written in made_at[1:]
    return made_at[0] if made_at and is_only_a_caller else written


def taking(case: Case, tensor: Tensor) -> Place | None:
    """The line before which the failing operation's input can be changed."""
    return case.op.place if case.op and _is_in_a_container(case, tensor) else case.raised_at


def _is_in_a_container(case: Case, tensor: Tensor) -> bool:
    """Then no line of the user's hands the tensor from one layer to the next."""
    op, maker = case.op, tensor.op
    are_layers = op is not None and op.is_built_in and maker is not None and maker.is_built_in
    return bool(are_layers and op and maker and (maker.at[:1] == op.at[:1] or not maker.at))


def _is_passed_on(case: Case, item: flow.Reached) -> bool:
    """A bare name among a call's arguments makes nothing."""
    return isinstance(item.node, ast.Name) and isinstance(case.project.parent(item.node), ast.Call)
