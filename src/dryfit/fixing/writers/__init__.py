"""Write each kind of repair as the edits that may carry it out. A trial decides between them."""

from __future__ import annotations

import ast
import itertools
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from dryfit.diagnosis import repairs
from dryfit.diagnosis.runs.case import Case
from dryfit.fixing.change import Change, Replacement
from dryfit.fixing.writers import axes, batches, empty, inputs, layers, losses, padding, samples
from dryfit.fixing.writers.code import Code, Unwritable

_MOST_COMBINATIONS = 3


def write(repair: repairs.Repair, case: Case) -> Iterator[Change]:
    with suppress(Unwritable):
        for change in _WRITERS[type(repair)](repair, Code(case)):
            yield replace(change, assumes=change.assumes or repair.assumes)


def _set_size(repair: repairs.SetSize, code: Code) -> Iterator[Change]:
    """In a reshape, a size that was computed is left open, and not replaced by a bare number."""
    is_open = isinstance(repair.to, int) and any(
        code.span(size) == repair.at and not isinstance(size, ast.Constant)
        for call in code.calls_at(repair.at.place, "view", "reshape")
        if "-1" not in map(ast.unparse, call.args) and len(call.args) > 1
        for size in call.args
    )
    yield Change((Replacement(repair.at, "-1" if is_open else str(repair.to)),))


def _set_flag(repair: repairs.SetFlag, _: Code) -> Iterator[Change]:
    yield Change(flags=((repair.flag, str(repair.to)),))


def _together(repair: repairs.Together, code: Code) -> Iterator[Change]:
    choices = itertools.product(*(write(part, code.case) for part in repair.parts))
    return (sum(parts, Change()) for parts in itertools.islice(choices, _MOST_COMBINATIONS))


_WRITERS: dict[type[repairs.Repair], Callable[[Any, Code], Iterable[Change]]] = {
    repairs.SetSize: _set_size,
    repairs.SetFlag: _set_flag,
    repairs.Together: _together,
    repairs.SetKeyword: layers.set_keyword,
    repairs.PassSize: layers.pass_size,
    repairs.StateSize: inputs.state_size,
    repairs.Permute: axes.permute,
    repairs.AddAxis: axes.add_axis,
    repairs.DropAxis: axes.drop_axis,
    repairs.Flatten: axes.flatten,
    repairs.Average: axes.average,
    repairs.ReshapeSamples: axes.reshape_samples,
    repairs.DeclareInput: inputs.declare_input,
    repairs.InitialiseOn: inputs.initialise_on,
    repairs.BatchDataset: inputs.batch_dataset,
    repairs.ResizeGrid: axes.resize_grid,
    repairs.ChangeAxis: axes.change_axis,
    repairs.RemoveOperation: axes.remove_operation,
    repairs.KeepBatchAxis: axes.keep_batch_axis,
    repairs.PermuteBeforeReshape: axes.permute_before_reshape,
    repairs.NameSqueezedAxes: axes.name_squeezed_axes,
    repairs.SwapLoss: losses.swap_loss,
    repairs.EncodeTargets: losses.encode_targets,
    repairs.ScaleMask: losses.scale_mask,
    repairs.DropLastBatch: batches.drop_last_batch,
    repairs.KeepLastBatch: batches.keep_last_batch,
    repairs.ReadBatchSize: batches.read_batch_size,
    repairs.Concatenate: batches.concatenate,
    repairs.FoldIntoBatch: batches.fold_into_batch,
    repairs.PadBatches: padding.pad_batches,
    repairs.PadAsGiven: padding.pad_as_given,
    repairs.FreeFeature: padding.free_feature,
    repairs.FreeAxes: padding.free_axes,
    repairs.DeclareSignature: padding.declare_signature,
    repairs.ConvertSample: samples.convert_sample,
    repairs.TruncateTexts: padding.truncate_texts,
    repairs.TurnUpright: samples.turn_upright,
    repairs.DecodeAs: samples.decode_as,
    repairs.AllowEmpty: empty.allow_empty,
}
