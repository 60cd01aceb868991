"""Tell where one step of a PyTorch loop ends and the next begins."""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import Mapping
from typing import Any

import torch

from dryfit.evidence.run import Phase
from dryfit.tracing import frames
from dryfit.tracing.data.feeds import Delivery, loose_delivery
from dryfit.tracing.graph import arrays
from dryfit.tracing.session import Session
from dryfit.tracing.steps import Step


class StepFinder:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._recorder = session.recorder
        self._describer = session.feeds.new_describer()

    def step(self, module: Any, given: Any, inputs: list[Any]) -> Step:
        """The step that this call belongs to. Loaders fetch ahead, so the tensors must tell."""
        steps, learning = self._session.steps, torch.is_grad_enabled()
        entries = [self._recorder.entry(tensor) for tensor in inputs]
        deliveries = [entry.delivery for entry in entries if entry.delivery]
        delivery = next((d for d in deliveries if not d.claimed), None)
        site, step = (id(module), _caller()), steps.current
        phase: Phase = "train" if learning and module.training else "validation"
        if delivery is not None or step is None or _has_moved_on(step, site, learning):
            traceable = any(entry.delivery or entry.tensor.learned for entry in entries)
            step = steps.begin(phase, delivery or self._untraced_batch(given, traceable))
            step.is_a_rollout = module.training and not learning and step.delivery.feed is None
        step.sites.add(site)
        if phase == "train" and step.moment.phase != "train":
            steps.rename_phase("train")
        return step

    def _untraced_batch(self, given: Mapping[Any, Any], traceable: bool) -> Delivery:
        shapes = [arrays.shape_of(array) for array in arrays.arrays_in(given)]
        delivery = None if traceable else self._session.feeds.unclaimed(shapes)
        if delivery is None:
            fields = self._describer.fields(given, "input")
            delivery = loose_delivery(fields, self._session.files.take_recent())
            if not traceable:
                self._session.look_at(delivery, given, "input")
        for key, leaf in arrays.leaves(given, "input"):
            if arrays.is_array(leaf):
                known = self._recorder.entry(leaf).tensor
                if not known.learned and not known.fed:
                    data = dataclasses.replace(known, role="data", name=key, source=key, fed=True)
                    self._recorder.bind(leaf, data, delivery)
        return delivery


def _has_moved_on(step: Step, site: object, learning: bool) -> bool:
    if step.over or (step.differentiated and not learning and step.delivery.feed is None):
        return True
    unfinished = step.moment.phase == "train" and not step.differentiated and step.error is None
    return site in step.sites and not unfinished


def _caller() -> tuple[object, int]:
    """The call, beyond any wrappers of dryfit's or PyTorch's."""
    frame = sys._getframe(1)
    while frame.f_back and frames.owner_of(frame.f_code.co_filename) in ("runtime", "engine"):
        frame = frame.f_back
    return frame.f_code, frame.f_lasti
