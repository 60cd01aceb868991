"""Decide whether a failure is the script's own or may be replay's, and how to find out."""

from __future__ import annotations

import dataclasses

from dryfit.diagnosis.runs.diagnose import Candidate
from dryfit.evidence.plan import EVERY_STEP, Plan
from dryfit.evidence.run import Failure, Progress
from dryfit.lineage.history import ancestors

_FEWEST_REAL_STEPS = 3
# These can come of values as easily as of shapes: an empty list of detections, say.
_MAY_COME_OF_VALUES = ("shape-mismatch", "empty-sample", "batch-of-one")
_OF_ANY_SAMPLE = ("key", "type", "dtype", "text")


def is_trusted(failure: Failure, candidate: Candidate | None, plan: Plan | None = None) -> bool:
    if failure.faithful or (failure.op is not None and failure.op.kind == "checkpoint"):
        return True
    if failure.stage in ("sample", "batching") and not failure.moment.epoch:
        return True  # the data was laid out before the model had a say
    if candidate is not None and candidate.cause.name == "label-range" and _has_exact_ids(failure):
        return True
    if candidate is not None and _shows_in_the_samples(candidate):
        return True
    if candidate is None or _depends_on_values(failure, candidate):
        return False
    number = failure.moment.number
    computed = plan is not None and any(low < number <= high for low, high in plan.compute)
    return failure.settled or (computed and plan is not None and not plan.shorten)


def _has_exact_ids(failure: Failure) -> bool:
    """Whatever a router chose on the way, neither these ids nor their limit came of it."""
    op = failure.op
    if op is None or not op.attrs.has_limit or op.id_input.learned or not op.id_input.fed:
        return False
    return op.kind == "loss" or any(tensor.role == "parameter" for tensor in op.inputs)


def _shows_in_the_samples(candidate: Candidate) -> bool:
    """No amount of training makes good a missing key, another dtype or NaN."""
    tested = candidate.case.tested
    # One sample alone may set a record by chance.
    is_plain = tested and tested.trait and (len(tested.rows) > 1 or tested.trait in _OF_ANY_SAMPLE)
    return bool(is_plain) or candidate.cause.name == "non-finite-sample"


def _depends_on_values(failure: Failure, candidate: Candidate) -> bool:
    if candidate.cause.name == "label-range" and candidate.diagnosis.samples and failure.settled:
        return False  # the ids are the samples' own, whichever of them the model picked
    tensors = list(ancestors(*failure.op.inputs)) if failure.op else []
    masks = (t.op.inputs[-1] for t in tensors if t.op and t.op.kind == "select" and t.op.inputs)
    if any(mask.learned for mask in masks):
        return True
    if candidate.cause.name == "shape-mismatch" and not failure.settled:
        return True
    feed = failure.batch.feed if failure.batch else None
    from_a_loader = feed is not None and feed.kind != "arrays"
    traced_to_data = failure.stage == "outside" and any(tensor.fed for tensor in tensors)
    from_the_data = candidate.diagnosis.samples or from_a_loader or traced_to_data
    return candidate.cause.name in _MAY_COME_OF_VALUES and not from_the_data


def next_plan(
    plan: Plan, failure: Failure, candidate: Candidate | None, progress: Progress
) -> Plan | None:
    """A plan that removes the likeliest cause of doubt; None when none is left to remove."""
    if progress.shortened_passes:
        return dataclasses.replace(plan, shorten=False)
    if plan.compute == EVERY_STEP:
        return None
    if candidate is None or plan.compute or _depends_on_values(failure, candidate):
        return dataclasses.replace(plan, shorten=False, compute=EVERY_STEP)
    steps = max(_FEWEST_REAL_STEPS, int(plan.budget.real_steps / max(progress.step_work, 1e-3)))
    number = failure.moment.number
    return dataclasses.replace(plan, shorten=False, compute=((number - steps, number + steps),))
