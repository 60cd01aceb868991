"""A whole report, as text and as JSON, without what depends on the machine's speed."""

import dataclasses
import json
import re

from dryfit.report import as_json
from recording.replay import as_text

_WIDEST = 160
_BY_THE_CLOCK = re.compile(
    "stand-ins in|"
    "not computed, all between|cut short to save time|not every step with|the backward pass of some"
)
# TensorFlow's threads race to start a batch, and its error names the winner's shape last.
_RACE = re.compile(r"\[tensor\]: (\[.*?\]), \[batch\]: (\[.*?\])")


def snapshot_of(outcome):
    outcome = dataclasses.replace(outcome, report=_steady(outcome.report))
    report = json.loads(as_json.render(outcome))
    return f"{as_text(outcome)}\n--- status {outcome.status()} ---\n\n{_folded(report)}\n"


def _steady(report):
    """A faster machine computes more steps, and gets further in a script or data with no end."""
    if any("whose end was not seen" in gap for gap in report.coverage.not_covered):
        report = _with_one_sample(report)
    covered = report.coverage
    covered = dataclasses.replace(
        covered,
        steps=min(covered.steps, 1) if report.verdict == "partial" else covered.steps,
        steps_computed=min(covered.steps_computed, 1),
        not_covered=tuple(gap for gap in covered.not_covered if not _BY_THE_CLOCK.search(gap)),
    )
    findings = tuple(
        dataclasses.replace(finding, notes=tuple(_RACE.sub(_in_order, n) for n in finding.notes))
        for finding in report.findings
    )
    return dataclasses.replace(report, coverage=covered, findings=findings)


def _in_order(race):
    return "[tensor]: {}, [batch]: {}".format(*sorted(race.groups()))


def _with_one_sample(report):
    def once(counted, **fields):
        return dataclasses.replace(counted, count=1, **fields)

    data = tuple(once(key, shapes=tuple(map(once, key.shapes))) for key in report.data)
    covered = dataclasses.replace(report.coverage, samples=1)
    return dataclasses.replace(report, coverage=covered, data=data)


def _folded(value, indent=""):
    """JSON in which whatever fits on a line stays on one."""
    flat, inner = json.dumps(value), indent + "  "
    if len(indent + flat) <= _WIDEST or not isinstance(value, (dict, list)):
        return flat
    if isinstance(value, list):
        rows = [inner + _folded(item, inner) for item in value]
    else:
        rows = [f'{inner}"{key}": {_folded(item, inner)}' for key, item in value.items()]
    return "\n".join([flat[0], ",\n".join(rows), indent + flat[-1]])
