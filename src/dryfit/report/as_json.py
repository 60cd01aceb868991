"""The report as JSON."""

from __future__ import annotations

import dataclasses
import json
from typing import Any

from dryfit.report.outcome import Outcome

# Left out where they do not apply.
_OPTIONAL = ("cell", "axis", "layouts", "class_ids", "class_names")


def render(outcome: Outcome) -> str:
    fields = dataclasses.asdict(outcome.report, dict_factory=_without_absent)
    return json.dumps({"format": fields.pop("format"), **fields}, indent=2) + "\n"


def _without_absent(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    return {key: value for key, value in fields if value is not None or key not in _OPTIONAL}
