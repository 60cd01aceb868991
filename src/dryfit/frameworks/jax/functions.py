"""Find the steps of a JAX loop: calls to the user's jitted or differentiated functions."""

from __future__ import annotations

import functools
import inspect
import operator
import threading
import types
import weakref
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import jax

from dryfit.evidence.data import Field
from dryfit.evidence.graph import Tensor
from dryfit.frameworks.jax import data_part
from dryfit.frameworks.jax.private import Tracer
from dryfit.frameworks.jax.replay import RecordedStep, is_key
from dryfit.tracing import frames
from dryfit.tracing.graph import arrays
from dryfit.tracing.policy.step_policy import StepPolicy
from dryfit.tracing.session import Session
from dryfit.tracing.side_table import SideTable
from dryfit.tracing.steps import Step

_MOST_BATCH_LEAVES = 12
_STATIC_OPTIONS = ("static_argnums", "static_argnames")


def install(session: Session, _: Any) -> None:
    transforms = Transforms(session)
    session.patches.wrap(jax, "jit", transforms.jit)
    session.patches.wrap(jax, "pmap", transforms.pmap)
    for name in ("grad", "value_and_grad"):
        session.patches.wrap(jax, name, transforms.grad)


class Transforms:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.running: StepFunction | None = None
        self.traces = False  # the running function's operations are to be recorded
        self.data_keys: dict[Any, str] = {}  # which of its arguments are the batch
        # JAX finds compiled code by the function, so one function must always get one wrapper.
        self._wrappers: SideTable[Callable[..., Any]] = SideTable()

    def jit(self, original: Any, function: Any = None, /, **options: Any) -> Any:
        if function is None:
            if "fun" not in options:
                return functools.partial(self.jit, original, **options)
            function = options.pop("fun")
        if not frames.is_users(function) or frames.is_called_from("keras"):
            return original(function, **options)
        statics = any(options.get(name) not in (None, ()) for name in _STATIC_OPTIONS)
        plain = functools.partial(original, function, **options)
        return StepFunction(
            self,
            plain,
            original(self._labelling(function), **options),
            has_statics=statics,
            is_jitted=True,
        )

    def pmap(self, original: Any, function: Any, /, *args: Any, **options: Any) -> Any:
        plain = functools.partial(original, function, *args, **options)
        return (
            StepFunction(self, plain, plain(), has_statics=True)
            if frames.is_users(function)
            else plain()
        )

    def grad(self, original: Any, function: Any, /, *args: Any, **options: Any) -> Any:
        plain = functools.partial(original, function, *args, **options)
        if not frames.is_users(function):
            return plain()
        return StepFunction(
            self, plain, original(self._labelling(function), *args, **options), differentiates=True
        )

    def _labelling(self, function: Any) -> Callable[..., Any]:
        """The step's function sees tracers, so they are told apart as its arguments were."""
        if (known := self._wrappers.get(function)) is not None:
            return known
        try:
            held = weakref.ref(
                function
            )  # its `StepFunction` keeps it alive, and the table must not
            signature = inspect.signature(function)
        except (TypeError, ValueError):
            return function  # type: ignore[no-any-return]

        def labelled(*args: Any, **kwargs: Any) -> Any:
            keys, self.data_keys = self.data_keys, {}
            with self.session.bookkeeping("labelling a JAX step's arguments"):
                if keys:
                    self._label(arrays.by_position_and_name(args, kwargs), keys)
            with self.session.recorder.activated(self.traces):
                return held()(*args, **kwargs)  # type: ignore[misc]

        functools.update_wrapper(labelled, function, updated=())
        vars(labelled).clear()
        vars(labelled)["__signature__"] = signature
        return self._wrappers.set(function, labelled)

    def _label(self, given: dict[Any, Any], keys: dict[Any, str]) -> None:
        recorder = self.session.recorder
        for position, argument in given.items():
            if position in keys:
                recorder.label(argument, None, keys[position])
                continue
            for path, leaf in jax.tree_util.tree_leaves_with_path(argument):
                if arrays.is_array(leaf):
                    name, shape = jax.tree_util.keystr(path), arrays.shape_of(leaf)
                    recorder.bind(leaf, Tensor(shape, role="parameter", name=name, learned=True))


