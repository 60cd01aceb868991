"""Tokens that were added to a Hugging Face tokenizer, while the model's table kept its size."""

from __future__ import annotations

import ast

from dryfit.diagnosis.repairs import SetSize
from dryfit.diagnosis.runs.case import Case
from dryfit.diagnosis.runs.remedies import Remedy
from dryfit.evidence.graph import Op
from dryfit.evidence.spans import Span
from dryfit.source.project import called_name

_ADDERS = ("add_tokens", "add_special_tokens")


def remedy(case: Case, op: Op) -> Remedy | None:
    project, layer = case.project, op.layer
    adding = [call for name in _ADDERS for call in project.calls.get(name, ())]
    if not adding or layer is None or not layer.built_at or op.library is None:
        return None
    if op.attrs.makes is None or "resize_token_embeddings" in project.calls:
        return None
    built_at = layer.built_at[0]
    building = next((project.statement(call) for call in project.calls_at(built_at)), None)
    model = _model_of(building) if isinstance(building, ast.Assign) else "model"
    tokenizer = ast.unparse(getattr(adding[-1].func, "value", adding[-1].func))
    text = f"{model}.resize_token_embeddings(len({tokenizer}))"
    added = project.statement(adding[-1])
    if not isinstance(building, ast.Assign) or project.parent(building) is not project.parent(
        added
    ):
        help = f"call `{text}` once the model is built and the tokens are added"
        return Remedy(help, built_at, project.place(added))
    last = project.span(max(building, added, key=lambda statement: statement.lineno))
    line = project.files[last.file].split("\n")[last.line - 1]
    after = Span(last.file, last.end_line + 1, 0, last.end_line + 1, 0)
    repair = SetSize(after, f"{line[: len(line) - len(line.lstrip())]}{text}\n")
    return Remedy(f"call `{text}` after {case.where(last.place)}", last.place, built_at, (repair,))


def _model_of(building: ast.Assign) -> str:
    """It may be built among a trainer's arguments. Wrappers such as PEFT's pass the call on."""
    name, value = ast.unparse(building.targets[0]), building.value
    is_a_trainer = isinstance(value, ast.Call) and called_name(value).endswith("Trainer")
    return f"{name}.model" if is_a_trainer else name
