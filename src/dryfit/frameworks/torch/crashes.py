"""Find the operation that ended real training in PyTorch, from the frames that it left."""

from __future__ import annotations

import ast
import dataclasses
import functools
import itertools
import re
from collections.abc import Callable
from contextlib import suppress
from types import FrameType
from typing import Any

import torch

from dryfit.evidence import messages
from dryfit.evidence.graph import Layer, Op, Tensor
from dryfit.frameworks.torch import private, translate
from dryfit.frameworks.torch.call_log import CallLog, is_layer
from dryfit.frameworks.torch.history import History, module_call
from dryfit.frameworks.torch.layers import ModuleLayers
from dryfit.system.paths import slashed
from dryfit.tracing import frames
from dryfit.tracing.failure import expression
from dryfit.tracing.failure.error_notes import chain, joined_frames, note_on
from dryfit.tracing.failure.frame_values import MISSING
from dryfit.tracing.graph import arrays
from dryfit.tracing.graph.recorder import Call, Recorder
from dryfit.tracing.session import Session

_FILE_AND_LINE = re.compile(r'File "([^"]+)", line (\d+)')


def read(
    session: Session,
    layers: ModuleLayers,
    log: CallLog,
    error: BaseException,
    stack: list[FrameType],
) -> None:
    links, recorder = list(chain(error)), session.recorder
    _open_step_if_due(session)
    if any(note_on(link).stage or note_on(link).op for link in links):
        return
    step, joined = session.steps.current, joined_frames(links)
    caller = next((entry for entry in joined if not _is_torchs(entry[0])), None)
    fields = step.delivery.batch.fields if step else ()
    history = History(recorder, layers, list(log.calls), fields, caller and caller[0])
    recorder.recognisers.append(history.tensor_of)
    session.patches.on_undo(functools.partial(recorder.recognisers.remove, history.tensor_of))
    untraced = private.untraced()  # a subclass of Tensor must not notice what is read
    untraced.__enter__()
    session.patches.on_undo(functools.partial(untraced.__exit__, None, None, None))
    note, modules = note_on(links[-1]), [call[0] for call in map(private.call_in, stack) if call]
    for model in modules[-1:]:
        layers.name_layers(model)
    for node in itertools.islice(filter(None, map(private.failed_node_in, stack)), 1):
        note.op = _failed_node(recorder, layers, node)
        note.at = note.op.at
        return
    call = None
    with suppress(Exception):  # the operands of a failed call can be anything
        call = _failed_layer(stack) or failed_function(stack)
        if call is None and caller is not None:
            call = _failed_expression(history, caller, stack, messages.gist(str(links[-1])))
    if call is not None:
        at, library = frames.locate((frame, line) for frame, line, _ in joined)
        with recorder.inside(layers.describe(modules[0]) if modules else None):
            note.op = dataclasses.replace(recorder.op(call), at=at, library=library)


def _open_step_if_due(session: Session) -> None:
    """The crash may have come before the model saw its batch."""
    step = session.steps.current
    done = step is None or step.differentiated or step.over
    waiting = session.feeds.unclaimed() if done else None
    if waiting is not None and waiting.feed is not None:
        session.steps.begin(waiting.feed.phase or "train", waiting)


def _is_torchs(frame: FrameType) -> bool:
    return frames.owner_of(frame.f_code.co_filename) in ("engine", "runtime")


def failed_function(stack: list[FrameType]) -> Call | None:
    """The operands of a function that PyTorch has written in Python are still in its frame."""
    found = None
    for frame in itertools.takewhile(_is_torchs, stack):
        file = slashed(frame.f_code.co_filename)
        if file.endswith(("torch/nn/functional.py", "torch/functional.py")):
            found = frame
    return found and translate.translate(found.f_code.co_name, expression.arguments_of(found), {})


def _failed_layer(stack: list[FrameType]) -> Call | None:
    for module, args, kwargs in filter(
        None, map(private.call_in, itertools.takewhile(_is_torchs, stack))
    ):
        if isinstance(module, translate.WHOLE_LAYERS):
            return translate.layer_call(module, args, kwargs)
        inputs = arrays.arrays_in([*args, *kwargs.values()])
        if is_layer(module) and inputs:
            return failed_function(stack) or module_call(module, inputs)
        return None
    return None


def _failed_expression(
    history: History, caller: tuple[FrameType, int, int], stack: list[FrameType], message: str
) -> Call | None:
    below = [frame for frame in itertools.takewhile(_is_torchs, stack) if _is_engines(frame)]
    source = dataclasses.replace(
        expression.expression_at(*caller, below[::-1]),
        lookup=functools.partial(_value, history),
        translate=translate.translate,
    )
    call = expression.call_from_source(source, message)
    inputs = call.inputs if call else ()
    is_torchs = any(torch.is_tensor(a) or (isinstance(a, Tensor) and a.fed) for a in inputs)
    return call if is_torchs else None


def _is_engines(frame: FrameType) -> bool:
    return frames.owner_of(frame.f_code.co_filename) == "engine"


def _value(history: History, node: ast.AST, look: Callable[[ast.AST], Any]) -> Any:
    """A module's member, or what a call to a module gave, though that tensor may be gone."""
    found = None
    if isinstance(node, ast.Attribute) and isinstance(owner := look(node.value), torch.nn.Module):
        found = private.member(owner, node.attr)
    elif isinstance(node, ast.Call) and isinstance(module := look(node.func), torch.nn.Module):
        found = history.latest_output(module)
    return MISSING if found is None else found


def _failed_node(recorder: Recorder, layers: ModuleLayers, failed: Any) -> Op:
    """`torch.compile` met the fault while it traced, and its graph holds all that came before."""
    for node in failed.graph.nodes:
        if node is failed:
            break
        outputs = arrays.arrays_in(_example(node))
        if outputs and node.op != "placeholder":
            with suppress(Exception), recorder.inside(_layer_of(node, layers)):
                recorder.record(_node_call(node), outputs)
    with recorder.inside(_layer_of(failed, layers)):
        return recorder.op(_node_call(failed))


def _example(node: Any) -> Any:
    return node.meta.get("example_value")


def _layer_of(node: Any, layers: ModuleLayers) -> Layer | None:
    innermost = next(reversed(node.meta.get("nn_module_stack", {})), "")
    return layers.by_id(innermost.partition("@")[0])


def _node_call(node: Any) -> Call:
    args, kwargs = torch.fx.node.map_arg((node.args, node.kwargs), _example)
    name = getattr(node.target, "__name__", node.target)
    lines = _FILE_AND_LINE.findall(node.stack_trace or "")
    call = translate.translate("__getitem__" if name == "getitem" else name, args, kwargs)
    return call._replace(at=frames.users_places((file, int(line)) for file, line in lines[::-1]))