class StepFunction:
    """Passes for the jitted function that it wraps."""

    def __init__(
        self,
        transforms: Transforms,
        plain: functools.partial[Any],
        inner: Any,
        *,
        differentiates: bool = False,
        has_statics: bool = False,
        is_jitted: bool = False,
    ) -> None:
        functools.update_wrapper(self, inner, updated=())
        self.__wrapped__ = plain.args[0]
        self._transforms, self._plain, self._inner = transforms, plain, inner
        self._differentiates = differentiates
        self._trains = differentiates
        self._is_jitted = is_jitted
        self._has_statics = has_statics
        replayable = not differentiates and not transforms.session.plan.full
        self._recording = RecordedStep() if replayable else None
        self._policy: StepPolicy | None = None
        self._describer = transforms.session.feeds.new_describer()

    def __getattr__(self, name: str) -> Any:
        found = getattr(object.__getattribute__(self, "_inner"), name)
        if not inspect.ismethod(found):
            return found
        # In `jit(f).lower(x)`, nothing else keeps `f` alive.
        return lambda *args, **kwargs: getattr(self._inner, name)(*args, **kwargs)

    def __get__(self, owner: Any, _: Any = None) -> Any:
        return self if owner is None else types.MethodType(self, owner)

    def __reduce__(self) -> Any:
        """It is pickled as what JAX itself would have made."""
        return operator.getitem, ([self._plain()], 0)

    def __deepcopy__(self, _: object) -> StepFunction:
        return self

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        transforms, session = self._transforms, self._transforms.session
        if transforms.running is not None:
            transforms.running._trains |= self._differentiates
        try:
            leaves = jax.tree_util.tree_leaves((args, kwargs))
        except (TypeError, ValueError):  # an argument that JAX itself has no need to flatten
            return self._inner(*args, **kwargs)
        traced = any(isinstance(leaf, Tracer) for leaf in leaves)
        elsewhere = threading.current_thread() is not threading.main_thread()
        if traced or transforms.running or session.steps.managed or session.ending or elsewhere:
            with session.recorder.standing_in(leaves):
                return self._inner(*args, **kwargs)
        return self._step(args, kwargs)

    def _step(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        transforms, session = self._transforms, self._transforms.session
        given = arrays.by_position_and_name(args, kwargs)
        data = _batch_among(given)
        if not data and not self._trains and self._policy is not None:
            return self._inner(*args, **kwargs)
        policy = self._policy = self._policy or session.new_policy()
        keys = {position: f"batch[{n}]" for n, position in enumerate(data)}
        with session.recorder.paused():
            fields = self._describer.fields(tuple(data.values()))
        delivery = session.batch_for(list(data.values()), fields)
        step = session.steps.begin(
            "train" if self._trains else "validation", delivery, policy.limits
        )
        # Unless it is jitted it runs at every step, and real training cannot afford to trace all.
        traces = session.recorder.active or not (self._differentiates and policy.has_seen(fields))
        transforms.running, transforms.traces = self, traces
        transforms.data_keys = keys if traces else {}
        try:
            result = self._compute_or_replay(policy, step, fields, args, kwargs, (*data.values(),))
            if session.replays:
                session.non_finite.results = lambda: _lasting(result, delivery.batch.size)
            return result
        except Exception as error:
            step.error = error
            raise
        finally:
            transforms.running, transforms.traces, transforms.data_keys = None, False, {}
            step.over = True
            if self._trains:
                session.steps.rename_phase("train")
                session.steps.mark_training()

    def _compute_or_replay(
        self,
        policy: StepPolicy,
        step: Step,
        fields: Sequence[Field],
        args: Any,
        kwargs: Any,
        data: Any,
    ) -> Any:
        transforms, recording = self._transforms, self._recording
        session, call, keys = transforms.session, None, transforms.data_keys
        if session.replays and data and self._is_jitted:
            call = data_part.traced_call(
                self._inner, args, kwargs, data, has_statics=self._has_statics
            )
            policy.compiles = True
        if not self._trains or recording is None:
            with policy.computing("needed", fields, call):
                return self._inner(*args, **kwargs)
        given = (args, kwargs)
        # A static number may be a size, so each value is a structure of its own.
        static = [a for a in (*args, *kwargs.values()) if self._has_statics and type(a) is int]
        has_batch, fields = bool(fields), (*fields, *(Field(str(n), (), "") for n in static))
        choice = policy.choose(step, fields, call)
        transforms.data_keys = keys  # a trace that failed is made again, and labelled again
        with session.bookkeeping("replaying a JAX step"):
            if choice == "replay" and has_batch and recording.can_replay(given):
                policy.replaying(fields)
                return recording.replay(given)
            recording.before_computing(given)
        with policy.computing(choice, fields, call):
            result = jax.block_until_ready(self._inner(*args, **kwargs))
        with session.bookkeeping("keeping a JAX step's result"):
            recording.keep(result)
        return result


def _lasting(result: Any, size: int | None) -> list[Any]:
    """The new weights, or else the losses. What it gives for each sample may yet be masked."""
    leaves = [a for a in jax.tree_util.tree_leaves(result) if arrays.is_array(a) and not is_key(a)]
    weights = [a for a in leaves if a.shape and a.shape[0] != size]
    return weights or [a for a in leaves if not a.shape]


def _batch_among(given: dict[Any, Any]) -> dict[Any, Any]:
    """The arguments whose arrays all have the leading size that most arguments share."""
    leading: dict[Any, int] = {}
    for position, argument in given.items():
        if (
            arrays.is_array(argument)
            or type(argument) in (tuple, list, dict)
            or _is_named(argument)
        ):
            leaves = jax.tree_util.tree_leaves(argument)
            shapes = [arrays.shape_of(a) for a in leaves if arrays.is_array(a) and not is_key(a)]
            sizes = {shape[0] if shape else None for shape in shapes}
            if len(leaves) <= _MOST_BATCH_LEAVES and len(sizes) == 1 and None not in sizes:
                leading[position] = shapes[0][0]
    votes = Counter(reversed(leading.values()))  # weights come first by custom, so ties go last
    size = votes.most_common(1)[0][0] if votes else None
    return {position: given[position] for position, own in leading.items() if own == size}


def _is_named(argument: Any) -> bool:
    return isinstance(argument, tuple) and hasattr(argument, "_fields")
