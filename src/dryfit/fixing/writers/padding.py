"""Let batches vary in length: pad them, or declare that they vary."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import replace

from dryfit.diagnosis import repairs
from dryfit.evidence.graph import ANY
from dryfit.fixing.change import Change
from dryfit.fixing.writers.code import Code
from dryfit.fixing.writers.sites import KERAS_CALLS, fed_to, path_of, value_of
from dryfit.source.bindings import own_nodes
from dryfit.source.project import argument, called_name

_TOKENIZER = re.compile(r"tokenizer$|encode_plus$")
_ONLY_PADS = "the collator need only pad the samples, and keep their labels as they are"


def pad_batches(repair: repairs.PadBatches, code: Code) -> Iterator[Change]:
    at = code.case.lines.batching
    for call in code.calls_at(at, "batch"):
        yield code.rename(call.func, "padded_batch")
    for call in _tokenizer_calls(code):
        if argument(call, "padding") is None and argument(call, "return_tensors") is not None:
            is_batch = code.project.place(call) == code.case.raised_at
            if is_batch or argument(call, "max_length") is not None:
                yield code.add_argument(call, "padding=" + ("True" if is_batch else '"max_length"'))
    for call in code.calls_at(at, "DataLoader") if repair.fields else ():
        if argument(call, "collate_fn") is None:
            yield from _collate_function(repair, code, call)
    yield from (replace(change, assumes=_ONLY_PADS) for change in _collator(repair, code))


def _collate_function(repair: repairs.PadBatches, code: Code, loader: ast.Call) -> Iterator[Change]:
    paths = {field.key: path_of(field.key) for field in repair.fields}
    if any(len(path) > 1 for path in paths.values()):  # such as the boxes for a detector
        lists = code.set_keyword(loader, "collate_fn", "lambda samples: tuple(zip(*samples))")
        yield replace(lists, assumes="the model takes lists of samples")
        return
    pad, padding = code.imported(loader, "torch.nn.utils.rnn", "pad_sequence")
    stack, stacking = code.imported(loader, "torch.utils.data", "default_collate")
    columns, is_dictionary = [], False
    for key, path in paths.items():
        column = (
            f"[sample[{path[0]!r}] for sample in samples]".replace("'", '"') if path else "samples"
        )
        made = (
            f"{pad}({column}, batch_first=True)" if key in repair.varying else f"{stack}({column})"
        )
        is_dictionary = bool(path) and isinstance(path[0], str)
        columns.append(f'"{path[0]}": {made}' if is_dictionary else made)
    opening, closing = "{}" if is_dictionary else "()"
    body = [f"\treturn {opening}", *(f"\t\t{column}," for column in columns), f"\t{closing}"]
    name = code.unused_name(loader, "pad_batch")
    lines = body if any(paths.values()) else [f"\treturn {columns[0]}"]
    yield (
        code.set_keyword(loader, "collate_fn", name)
        + code.above(loader, f"def {name}(samples):", *lines, "")
        + padding
        + (stacking if len(repair.varying) < len(paths) else Change())
    )


def _collator(repair: repairs.PadBatches, code: Code) -> Iterator[Change]:
    """Of the collators of Transformers, only some pad the labels too."""
    has_labels = any("label" in key for key in repair.varying)
    tags = any("ForTokenClassification" in text for text in code.project.files.values())
    task = "ForTokenClassification" if tags else "ForSeq2Seq"
    name = f"DataCollator{task if has_labels else 'WithPadding'}"
    for trainer in (c for n, cs in code.project.calls.items() if n.endswith("Trainer") for c in cs):
        chosen = argument(trainer, "data_collator")
        call = chosen and value_of(code, chosen)
        if isinstance(call, ast.Call) and called_name(call).startswith("DataCollator"):
            tokenizer, masks = argument(call, "tokenizer", 0), argument(call, "mlm", 1)
            is_causal = has_labels and getattr(masks, "value", True) is False
            # That one also makes labels and masks words, which no other would do for it.
            if tokenizer is not None and (is_causal or "Modeling" not in called_name(call)):
                function, imported = code.sibling(call.func, name)
                yield code.replace(call, f"{function}({code.text(tokenizer)})") + imported
        elif chosen is None and code.unused_name(trainer, "tokenizer") != "tokenizer":
            function, imported = code.imported(trainer, "transformers", name)
            yield code.set_keyword(trainer, "data_collator", f"{function}(tokenizer)") + imported


def truncate_texts(repair: repairs.TruncateTexts, code: Code) -> Iterator[Change]:
    """One call at a time, so that no more is cut than must be."""
    for call in _tokenizer_calls(code):
        if argument(call, "truncation") is None and argument(call, "max_length") is None:
            yield code.add_argument(call, f"truncation=True, max_length={repair.length}")
        else:
            cutting = code.set_keyword(call, "truncation", "True")
            yield code.set_keyword(call, "max_length", str(repair.length)) + cutting


def _tokenizer_calls(code: Code) -> Iterator[ast.Call]:
    named = code.project.calls.items()
    return (call for name, calls in named if _TOKENIZER.search(name) for call in calls if call.args)


def pad_as_given(_: repairs.PadAsGiven, code: Code) -> Iterator[Change]:
    for call in code.project.calls.get("pad_packed_sequence", []):
        own = own_nodes(code.scope_of(call))
        packing = next((n for n in own if called_name(n) == "pack_padded_sequence"), None)
        if isinstance(packing, ast.Call) and packing.args and not argument(call, "total_length", 3):
            axis = int(bool(getattr(argument(call, "batch_first", 1), "value", False)))
            given = packing.args[0]
            while isinstance(given, ast.Call) and given.args:  # as in `self.embed(tokens)`
                given = given.args[0]
            yield code.add_argument(call, f"total_length={code.atom(given)}.size({axis})")


def free_feature(repair: repairs.FreeFeature, code: Code) -> Iterator[Change]:
    for call in code.project.keyed.get(repair.key, ()):
        if isinstance(call, ast.Call) and called_name(call) == "FixedLenFeature":
            if shape := argument(call, "shape", 0):
                freed = code.rename(call.func, "FixedLenSequenceFeature") + code.replace(
                    shape, "[]"
                )
                yield freed + code.add_argument(call, "allow_missing=True")


def free_axes(repair: repairs.FreeAxes, code: Code) -> Iterator[Change]:
    for node in code.nodes_at(repair.at):
        if called_name(node) in ("TensorSpec", "TensorShape") and isinstance(node, ast.Call):
            shape = argument(node, "shape", 0)
            sizes = getattr(shape and value_of(code, shape), "elts", [])
            numbers = zip(
                (getattr(size, "value", None) for size in sizes), repair.declared, strict=False
            )
            is_other = any(isinstance(given, int) and given != size for given, size in numbers)
            if len(sizes) == len(repair.declared) and not is_other:
                yield sum((code.replace(sizes[axis], "None") for axis in repair.axes), Change())


def declare_signature(repair: repairs.DeclareSignature, code: Code) -> Iterator[Change]:
    if [path_of(key) for key in repair.specs] != [[n] for n in range(len(repair.specs))]:
        return
    case = code.case
    rows = next(
        (dataset.rows for dataset in (case.dataset, *case.datasets().values()) if dataset.rows), ()
    )
    dtypes = {field.key: field.dtype for row in rows[:1] for field in row.fields}
    for call in code.calls_at(repair.op.place, *KERAS_CALLS):
        if (fed := fed_to(code, call)) is None:
            continue
        tf, imported = code.module(call, "tensorflow")
        signature, dataset = (code.unused_name(call, name) for name in ("signature", "batches"))
        lines = [f"{signature} = ("]
        for key, shape in repair.specs.items():
            sizes = tuple(None if size == ANY else size for size in shape)
            lines.append(f'\t{tf}.TensorSpec({sizes}, "{dtypes.get(key) or "float32"}"),')
        lines += [
            ")",
            f"{dataset} = {tf}.data.Dataset.from_generator(",
            f"\tlambda: map(tuple, {code.text(fed)}), output_signature={signature}",
            ")",
        ]
        if case.batch.feed is not None and case.batch.feed.kind == "DataLoader":
            lines[-1] += f".apply({tf}.data.experimental.assert_cardinality(len({code.text(fed)})))"
        yield code.replace(fed, dataset) + code.above(call, *lines) + imported
