"""Skip a recurrent layer as a whole. Below autograd it is thousands of operators."""

from __future__ import annotations

from typing import Any

import torch

from dryfit.frameworks.torch.hollow import private
from dryfit.frameworks.torch.hollow.marks import Outline

NAMES = frozenset(("lstm", "gru", "rnn_tanh", "rnn_relu"))


def skip(args: Any, tensors: list[Any]) -> Any:
    """The output and last states, or None if the real kernel must decide.

    The layer has already checked the sizes of its input and state, in Python.
    """
    is_packed = isinstance(args[3], (list, tuple))
    given, state = args[0], args[1 + is_packed]
    states = list(state) if isinstance(state, (list, tuple)) else [state]
    floats = [tensor for tensor in tensors if tensor.is_floating_point()]
    if (
        not given.numel()
        or len({tensor.dtype for tensor in floats}) > 1
        or private.is_autocasting()
    ):
        return None
    is_bidirectional, batch_first = (args[8], False) if is_packed else (args[7], args[8])
    # The kernel works with time first, so a batch-first output is not contiguous.
    sizes = given.transpose(0, 1).shape if batch_first else given.shape
    shapes = [(*sizes[:-1], states[0].shape[-1] * (1 + is_bidirectional))]
    shapes += [state.shape for state in states]
    outlines = [Outline.of(given.new_empty(shape, device="meta"), given.device) for shape in shapes]
    output, *last = _Skipped.apply(outlines, *floats)
    return (output.transpose(0, 1) if batch_first else output, *last)


class _Skipped(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, outlines: list[Outline], *inputs: Any) -> tuple[Any, ...]:
        context.save_for_backward(*inputs)  # so that a second backward pass fails, as it would
        return tuple(outline.make() for outline in outlines)

    @staticmethod
    def backward(context: Any, *_: Any) -> tuple[Any, ...]:
        wanted = zip(context.saved_tensors, context.needs_input_grad[1:], strict=True)
        return (None, *(Outline.of(tensor).make() if needs else None for tensor, needs in wanted))
